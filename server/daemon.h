#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/backend.h"
#include "tiletune/credentials.h"

namespace tiletune {

// The daemon's flags, as the user typed them.
struct DaemonOptions {
  std::string db;
  std::string listen;
  std::string metrics_listen;
  CredentialFiles credentials;
  std::vector<std::string> allowed_users;
  bool insecure = false;
  bool public_metrics = false;
  bool read_only = false;
  bool shared = false;
  bool assume_quiet = false;
  int64_t max_trials = 0;
  int32_t max_queued_jobs = 0;
  std::string max_budget;
  std::vector<std::string> tune_devices;
  std::string log_format;
  std::string max_trial_memory;
  std::string lock_dir;
  std::string worker;
  std::string kernel_cache;
  std::vector<std::string> ascend_kernels;
  std::vector<std::string> load;
  std::string python;
  std::string launch_timeout;
  std::string compile_timeout;
  int32_t compile_jobs = 0;
  std::vector<std::string> seed_banks;
  std::string log_level;
  bool tune_on_miss = false;
  bool is_private = false;
  bool waits = false;
  bool takes_turns = false;
};

// Runs the daemon. Prints "listening on ADDRESS" to standard output when it is ready, and serves
// until SIGTERM, SIGINT or SIGHUP. Call it before any thread starts.
absl::Status RunDaemon(MakeBackends make_backends, const DaemonOptions& options);

}  // namespace tiletune
