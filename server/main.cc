#include <cstdlib>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "base/system.h"
#include "proto/default_address.h"
#include "server/daemon.h"

namespace {

// Never a shared folder such as /tmp: the daemon loads what it finds there.
std::string DefaultKernelCache() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME")) return std::string(cache) + "/tiletune";
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.cache/tiletune";
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only a malformed flag definition could throw.
int main(int argc, char** argv) {
  tiletune::DaemonOptions options = {.listen = tiletune::kDefaultAddress,
                                     .max_trial_memory = "8GiB",
                                     .lock_dir = "/tmp",
                                     .worker = tiletune::SiblingProgram("tiletune-worker"),
                                     .kernel_cache = DefaultKernelCache(),
                                     .log_level = "info"};
  CLI::App app("Tunes kernel tilings, stores the best and serves them over gRPC.", "tiletuned");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", "tiletuned " + std::string(tiletune::TunerVersion()));
  app.add_option("--db", options.db, "The SQLite file, created if missing")
      ->type_name("FILE")
      ->required();
  app.add_option("--listen", options.listen, "A loopback HOST:PORT, or unix:PATH")
      ->type_name("ADDR");
  app.add_option("--max-trial-memory", options.max_trial_memory,
                 "The most memory for a trial's operands and workspace")
      ->type_name("SIZE")
      ->envname("TILETUNE_MAX_TRIAL_MEMORY");
  app.add_option("--lock-dir", options.lock_dir,
                 "Where the daemons of a host take turns at a device")
      ->type_name("DIR")
      ->envname("TILETUNE_LOCK_DIR");
  app.add_option("--kernel-cache", options.kernel_cache, "Where compiled NPU kernels are kept")
      ->type_name("DIR")
      ->envname("TILETUNE_KERNEL_CACHE");
  app.add_option("--ascend-kernel", options.ascend_kernels,
                 "Registers a library of your own kernels; may be repeated")
      ->type_name("NAME=LIBRARY")
      ->default_str("");
  app.add_option("--worker", options.worker, "The program that runs kernels")->type_name("FILE");
  app.add_option("--log-level", options.log_level, "What to log on standard error")
      ->check(CLI::IsMember({"info", "warning", "error", "off"}));
  app.add_flag("--tune-on-miss", options.tune_on_miss,
               "Tune what lookups miss, while no other job wants a device");
  app.add_flag("--private", options.is_private,
               "Stop with the parent process, as `tiletune --db` asks");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status = tiletune::RunDaemon(options);
  if (!status.ok()) std::cerr << "tiletuned: " << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
