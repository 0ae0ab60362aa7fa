#include "server/daemon_config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/toml.h"

namespace tiletune {
namespace {

// A value as a command line would pass it to a flag.
absl::StatusOr<std::string> TextOf(const std::string& flag, const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* integer = value.as_integer()) return absl::StrCat(integer->get());
  if (const auto* number = value.as_floating_point()) return absl::StrCat(number->get());
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  return ErrorAt(value.source(), flag + " must be a string, a number, a boolean or a list of them");
}

}  // namespace

absl::StatusOr<std::vector<ConfigSetting>> ParseDaemonConfig(absl::string_view text) {
  TT_ASSIGN_OR_RETURN(const toml::table file, ParseToml(text));
  std::vector<ConfigSetting> settings;
  for (const auto& [key, node] : file) {
    ConfigSetting& setting = settings.emplace_back();
    setting.flag = absl::StrReplaceAll(absl::AsciiStrToLower(std::string(key.str())), {{"_", "-"}});
    const toml::array* list = node.as_array();
    for (size_t i = 0; i < (list != nullptr ? list->size() : 1); ++i) {
      TT_ASSIGN_OR_RETURN(setting.values.emplace_back(),
                          TextOf(setting.flag, list != nullptr ? (*list)[i] : node));
    }
  }
  return settings;
}

}  // namespace tiletune
