#include "server/command_line.h"

#include <cstdlib>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "api/address.h"
#include "base/system.h"
#include "kernels/cpu/target.h"
#include "server/daemon.h"
#include "server/daemon_config.h"

namespace tiletune {
namespace {

// The kernel cache is never in a shared folder such as /tmp, because workers run the code found
// there.
std::string DefaultKernelCache() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME")) return std::string(cache) + "/tiletune";
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.cache/tiletune";
}

// Gives CLI11 the settings of a configuration file.
class ConfigFormat final : public CLI::ConfigBase {
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const absl::StatusOr<std::vector<ConfigSetting>> settings =
        ParseDaemonConfig(std::string(std::istreambuf_iterator(input), {}));
    if (!settings.ok())
      throw CLI::ConfigError(absl::StrCat("--config: ", settings.status().message()));
    std::vector<CLI::ConfigItem> found;
    for (const ConfigSetting& setting : *settings)
      found.push_back({.name = setting.flag, .inputs = setting.values});
    return found;
  }
};

void AddAccessFlags(CLI::App& app, DaemonOptions& options) {
  const auto file = [&](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)
        ->type_name("FILE")
        ->group("Access")
        ->check(CLI::ExistingPath.description(""));
  };
  app.add_option("--listen", options.listen, "HOST:PORT, or unix:PATH")
      ->type_name("ADDR")
      ->group("Access");
  file("--tls-cert", options.credentials.certificate,
       "The daemon's certificate chain; turns on TLS");
  file("--tls-key", options.credentials.key, "Its private key");
  file("--tls-client-ca", options.credentials.ca,
       "Every client needs a certificate signed by these");
  file("--token-file", options.credentials.token, "The token for all calls but lookups");
  app.add_option(
         "--allow-user", options.allowed_users,
         "Without a token: local users who may do more than look up, beside the daemon's own")
      ->type_name("LIST")
      ->delimiter(',')
      ->default_str("")
      ->group("Access");
  app.add_flag("--insecure", options.insecure,
               "Trust every caller, and listen beyond loopback without TLS")
      ->group("Access");
  app.add_option("--metrics-listen", options.metrics_listen,
                 "Serve Prometheus metrics at HOST:PORT")
      ->type_name("ADDR")
      ->group("Access");
  app.add_flag("--public-metrics", options.public_metrics, "Allow that beyond loopback")
      ->group("Access");
}

void AddPythonFlags(CLI::App& app, DaemonOptions& options) {
  // Each compile holds a framework in memory, and a search cannot use many more at once.
  constexpr int kMostCompileJobs = 16;
  options.compile_jobs = std::min(cpu::HostTarget().cores, kMostCompileJobs);
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group("Python kernels");
  };
  add("--load", options.load, "SOURCE",
      "A file or module of your own kernels, or a record; may be repeated")
      ->default_str("");
  add("--python", options.python, "FILE", "The interpreter that runs them")
      ->envname("TILETUNE_PYTHON");
  add("--launch-timeout", options.launch_timeout, "DURATION", "A longer launch counts as hung")
      ->envname("TILETUNE_LAUNCH_TIMEOUT");
  add("--compile-timeout", options.compile_timeout, "DURATION", "The limit of one compile")
      ->envname("TILETUNE_COMPILE_TIMEOUT");
  add("--compile-jobs", options.compile_jobs, "N", "The most compiles at once, for each device")
      ->check(CLI::Range(1, 256))
      ->envname("TILETUNE_COMPILE_JOBS");
}

}  // namespace

int DaemonMain(MakeBackends make_backends, int argc, const char* const* argv) {
  DaemonOptions options = {.listen = kDefaultAddress,
                           .max_trials = 500000,
                           .max_queued_jobs = 1024,
                           .max_budget = "24h",
                           .tune_devices = {"all"},
                           .log_format = "text",
                           .max_trial_memory = "8GiB",
                           .lock_dir = "/tmp",
                           .worker = SiblingProgram("tiletune-worker"),
                           .kernel_cache = DefaultKernelCache(),
                           .python = "python3",
                           .launch_timeout = "10s",
                           .compile_timeout = "2m",
                           .log_level = "info"};
  CLI::App app("Tunes kernel tilings, stores the best and serves them over gRPC.", "tiletuned");
  app.set_config("--config", "",
                 "TOML with any of these flags, as name = value; a flag overrides it")
      ->type_name("FILE");
  app.config_formatter(std::make_shared<ConfigFormat>());
  app.allow_config_extras(CLI::config_extras_mode::error);
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", "tiletuned " + std::string(TunerVersion()));
  app.add_option("--db", options.db, "The SQLite file, created if missing")
      ->type_name("FILE")
      ->required();
  app.add_flag("--read-only", options.read_only, "Only serve: never write the file or its folder");
  app.add_flag(
      "--shared", options.shared,
      "Serve the records as they are now, beside a daemon that owns the file; store only misses");
  AddAccessFlags(app, options);
  AddPythonFlags(app, options);
  app.add_option("--tune-devices", options.tune_devices,
                 "The devices that jobs may use, such as npu6,npu7; or none")
      ->type_name("LIST")
      ->delimiter(',');
  app.add_option("--max-budget", options.max_budget, "The longest budget of one problem")
      ->type_name("DURATION");
  app.add_option("--max-queued-jobs", options.max_queued_jobs, "The most jobs that may wait")
      ->check(CLI::Range(1, 100000));
  app.add_option("--max-trials", options.max_trials, "The most trials to keep; winners always stay")
      ->check(CLI::Range(1, 2000000000));
  app.add_option("--log-format", options.log_format)->check(CLI::IsMember({"text", "json"}));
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
  app.add_option("--seed-bank", options.seed_banks,
                 "A knowledge bank, or a folder of them, whose entries are tried first")
      ->type_name("PATH")
      ->default_str("")
      ->envname("TILETUNE_SEED_BANK");
  app.add_option("--worker", options.worker, "The program that runs kernels")->type_name("FILE");
  app.add_option("--log-level", options.log_level, "What to log on standard error")
      ->check(CLI::IsMember({"info", "warning", "error", "off"}));
  app.add_flag("--tune-on-miss", options.tune_on_miss,
               "Tune what lookups miss, while no other job wants a device");
  app.add_flag("--assume-quiet", options.assume_quiet,
               "Trust every sample, whatever the signs of other work on the device")
      ->envname("TILETUNE_ASSUME_QUIET");
  app.add_flag("--private", options.is_private,
               "Stop with the parent process, as `tiletune --db` asks");
  app.add_flag("--wait", options.waits, "Wait for the database while a private daemon has it")
      ->needs("--private");
  app.add_flag("--take-turns", options.takes_turns, "Stop when idle, if another daemon waits")
      ->needs("--wait");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status = RunDaemon(make_backends, options);
  if (!status.ok()) std::cerr << "tiletuned: " << status.message() << '\n';
  return ExitCodeFor(status);
}

}  // namespace tiletune
