#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tiletune {

// The daemon's flags, as typed.
struct DaemonOptions {
  std::string db;
  std::string listen;
  std::string max_trial_memory;
  std::string lock_dir;
  std::string worker;
  std::string kernel_cache;
  std::vector<std::string> ascend_kernels;
  std::string log_level;
  bool tune_on_miss = false;
  bool is_private = false;
};

// Prints "listening on ADDRESS" to standard output when it is ready, and serves until SIGTERM,
// SIGINT or SIGHUP. Call it before any thread starts.
absl::Status RunDaemon(const DaemonOptions& options);

}  // namespace tiletune
