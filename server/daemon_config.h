// The daemon's configuration file: TOML whose keys are the names of the daemon's flags.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// One key of a configuration file, with its values as they would be typed on the command line.
struct ConfigSetting {
  std::string flag;                 // The flag's name in lower case, with - for _ and without "--".
  std::vector<std::string> values;  // An array gives one value for each element.
};

// Returns the settings of a configuration file, or INVALID_ARGUMENT, with the line's number, for
// text that is not TOML, and for a section, a date or a nested list.
absl::StatusOr<std::vector<ConfigSetting>> ParseDaemonConfig(absl::string_view text);

}  // namespace tiletune
