#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path);

// Replaces a file atomically: readers see either the old contents or the new, even if the writer
// dies halfway.
absl::Status ReplaceFile(const std::filesystem::path& path, absl::string_view contents);

// A callback that writes the next piece of a file's contents.
using WritePiece = absl::FunctionRef<absl::Status(absl::string_view)>;

// Replaces a file atomically with the contents that `produce` hands over in pieces. If `produce`
// fails, the old file stays.
absl::Status ReplaceFileInPieces(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(WritePiece)> produce);

// ReplaceFileInPieces, for a file that may have no permissions beyond `most_permissions`, which is
// asked when the first piece arrives.
absl::Status ReplacePrivateFile(const std::filesystem::path& path,
                                absl::FunctionRef<absl::Status(WritePiece)> produce,
                                absl::FunctionRef<std::filesystem::perms()> most_permissions);

}  // namespace tiletune
