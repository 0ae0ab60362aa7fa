#include "base/printable.h"

#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace tiletune {

std::string Printable(absl::string_view text) {
  std::string shown;
  shown.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F are control characters too, and terminals act on some of them.
    const bool wide_control = static_cast<uint8_t>(text[i]) == 0xC2 && i + 1 < text.size() &&
                              (static_cast<uint8_t>(text[i + 1]) & 0xE0) == 0x80;
    shown += wide_control || absl::ascii_iscntrl(text[i]) ? ' ' : text[i];
    if (wide_control) ++i;
  }
  return shown;
}

std::string Excerpt(absl::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  while (most_bytes > 0 && (static_cast<uint8_t>(text[most_bytes]) & 0xC0) == 0x80) --most_bytes;
  return absl::StrCat(text.substr(0, most_bytes), "...");
}

}  // namespace tiletune
