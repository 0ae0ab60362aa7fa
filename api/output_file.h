// Keeps an output from taking the place of a file that its user would not want to lose.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune {

struct OutputRules {
  // The files that the output is made from, such as a database and a workload. They need not exist.
  std::vector<std::string> inputs;
  // A backup may replace an earlier backup, and nothing else.
  bool is_backup = false;
  // Lets a backup replace any file that is not in use.
  bool force = false;
};

// Refuses a path that names an input or a database, under any of their names, or a file that SQLite
// keeps beside a database.
absl::Status RequireHarmlessOutput(const std::string& path, const OutputRules& rules = {});

// Replaces a file atomically, if that is harmless. Empty text replaces no file that holds anything.
absl::Status WriteOutput(const std::string& path, absl::string_view text,
                         const OutputRules& rules = {});

}  // namespace tiletune
