#include "server/worker/serve.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include "base/status_macros.h"
#include "protocol.pb.h"
#include "server/worker/channel.h"

namespace tiletune::worker {
namespace {

void BecomeExpendable() {
  // A hung kernel must not outlive the daemon.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A service manager sends SIGTERM to the daemon's workers too. A worker that died of it would
  // look like a crashed kernel, so workers ignore it and end with the daemon. A handler, unlike
  // SIG_IGN, is not passed on to the programs that a worker starts.
  std::signal(SIGTERM, [](int /*signal*/) {});
  // A crashed worker writes no core dump, since dumping the operands would take longer than the
  // job.
  const rlimit no_core = {.rlim_cur = 0, .rlim_max = 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // When memory runs out, the system kills a worker before the daemon.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

absl::StatusOr<double> PerformLaunch(const Launch& launch, Runner& runner) {
  if (launch.check()) return launch.rival() ? runner.CheckRival() : runner.Check(launch.tiling());
  const auto time = [&](int launches) {
    return launch.rival() ? runner.TimeRival(launches) : runner.Time(launch.tiling(), launches);
  };
  if (launch.warmups() > 0) TT_RETURN_IF_ERROR(time(launch.warmups()).status());
  return time(launch.launches());
}

absl::StatusOr<double> Perform(const Request& request, Runner& runner, Reply& reply) {
  if (request.version() != VERSION_CURRENT)
    return absl::FailedPreconditionError("another protocol");
  if (request.has_launch()) return PerformLaunch(request.launch(), runner);
  if (request.has_prepare()) {
    TT_RETURN_IF_ERROR(runner.Prepare(request.prepare().key(), request.prepare().seed()));
  } else if (request.has_build()) {
    TT_RETURN_IF_ERROR(runner.Build(request.build()));
  } else if (request.has_compile()) {
    TT_RETURN_IF_ERROR(runner.Compile(request.compile().key(), request.compile().variant()));
  } else if (request.has_bank()) {
    const auto& entries = request.bank().entries();
    TT_RETURN_IF_ERROR(runner.UseBank(request.bank().file(),
                                      std::vector<std::string>(entries.begin(), entries.end())));
  } else if (request.release()) {
    runner.Release();
  } else if (request.examine()) {
    for (v1::Finding& finding : runner.Examine()) *reply.add_findings() = std::move(finding);
  }
  return 0;
}

}  // namespace

int Serve(MakeBackends make_backends, int argc, const char* const* argv) {
  if (argc < 5) {
    std::cerr << "tiletune-worker is started by tiletuned, and not by hand\n";
    return 2;
  }
  BecomeExpendable();
  v1::Device device;
  device.set_id(argv[1]);
  device.set_target(argv[2]);
  device.set_physical_id(argv[3]);
  const Catalog catalog(make_backends(BackendOptions::FromArguments({argv + 4, argv + argc})));
  const absl::StatusOr<std::unique_ptr<Runner>> runner = catalog.OpenRunner(device);
  for (Request request; Receive(kChannelFd, request);) {
    Reply reply;
    const absl::StatusOr<double> time_us =
        runner.ok() ? Perform(request, **runner, reply) : runner.status();
    reply.set_version(VERSION_CURRENT);
    reply.set_device_fault(IsDeviceFault(time_us.status()));
    reply.set_code(static_cast<int32_t>(time_us.status().code()));
    reply.set_message(std::string(time_us.status().message().substr(0, kMaxPacketBytes / 8)));
    reply.set_time_us(time_us.value_or(0));
    reply.set_was_busy(request.has_launch() && time_us.ok() && (*runner)->WasBusy());
    if (!Send(kChannelFd, reply)) break;
  }
  return 0;
}

}  // namespace tiletune::worker
