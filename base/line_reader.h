#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// The longest line that is read. The limit bounds memory, and is far above any real line of a
// bundle or a table.
constexpr size_t kMaxLineBytes = size_t{1} << 20;

// Calls `visit` with each line of a text file that is not blank, and with the line's number, in
// constant memory. The path "-" means standard input. An error from `visit` ends the reading, and
// is returned with the file name and line number in front.
absl::Status ForEachLine(const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit);
// The same for a stream, which errors call `path`.
absl::Status ForEachLine(std::istream& file, const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit);

}  // namespace tiletune
