// Finds the vendor's software on this host, by its files alone.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace tiletune::ascend {

struct Toolkit {
  std::filesystem::path libraries() const { return root / "lib64"; }

  std::filesystem::path root;
  std::string version;  // Such as "9.1.0".
};

// ASCEND_HOME_PATH or ASCEND_TOOLKIT_HOME if one is set, and else the usual places.
absl::StatusOr<Toolkit> FindToolkit();

absl::StatusOr<std::filesystem::path> FindCompiler(const Toolkit& toolkit);

// The driver's version, if the file system at `root` has the device node of an NPU.
std::optional<std::string> FindDriver(const std::filesystem::path& root = "/");

}  // namespace tiletune::ascend
