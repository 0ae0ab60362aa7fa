#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// Far above any real line of a bundle or a table.
constexpr size_t kMaxLineBytes = size_t{1} << 20;

// Visits the lines of a text file that are not blank, with their numbers, in constant memory. The
// path "-" is standard input. An error of `visit` ends the walk, and gains the file and the line.
absl::Status ForEachLine(const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view, int64_t)> visit);

}  // namespace tiletune
