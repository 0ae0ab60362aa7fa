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

// Returns the settings of a configuration file, in the order of their lines. The text may begin
// with a byte order mark, and lines may end in LF, CRLF or CR. Text that is not TOML, or holds a
// value that no flag can take, gives INVALID_ARGUMENT with the line's number.
absl::StatusOr<std::vector<ConfigSetting>> ParseDaemonConfig(absl::string_view text);

}  // namespace tiletune
