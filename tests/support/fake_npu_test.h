#pragma once

#include <filesystem>

#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/system.h"
#include "tests/support/processes.h"

namespace tiletune::test {

inline std::vector<std::string> LinesOf(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

// A test whose daemons find the doubles in support/fake_cann as their toolkit.
class FakeNpuTest : public DaemonTest {
 protected:
  FakeNpuTest() {
    setenv("ASCEND_HOME_PATH", toolkit_.c_str(), 1);
    setenv("TILETUNE_TEST_ACL", folder_.path().c_str(), 1);
    setenv("TILETUNE_KERNEL_CACHE", (folder_ / "cache").c_str(), 1);
  }
  ~FakeNpuTest() override { unsetenv("ASCEND_HOME_PATH"); }

  // Switches to a toolkit of the test's own, with the doubles' libraries and no compiler, and
  // returns its folder.
  std::filesystem::path UseToolkitWithoutCompiler() const {
    const std::filesystem::path root = folder_ / "Ascend/cann";
    std::filesystem::create_directories(root);
    for (const char* part : {"lib64", "share"})
      std::filesystem::create_directory_symlink(std::filesystem::path(toolkit_) / part,
                                                root / part);
    std::filesystem::create_directory_symlink(SiblingProgram("../driver"),
                                              folder_ / "Ascend/driver");
    setenv("ASCEND_HOME_PATH", root.c_str(), 1);
    return root;
  }

  // Sets what the next calls of an ACL function return on one device: see fake_cann/acl.cc.
  void Script(int device, const std::string& function, const std::string& results) const {
    WriteFile(folder_ / absl::StrCat(device, ".", function), results);
  }

  void ScriptBoth(const std::string& function, const std::string& results) const {
    for (const int device : {0, 1}) Script(device, function, results);
  }

  v1::Answer AnswerOf(const std::string& arguments) const {
    const Finished finished = Cli(arguments + " --json");
    v1::Answer answer;
    EXPECT_OK(ParseJson(finished.out, answer)) << finished.err;
    return answer;
  }

  std::string toolkit_ = SiblingProgram("../fake_cann");
};

}  // namespace tiletune::test
