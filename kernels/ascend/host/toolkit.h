// Finds the vendor's toolkit, compiler and driver by reading files, without loading any of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/child_process.h"

namespace tiletune::ascend {

struct Toolkit {
  std::filesystem::path libraries() const { return root / "lib64"; }

  std::filesystem::path root;
  std::string version;  // The CANN release, such as "9.1.0".
};

// Finds the CANN toolkit at ASCEND_HOME_PATH or ASCEND_TOOLKIT_HOME if either is set, and otherwise
// in the usual places under /usr/local and HOME.
absl::StatusOr<Toolkit> FindToolkit();

// What the toolkit's set_env.sh would set. The vendor's libraries open each other by bare names, so
// a process needs these variables from its start, and a container's daemon has sourced no script.
Environment EnvironmentOf(const Toolkit& toolkit);

// The path of a toolkit's bisheng compiler.
absl::StatusOr<std::filesystem::path> FindCompiler(const Toolkit& toolkit);

// The Ascend driver's version, or nullopt if the file system at `root` has no NPU's device node.
std::optional<std::string> FindDriver(const std::filesystem::path& root = "/");

}  // namespace tiletune::ascend
