#include "kernels/ascend/host/toolkit.h"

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

std::string Machine() {
  utsname system{};
  uname(&system);
  return system.machine;
}

// The name of the toolkit's folder for the host's processor, such as "aarch64-linux".
std::string MachineFolder() { return Machine() + "-linux"; }

// The driver's folder, in the file system at `root`.
fs::path DriverFolder(const fs::path& root) {
  const fs::path prefix = ReadSetting(root / "etc/ascend_install.info", "Driver_Install_Path_Param")
                              .value_or("/usr/local/Ascend");
  return root / prefix.relative_path() / "driver";
}

// A list of paths as the variable `name` holds it: those of `folders` that exist, and then our own.
std::string SearchPath(const char* name, const std::vector<fs::path>& folders) {
  std::vector<std::string> paths;
  for (const fs::path& folder : folders) {
    if (Exists(folder)) paths.push_back(folder);
  }
  if (const char* own = std::getenv(name); own != nullptr && *own != '\0') paths.emplace_back(own);
  return absl::StrJoin(paths, ":");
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

Environment EnvironmentOf(const Toolkit& toolkit) {
  const fs::path root = fs::absolute(toolkit.root).concat("/").lexically_normal().parent_path();
  const fs::path operators = root / "opp/built-in/op_impl/ai_core/tbe";
  // The toolkit's devlib folder is left out, since it has stubs with the names of the driver's
  // libraries. A toolkit that is mounted elsewhere than usual has the driver mounted beside it.
  std::vector libraries = {root / "lib64", root / "lib64/plugin/opskernel",
                           root / "lib64/plugin/nnengine",
                           operators / "op_tiling/lib/linux" / Machine()};
  for (const fs::path& driver : {DriverFolder("/"), root.parent_path() / "driver",
                                 root.parent_path().parent_path() / "driver"}) {
    if (!Exists(driver / "lib64")) continue;
    libraries.insert(libraries.end(),
                     {driver / "lib64", driver / "lib64/common", driver / "lib64/driver"});
    break;
  }
  return {{"LD_LIBRARY_PATH", SearchPath("LD_LIBRARY_PATH", libraries)},
          {"PATH", SearchPath("PATH", {root / "bin", root / "tools/ccec_compiler/bin"}) +
                       (std::getenv("PATH") == nullptr ? ":/usr/bin:/bin" : "")},
          {"PYTHONPATH", SearchPath("PYTHONPATH", {root / "python/site-packages", operators})},
          {"ASCEND_HOME_PATH", root},
          {"ASCEND_TOOLKIT_HOME", root},
          {"ASCEND_AICPU_PATH", root},
          {"ASCEND_OPP_PATH", root / "opp"},
          {"TOOLCHAIN_HOME", root / "toolkit"}};
}

absl::StatusOr<fs::path> FindCompiler(const Toolkit& toolkit) {
  for (const fs::path& folder :
       {fs::path("bin"), fs::path("tools/bisheng_compiler/bin"),
        fs::path("tools/ccec_compiler/bin"), fs::path(MachineFolder()) / "ccec_compiler/bin",
        fs::path("compiler/ccec_compiler/bin")}) {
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
  return ReadSetting(DriverFolder(root) / "version.info", "version").value_or("of unknown version");
}

}  // namespace tiletune::ascend
