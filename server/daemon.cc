#include "server/daemon.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "server/jobs/miss_keeper.h"
#include "server/log.h"
#include "server/rpc/rpc_server.h"

namespace tiletune {
namespace {

// Every later thread inherits the mask, so only sigwait sees these signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    // Under nohup a hang-up is meant to be ignored, and blocking it would undo that.
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::string DescribeSelf(const DaemonOptions& options, const std::string& address) {
  const std::string process = absl::StrCat("(pid ", getpid(), " on ", HostName(), ")");
  if (options.is_private) return absl::StrCat("a `tiletune --db` command ", process);
  return absl::StrCat("tiletuned ", process, "; reach it with --server ", address);
}

}  // namespace

absl::Status RunDaemon(const DaemonOptions& options) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  if (options.is_private) prctl(PR_SET_PDEATHSIG, SIGTERM);
  StartLogging(options.log_level);
  TT_ASSIGN_OR_RETURN(const ListenAddress address, ListenAddress::Parse(options.listen));
  TT_ASSIGN_OR_RETURN(const int64_t max_trial_bytes,
                      WithContext("--max-trial-memory", ParseBytes(options.max_trial_memory)));
  BackendOptions backends = {.kernel_cache = options.kernel_cache,
                             .survey_program = SiblingProgram("tiletune-npu-survey")};
  for (const std::string& kernel : options.ascend_kernels) {
    TT_RETURN_IF_ERROR(WithContext("--ascend-kernel", backends.AddKernel(kernel)));
  }

  TT_ASSIGN_OR_RETURN(const std::unique_ptr<db::Store> store, db::Store::Open(options.db));
  const Catalog catalog(BuiltInBackends(backends));
  Records records(catalog, *store);
  TT_RETURN_IF_ERROR(records.Load());
  Scheduler scheduler(catalog, records,
                      {.worker_program = options.worker,
                       .backends = backends,
                       .lock_dir = options.lock_dir,
                       .max_trial_bytes = max_trial_bytes});
  Sweeper sweeper(catalog, records, scheduler, /*lasting=*/!options.is_private);
  const Handlers handlers(catalog, records, scheduler, sweeper);
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> server, RpcServer::Start(handlers, address));
  // Jobs end first, so that their streams can say why before the server stops.
  const absl::Cleanup end_jobs = [&] { scheduler.queue().Close(); };
  TT_RETURN_IF_ERROR(store->Claim(DescribeSelf(options, server->address())));
  const MissKeeper miss_keeper(catalog, records, scheduler, options.tune_on_miss);
  TT_RETURN_IF_ERROR(sweeper.Resume());

  for (const v1::Finding& finding : catalog.Findings()) {
    if (finding.result() != v1::STEP_RESULT_FAILED) continue;
    LogWarning(absl::StrCat(finding.step(), ": ", finding.detail(), "; ", finding.advice()));
  }
  for (const v1::Device& device : catalog.devices()) {
    LogInfo(
        absl::StrCat("device ", device.id(), ": ", device.target(), ", ", device.description()));
  }
  LogInfo(absl::StrCat("serving ", records.index().size(), " records from ", options.db, " on ",
                       server->address()));
  std::cout << "listening on " << server->address() << '\n' << std::flush;
  // A parent that died before the death signal was armed has closed this pipe.
  if (options.is_private && !std::cout) return absl::OkStatus();

  int signal = 0;
  sigwait(&stop_signals, &signal);
  LogInfo("stopping");
  return absl::OkStatus();
}

}  // namespace tiletune
