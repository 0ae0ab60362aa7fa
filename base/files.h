#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path);

// Readers see the old contents or the new, whenever the writer dies.
absl::Status ReplaceFile(const std::filesystem::path& path, absl::string_view contents);

}  // namespace tiletune
