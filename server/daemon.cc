#include "server/daemon.h"

#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/ascend/host/toolkit.h"
#include "kernels/user/library.h"
#include "server/jobs/miss_saver.h"
#include "server/jobs/miss_tuner.h"
#include "server/monitor/log.h"
#include "server/rpc/rpc_server.h"
#include "server/stop_signal.h"

namespace tiletune {
namespace {

// A daemon that takes turns makes way once it has been idle for this long. That is time enough for
// its client to make a next call, which saves both a restart.
constexpr double kTurnSeconds = 0.4;
constexpr double kDaySeconds = 86400;

std::string DescribeSelf(const DaemonOptions& options, const std::string& address) {
  const std::string process = absl::StrCat("(pid ", getpid(), " on ", HostName(), ")");
  if (options.is_private) return absl::StrCat("a `tiletune --db` command ", process);
  return absl::StrCat("tiletuned ", process, "; reach it with --server ", address);
}

absl::Status RequireProtection(const ListenAddress& address, const DaemonOptions& options) {
  const CredentialFiles& files = options.credentials;
  if (!files.ca.empty() && files.certificate.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  const bool guarded = !files.certificate.empty() && (!files.ca.empty() || !files.token.empty());
  if (address.local() || guarded || options.insecure) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--listen ", options.listen,
                   " is beyond loopback, which needs TLS (--tls-cert, --tls-key) and "
                   "authentication (--token-file or --tls-client-ca), or else --insecure"));
}

absl::StatusOr<Access> ParseAccess(const DaemonOptions& options) {
  Access access;
  TT_ASSIGN_OR_RETURN(access.credentials, Credentials::Load(options.credentials));
  if (options.insecure || !access.credentials.token.empty() || !access.credentials.ca.empty()) {
    if (options.allowed_users.empty()) return access;
    return absl::InvalidArgumentError(
        "--allow-user has no effect beside --token-file, --tls-client-ca or --insecure");
  }
  access.users = {0, geteuid()};
  for (const std::string& name : options.allowed_users) {
    uid_t number = 0;
    const passwd* user = getpwnam(name.c_str());
    if (user == nullptr && !absl::SimpleAtoi(name, &number))
      return absl::InvalidArgumentError("--allow-user: there is no user " + name);
    access.users->insert(user != nullptr ? user->pw_uid : number);
  }
  return access;
}

db::StoreOptions StoreOptionsOf(const DaemonOptions& options, const Catalog& catalog) {
  db::StoreOptions store = {.read_only = options.read_only,
                            .shared = options.shared,
                            .max_trials = options.max_trials,
                            .tenure = options.waits        ? db::Tenure::kWaits
                                      : options.is_private ? db::Tenure::kPrivate
                                                           : db::Tenure::kLasting};
  for (const v1::Device& device : catalog.devices()) store.host_targets.push_back(device.target());
  return store;
}

absl::StatusOr<std::optional<ListenAddress>> MetricsAddress(const DaemonOptions& options) {
  if (options.metrics_listen.empty()) return std::nullopt;
  TT_ASSIGN_OR_RETURN(ListenAddress address, ListenAddress::Parse(options.metrics_listen));
  if (address.is_socket()) return absl::InvalidArgumentError("expected HOST:PORT");
  if (address.local() || options.public_metrics || options.insecure) return address;
  return absl::InvalidArgumentError(
      "metrics are plain HTTP, so beyond loopback they need --public-metrics");
}

absl::StatusOr<double> ParseTimeout(const char* flag, const std::string& text) {
  TT_ASSIGN_OR_RETURN(const double seconds, WithContext(flag, ParseSeconds(text)));
  if (seconds > 0) return seconds;
  return absl::InvalidArgumentError(absl::StrCat(flag, " must be above 0"));
}

absl::Status LoadPythonKernels(const DaemonOptions& options, SchedulerOptions& parsed) {
  parsed.python.compile_jobs = options.compile_jobs;
  parsed.python.max_trial_bytes = parsed.max_trial_bytes;
  TT_ASSIGN_OR_RETURN(parsed.python.launch_limit_seconds,
                      ParseTimeout("--launch-timeout", options.launch_timeout));
  TT_ASSIGN_OR_RETURN(parsed.python.compile_limit_seconds,
                      ParseTimeout("--compile-timeout", options.compile_timeout));
  if (options.load.empty()) return absl::OkStatus();
  // torch_npu cannot be imported without CANN's variables, which a service's daemon lacks.
  const absl::StatusOr<ascend::Toolkit> toolkit = ascend::FindToolkit();
  const Environment environment = toolkit.ok() ? ascend::EnvironmentOf(*toolkit) : Environment();
  TT_ASSIGN_OR_RETURN(
      parsed.backends.python_kernels,
      WithContext("--load", user::Library::Load(options.python, options.load, environment)));
  for (const auto& [name, library] : parsed.backends.kernels) {
    if (parsed.backends.python_kernels->Find(name) != nullptr)
      return absl::InvalidArgumentError("--load and --ascend-kernel both have a kernel " + name);
  }
  return absl::OkStatus();
}

absl::StatusOr<SchedulerOptions> ParseSchedulerOptions(const DaemonOptions& options) {
  SchedulerOptions parsed = {.worker_program = options.worker,
                             .backends = {.kernel_cache = options.kernel_cache,
                                          .survey_program = SiblingProgram("tiletune-npu-survey"),
                                          .usable_devices = options.tune_devices},
                             .lock_dir = options.lock_dir,
                             .max_waiting_jobs = static_cast<size_t>(options.max_queued_jobs),
                             .assume_quiet = options.assume_quiet};
  TT_ASSIGN_OR_RETURN(parsed.max_trial_bytes,
                      WithContext("--max-trial-memory", ParseBytes(options.max_trial_memory)));
  const double longest = parsed.max_budget_seconds;
  TT_ASSIGN_OR_RETURN(parsed.max_budget_seconds,
                      WithContext("--max-budget", ParseSeconds(options.max_budget)));
  if (parsed.max_budget_seconds <= 0 || parsed.max_budget_seconds > longest) {
    return absl::InvalidArgumentError("--max-budget must be above 0 and at most 24h");
  }
  for (const std::string& kernel : options.ascend_kernels) {
    TT_RETURN_IF_ERROR(WithContext("--ascend-kernel", parsed.backends.AddKernel(kernel)));
  }
  TT_ASSIGN_OR_RETURN(parsed.seed_banks,
                      WithContext("--seed-bank", SeedBanks::Load(options.seed_banks)));
  TT_RETURN_IF_ERROR(LoadPythonKernels(options, parsed));
  return parsed;
}

absl::StatusOr<std::vector<v1::Device>> ChooseDevices(const Catalog& catalog,
                                                      const std::vector<std::string>& names) {
  std::vector<v1::Device> chosen;
  std::string known;
  for (const v1::Device& device : catalog.devices()) {
    absl::StrAppend(&known, device.id(), ", ");
    if (std::ranges::count(names, device.id()) + std::ranges::count(names, "all") > 0)
      chosen.push_back(device);
  }
  for (const std::string& name : names) {
    if (name == "all" || name == "none" || std::ranges::count(chosen, name, &v1::Device::id) > 0)
      continue;
    return absl::InvalidArgumentError(absl::StrCat("--tune-devices: there is no ", name,
                                                   "; this host has ", known, "all and none"));
  }
  return chosen;
}

void LogSurroundings(const Catalog& catalog, const db::Store& store) {
  if (!store.network_file_system().empty()) {
    LogWarning(absl::StrCat("the database is on a network file system (",
                            store.network_file_system(),
                            "), so it gets no write-ahead log; use it from one host only"));
  }
  for (const v1::Finding& finding : catalog.Findings()) {
    if (finding.result() != v1::STEP_RESULT_FAILED) continue;
    LogWarning(absl::StrCat(finding.step(), ": ", finding.detail(), "; ", finding.advice()));
  }
  for (const v1::Device& device : catalog.devices()) {
    LogInfo(absl::StrCat("device ", device.id(), ": ", device.target(), ", ", device.description()),
            {{"device", device.id()}, {"target", device.target()}});
  }
}

}  // namespace

