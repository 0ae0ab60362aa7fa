#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path);

// Readers see the old contents or the new, whenever the writer dies.
absl::Status ReplaceFile(const std::filesystem::path& path, absl::string_view contents);

// The same, for contents that `produce` hands over in pieces. If it fails, the old file stays.
using WritePiece = absl::FunctionRef<absl::Status(absl::string_view)>;
absl::Status ReplaceFileInPieces(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(WritePiece)> produce);

}  // namespace tiletune
