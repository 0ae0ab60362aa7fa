// Makes text from a file or a request safe to show.
#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace tiletune {

// The text with a space for each control character, so that it cannot drive a terminal.
std::string Printable(absl::string_view text);

// Enough of a user's text for a message to show which text is meant.
constexpr size_t kExcerptBytes = 200;

// The text, or if it is longer than `most_bytes`, its start and "...". No UTF-8 character is split.
std::string Excerpt(absl::string_view text, size_t most_bytes = kExcerptBytes);

}  // namespace tiletune
