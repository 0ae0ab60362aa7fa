#include "server/daemon_config.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

// toml++ 3.3 asserts on some malformed text, such as the line "[;]", before reporting a parse
// error. A mistake in a configuration file must not abort the daemon.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include "toml++/toml.h"

namespace tiletune {
namespace {

using Lines = std::vector<absl::string_view>;
using Entry = std::pair<std::string, const toml::node*>;

absl::Status ErrorAt(const toml::source_region& place, absl::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat("line ", place.begin.line, ": ", message));
}

absl::StatusOr<toml::table> ParseToml(std::string_view text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return ErrorAt(error.source(), error.what());
  }
}

// The file's text from the start of a value to the end of the value's line.
absl::string_view TextFrom(const toml::node& value, const Lines& lines) {
  const toml::source_position start = value.source().begin;
  const absl::string_view line = lines[start.line - 1];
  // toml++ counts columns in characters, so UTF-8's continuation bytes do not count.
  size_t column = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if ((line[i] & 0xC0) != 0x80 && ++column == start.column) return line.substr(i);
  }
  return {};
}

// Returns a value exactly as the file spells it, as a command line would pass it to a flag: the
// file name 1.10 must not become 1.1, and \t in a path must not become a tab.
absl::StatusOr<std::string> Spelling(const std::string& flag, const toml::node& value,
                                     const Lines& lines) {
  const absl::string_view text = TextFrom(value, lines);
  if (value.is_number() || value.is_boolean()) {
    return std::string(text.substr(0, text.find_first_of(",]}# \t")));
  }
  if (!value.is_string()) {
    return ErrorAt(value.source(),
                   flag + " must be a string, a number, a boolean or a list of them");
  }
  const std::string& content = value.as_string()->get();
  const absl::string_view quote = text.substr(0, 1);
  if (absl::StartsWith(text, absl::StrCat(quote, content, quote))) return content;
  return ErrorAt(value.source(), flag + " must be a string without escapes or triple quotes");
}

absl::StatusOr<ConfigSetting> ToSetting(const Entry& entry, const Lines& lines) {
  const auto& [key, node] = entry;
  ConfigSetting setting = {.flag = absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"_", "-"}})};
  if (const toml::array* list = node->as_array()) {
    for (const toml::node& element : *list) {
      TT_ASSIGN_OR_RETURN(setting.values.emplace_back(), Spelling(setting.flag, element, lines));
    }
  } else {
    TT_ASSIGN_OR_RETURN(setting.values.emplace_back(), Spelling(setting.flag, *node, lines));
  }
  return setting;
}

// The keys at the top of the file and in a [default] section, in the order of their lines.
std::vector<Entry> EntriesOf(const toml::table& file) {
  std::vector<Entry> entries;
  for (const auto& [key, node] : file) {
    if (node.is_table() && absl::EqualsIgnoreCase(std::string(key.str()), "default")) {
      for (const auto& [name, value] : *node.as_table()) entries.emplace_back(name.str(), &value);
    } else {
      entries.emplace_back(key.str(), &node);
    }
  }
  std::ranges::stable_sort(entries, {},
                           [](const Entry& entry) { return entry.second->source().begin.line; });
  return entries;
}

}  // namespace

std::string NormaliseConfigText(absl::string_view text) {
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<std::vector<ConfigSetting>> ParseDaemonConfig(absl::string_view text) {
  const std::string normalised = NormaliseConfigText(text);
  TT_ASSIGN_OR_RETURN(const toml::table file, ParseToml(normalised));
  const Lines lines = absl::StrSplit(normalised, '\n');
  std::vector<ConfigSetting> settings;
  for (const Entry& entry : EntriesOf(file)) {
    TT_ASSIGN_OR_RETURN(settings.emplace_back(), ToSetting(entry, lines));
  }
  return settings;
}

}  // namespace tiletune
