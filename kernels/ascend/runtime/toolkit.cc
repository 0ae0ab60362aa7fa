#include "kernels/ascend/runtime/toolkit.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tiletune::ascend {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Reads one setting from a file of key=value lines, without quotes or white space.
std::optional<std::string> ReadSetting(const fs::path& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!absl::StartsWithIgnoreCase(line, key + "=")) continue;
    std::erase_if(line, [](char c) { return !absl::ascii_isgraph(c) || c == '"'; });
    return line.substr(key.size() + 1);
  }
  return std::nullopt;
}

// The name of the toolkit's folder for the host's processor, such as "aarch64-linux".
std::string MachineFolder() {
  utsname system{};
  uname(&system);
  return absl::StrCat(system.machine, "-linux");
}

std::vector<std::string> PossibleRoots() {
  for (const char* name : {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"}) {
    if (const char* root = std::getenv(name); root != nullptr && *root != '\0') return {root};
  }
  std::vector<std::string> prefixes = {"/usr/local"};
  if (const char* home = std::getenv("HOME")) prefixes.emplace_back(home);
  std::vector<std::string> roots;
  for (const std::string& prefix : prefixes) {
    roots.push_back(prefix + "/Ascend/cann");
    roots.push_back(prefix + "/Ascend/ascend-toolkit/latest");
  }
  return roots;
}

}  // namespace

absl::StatusOr<Toolkit> FindToolkit() {
  const std::vector<std::string> roots = PossibleRoots();
  for (const fs::path root : roots) {
    if (!Exists(root / "lib64")) continue;
    auto version = ReadSetting(root / MachineFolder() / "ascend_toolkit_install.info", "version");
    if (!version) version = ReadSetting(root / "share/info/runtime/version.info", "version");
    if (!version) version = ReadSetting(root / "compiler/version.info", "version_dir");
    if (version) return Toolkit{.root = root, .version = *version};
    return absl::FailedPreconditionError(
        absl::StrCat("the CANN toolkit in ", root.string(), " has no file that gives its version"));
  }
  return absl::NotFoundError(
      absl::StrCat("there is no CANN toolkit in ", absl::StrJoin(roots, " or ")));
}

absl::StatusOr<fs::path> FindCompiler(const Toolkit& toolkit) {
  for (const fs::path& folder :
       {fs::path("bin"), fs::path("tools/ccec_compiler/bin"),
        fs::path(MachineFolder()) / "ccec_compiler/bin", fs::path("compiler/ccec_compiler/bin")}) {
    if (Exists(toolkit.root / folder / "bisheng")) return toolkit.root / folder / "bisheng";
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the CANN toolkit in ", toolkit.root.string(), " has no bisheng compiler"));
}

std::optional<std::string> FindDriver(const fs::path& root) {
  // A generous bound on the numbers of a host's NPUs. Each number costs only a look for a file.
  constexpr int kMostDevices = 64;
  // Every device number is tried, since a container is given only some of a host's device nodes.
  bool found = false;
  for (int i = 0; i < kMostDevices && !found; ++i) {
    found = Exists(root / absl::StrCat("dev/davinci", i));
  }
  if (!found) return std::nullopt;
  const fs::path prefix = ReadSetting(root / "etc/ascend_install.info", "Driver_Install_Path_Param")
                              .value_or("/usr/local/Ascend");
  return ReadSetting(root / prefix.relative_path() / "driver/version.info", "version")
      .value_or("of unknown version");
}

}  // namespace tiletune::ascend