absl::Status RunDaemon(MakeBackends make_backends, const DaemonOptions& options) {
  StopSignal stop_signal;
  // Under a SIGCHLD that the parent left ignored, the daemon could not learn how a worker ended.
  std::signal(SIGCHLD, SIG_DFL);
  // A closed pipe or a file size limit must give an error to report, and not kill the daemon.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (options.is_private) prctl(PR_SET_PDEATHSIG, SIGTERM);
  StartLogging(options.log_level, options.log_format == "json");
  TT_ASSIGN_OR_RETURN(const ListenAddress address,
                      WithContext("--listen", ListenAddress::Parse(options.listen)));
  TT_RETURN_IF_ERROR(RequireProtection(address, options));
  if (options.tune_on_miss && (options.read_only || options.shared)) {
    return absl::InvalidArgumentError(
        "--tune-on-miss stores what it tunes, so it cannot go with --read-only or --shared");
  }
  TT_ASSIGN_OR_RETURN(auto metrics_address,
                      WithContext("--metrics-listen", MetricsAddress(options)));
  TT_ASSIGN_OR_RETURN(const Access access, ParseAccess(options));
  TT_ASSIGN_OR_RETURN(SchedulerOptions scheduling, ParseSchedulerOptions(options));
  const Catalog catalog(make_backends(scheduling.backends));
  TT_ASSIGN_OR_RETURN(scheduling.devices, ChooseDevices(catalog, options.tune_devices));

  TT_ASSIGN_OR_RETURN(const std::unique_ptr<db::Store> store,
                      db::Store::Open(options.db, StoreOptionsOf(options, catalog)));
  Records records(catalog, *store);
  TT_RETURN_IF_ERROR(records.Load());
  Metrics metrics;
  Scheduler scheduler(catalog, records, metrics, scheduling);
  Sweeper sweeper(catalog, records, scheduler,
                  /*lasting=*/!options.is_private && !options.read_only && !options.shared);
  const Handlers handlers(catalog, records, scheduler, sweeper, metrics);
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> server,
                      RpcServer::Start(handlers, address, access));
  // Jobs end first, so that their streams can say why before the server stops.
  const absl::Cleanup end_jobs = [&] { scheduler.queue().Close(); };
  if (metrics_address) {
    TT_ASSIGN_OR_RETURN(const int port,
                        metrics.Expose(absl::StrReplaceAll(metrics_address->ToString(),
                                                           {{"localhost", "127.0.0.1"}})));
    metrics_address->set_port(port);
    LogInfo(absl::StrCat("metrics are at http://", metrics_address->ToString(), "/metrics"));
  }
  // The daemon starts even if this first write fails, as on a full disk, since lookups need no
  // write.
  if (const absl::Status claimed = store->Claim(DescribeSelf(options, server->address()));
      !claimed.ok()) {
    LogWarning(std::string(claimed.message()));
  }
  const Monitor monitor(catalog, records, scheduler, metrics,
                        [&](const Health& health) { server->SetHealth(health); });
  const MissSaver miss_saver(records);
  std::optional<MissTuner> miss_tuner;
  if (options.tune_on_miss) miss_tuner.emplace(catalog, records.misses(), scheduler);
  TT_RETURN_IF_ERROR(sweeper.Resume());

  LogSurroundings(catalog, *store);
  LogInfo(
      absl::StrCat("serving ", records.index().size(), " records from ", options.db, " on ",
                   server->address()),
      {{"address", server->address()}, {"records", static_cast<double>(records.index().size())}});
  std::cout << "listening on " << server->address() << '\n' << std::flush;
  // A private daemon whose parent died before PR_SET_PDEATHSIG was set finds its output closed.
  if (options.is_private && !std::cout) return absl::OkStatus();

  while (!stop_signal.Await(options.takes_turns ? kTurnSeconds / 4 : kDaySeconds)) {
    if (options.takes_turns && server->SecondsIdle() > kTurnSeconds && scheduler.queue().idle() &&
        store->IsAwaited())
      break;
  }
  LogInfo("stopping");
  return absl::OkStatus();
}

}  // namespace tiletune
