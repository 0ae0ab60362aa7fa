#include "server/worker/worker_device.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/core_waits.h"
#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune {
namespace {

// How often the daemon looks for a cancellation while it waits for a worker. Waking more often
// would disturb the timing of CPU kernels.
constexpr double kPollSeconds = 0.05;

// How long a worker gets to exit after its socket is closed, before it is killed.
constexpr double kExitSeconds = 0.5;
// How long a worker gets to free its operands, which may be gigabytes.
constexpr double kReleaseSeconds = 5;
// How long a worker gets to open its device and compile. The vendor's compiler can take minutes.
constexpr double kBuildSeconds = 900;

// A late worker that waits for a core for this share of its time is held up by other work, not
// hung.
constexpr double kStarvedShare = 0.25;
// A request is given up once this many workers in a row were killed from outside. Something then
// kills every worker, as the system does when memory has run out.
constexpr int kMostInterruptions = 8;
// A tiling is held to be the cause once this many workers in a row were killed in its checked
// launch, as when it takes all memory. Chance rarely hits one launch so often.
constexpr int kKillsOfAFirstLaunch = 3;

constexpr absl::string_view kInterruptedPayload = "tiletune/interrupted";

absl::Status Interrupted(absl::string_view how) {
  absl::Status status = absl::UnavailableError(absl::StrCat(
      "the worker ", how, " from outside, again and again; see that the host has memory to spare"));
  status.SetPayload(kInterruptedPayload, absl::Cord());
  return status;
}

// A faulty kernel dies of a signal such as SIGSEGV or SIGABRT. These ones only come from other
// processes, or from the system.
bool CameFromOutside(int wait_status) {
  return WIFSIGNALED(wait_status) &&
         absl::c_linear_search(
             std::array{SIGKILL, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2},
             WTERMSIG(wait_status));
}

bool IsInterrupted(const absl::Status& status) {
  return status.GetPayload(kInterruptedPayload).has_value();
}

absl::Status StatusOf(const worker::Reply& reply) {
  const absl::Status status(static_cast<absl::StatusCode>(reply.code()), reply.message());
  // A worker that has no memory left was asked for nothing beyond the limits.
  if (absl::IsResourceExhausted(status)) return AsTransient(status);
  return reply.device_fault() ? AsDeviceFault(status) : status;
}

v1::Outcome OutcomeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kDataLoss:
      return v1::OUTCOME_WRONG_RESULT;
    case absl::StatusCode::kAborted:
      return v1::OUTCOME_CRASHED;
    case absl::StatusCode::kDeadlineExceeded:
      return v1::OUTCOME_TIMED_OUT;
    default:
      return v1::OUTCOME_LAUNCH_FAILED;
  }
}

bool Readable(int fd, double seconds) {
  pollfd entry = {.fd = fd, .events = POLLIN, .revents = 0};
  return poll(&entry, 1, static_cast<int>(std::ceil(std::max(seconds, 0.0) * 1000))) > 0;
}

}  // namespace

WorkerDevice::WorkerDevice(const std::string& program, const v1::Device& device,
                           const BackendOptions& options, std::function<bool()> cancelled,
                           Environment environment)
    : command_(options.ToArguments()),
      environment_(std::move(environment)),
      cancelled_(std::move(cancelled)) {
  command_.insert(command_.begin(), {program, device.id(), device.target(), PhysicalIdOf(device)});
}

WorkerDevice::WorkerDevice(std::vector<std::string> command, std::function<bool()> cancelled)
    : command_(std::move(command)),
      encoding_(worker::Encoding::kJson),
      cancelled_(std::move(cancelled)) {}

absl::Status WorkerDevice::Open(const v1::Query& key) {
  worker::Request request;
  *request.mutable_build() = key;
  return SetUp(request, Now() + kBuildSeconds);
}

absl::Status WorkerDevice::Compile(const v1::Query& key, const v1::Tiling& tiling,
                                   double deadline) {
  worker::Request request;
  *request.mutable_compile()->mutable_key() = key;
  *request.mutable_compile()->mutable_tiling() = tiling;
  return SetUp(request, deadline);
}

absl::Status WorkerDevice::ChooseReference(const v1::Query& key, double launch_seconds,
                                           int64_t max_trial_bytes) {
  worker::Prepare& prepare = *preparation_.mutable_prepare();
  prepare.set_max_trial_bytes(max_trial_bytes);
  prepare.clear_reference();
  worker::Request request;
  *request.mutable_vote()->mutable_key() = key;
  request.mutable_vote()->set_max_trial_bytes(max_trial_bytes);
  while (true) {
    TT_RETURN_IF_ERROR(Open(key));
    std::optional<v1::Tiling> launching;
    absl::StatusOr<worker::Reply> reply = Call(request, Now() + kBuildSeconds);
    while (reply.ok() && reply->has_launching()) {
      launching = reply->launching();
      reply = AwaitReply(Now() + launch_seconds);
    }
    absl::Status status = reply.ok() ? StatusOf(*reply) : reply.status();
    if (status.ok() && reply->has_reference()) *prepare.mutable_reference() = reply->reference();
    const bool is_lost =
        absl::IsAborted(status) || absl::IsDeadlineExceeded(status) || IsInterrupted(status);
    if (!is_lost || !launching) return status;
    process_.reset();
    *request.mutable_vote()->add_crashed() = *launching;
  }
}

absl::Status WorkerDevice::Build(const v1::Query& key, const Space& space) {
  const double deadline = Now() + kBuildSeconds;
  TT_RETURN_IF_ERROR(Open(key));

  compile_errors_.clear();
  worker::Request request;
  *request.mutable_compile()->mutable_key() = key;
  const std::vector<std::string> variants = space.Variants();
  for (const std::string& variant : variants) {
    request.mutable_compile()->set_variant(variant);
    absl::Status compiled = SetUp(request, deadline);
    if (compiled.ok()) continue;
    if (variant == variants.front() || IsDeviceFault(compiled) || absl::IsCancelled(compiled))
      return compiled;
    compile_errors_[variant] = compiled;
  }
  return absl::OkStatus();
}

double WorkerDevice::Now() const { return MonotonicSeconds(); }

absl::Status WorkerDevice::Prepare(const v1::Query& key, uint32_t seed, double deadline) {
  *preparation_.mutable_prepare()->mutable_key() = key;
  preparation_.mutable_prepare()->set_seed(seed);
  return SetUp(preparation_, deadline);
}

absl::StatusOr<LaunchResult> WorkerDevice::Launch(const LaunchOrder& order) {
  for (int attempts = 1, kills = 0;; ++attempts) {
    was_launching_ = false;
    absl::StatusOr<LaunchResult> result = LaunchOnce(order);
    if (!IsInterrupted(result.status())) return result;
    kills = was_launching_ ? kills + 1 : 0;
    if (kills == (order.check ? kKillsOfAFirstLaunch : kMostInterruptions))
      return LaunchResult{.outcome = v1::OUTCOME_CRASHED,
                          .detail = std::string(result.status().message())};
    if (attempts == kMostInterruptions) return result;
  }
}

absl::StatusOr<LaunchResult> WorkerDevice::LaunchOnce(const LaunchOrder& order) {
  if (const auto error = compile_errors_.find(order.variant); error != compile_errors_.end()) {
    return LaunchResult{.outcome = v1::OUTCOME_LAUNCH_FAILED,
                        .detail = std::string(error->second.message())};
  }
  // A worker that died between launches is replaced without blaming the next tiling.
  if (!IsRunning()) {
    TT_RETURN_IF_ERROR(SetUpOnce(preparation_, order.deadline));
  }
  worker::Request request;
  worker::Launch& launch = *request.mutable_launch();
  *launch.mutable_tiling() = order.tiling;
  launch.set_rival(order.rival);
  launch.set_check(order.check);
  launch.set_warmups(order.warmups);
  launch.set_launches(order.launches);

  was_launching_ = true;
  const double start = Now();
  const double watchdog = start + order.watchdog_seconds;
  const absl::StatusOr<worker::Reply> reply = Call(request, std::min(watchdog, order.deadline));
  LaunchResult result = {.wall_seconds = Now() - start};
  if (absl::IsDeadlineExceeded(reply.status())) {
    result.outcome = v1::OUTCOME_TIMED_OUT;
    result.disturbed = was_starved_;
    result.detail =
        watchdog < order.deadline
            ? absl::StrFormat("stopped by the watchdog after %.2f s", order.watchdog_seconds)
            : absl::StrFormat("stopped after %.2f s, to keep the budget", order.deadline - start);
  } else if (absl::IsAborted(reply.status())) {
    result.outcome = v1::OUTCOME_CRASHED;
    result.detail = std::string(reply.status().message());
  } else if (!reply.ok()) {
    return reply.status();
  } else if (reply->code() != 0) {
    absl::Status error = StatusOf(*reply);
    result.outcome = OutcomeOf(error.code());
    result.detail = reply->message();
    // The worker is replaced, since a kernel that went wrong may have written anywhere in its
    // memory, or left the device's stream broken.
    const bool is_sound = result.outcome == v1::OUTCOME_LAUNCH_FAILED || reply->is_sound();
    if (!is_sound || IsDeviceFault(error)) process_.reset();
    if (IsDeviceFault(error)) return error;
  } else {
    result.time_us = reply->time_us();
    result.disturbed = reply->was_busy();
  }
  return result;
}

void WorkerDevice::Release() {
  worker::Request request;
  request.set_release(true);
  if (process_ && !Call(request, Now() + kReleaseSeconds).ok()) process_.reset();
}

absl::Status WorkerDevice::Restart(const v1::Query& key, std::span<const v1::Answer> entries,
                                   double deadline) {
  Stop();
  worker::Bank& bank = *bank_.mutable_bank();
  for (const v1::Answer& answer : entries) {
    if (!answer.ascend().has_bank_entry()) continue;
    bank.set_file(answer.ascend().bank_file());
    bank.add_entries(answer.ascend().bank_entry());
    if (answer.ascend().has_twin_bank_entry()) bank.add_entries(answer.ascend().twin_bank_entry());
  }
  worker::Request request;
  *request.mutable_build() = key;
  return SetUp(request, deadline);
}

absl::StatusOr<std::vector<v1::Finding>> WorkerDevice::Examine(double deadline) {
  worker::Request request;
  request.set_examine(true);
  TT_ASSIGN_OR_RETURN(const worker::Reply reply, Call(request, deadline));
  return std::vector(reply.findings().begin(), reply.findings().end());
}

void WorkerDevice::Stop() {
  process_.reset();
  bank_.Clear();
  has_started_ = false;
}

// An idle worker sends nothing, so a readable socket means that it has died.
bool WorkerDevice::IsRunning() const { return process_ && !Readable(process_->channel.get(), 0); }

bool WorkerDevice::IsStarved() const {
  if (!process_) return false;
  const CoreWaits waits(process_->child.pid());
  const double before = waits.Seconds();
  std::this_thread::sleep_for(std::chrono::duration<double>(kPollSeconds));
  return waits.Seconds() - before > kStarvedShare * kPollSeconds;
}

absl::Status WorkerDevice::Start() {
  process_.reset();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot make a socket for the worker");
  }
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  // Whatever a vendor's library prints goes to the log, not among results.
  TT_ASSIGN_OR_RETURN(ChildProcess child,
                      ChildProcess::Start(command_,
                                          {{.ours = theirs.get(), .theirs = worker::kChannelFd},
                                           {.ours = STDERR_FILENO, .theirs = STDOUT_FILENO}},
                                          environment_));
  if (std::exchange(has_started_, true)) ++restarts_;
  process_ = Process{.channel = std::move(ours), .child = std::move(child)};
  return absl::OkStatus();
}

absl::Status WorkerDevice::SetUp(const worker::Request& request, double deadline) {
  for (int attempts = 1;; ++attempts) {
    absl::Status status = SetUpOnce(request, deadline);
    if (!IsInterrupted(status) || attempts == kMostInterruptions) return status;
  }
}

absl::Status WorkerDevice::SetUpOnce(const worker::Request& request, double deadline) {
  if (!IsRunning()) {
    TT_RETURN_IF_ERROR(Start());
    if (bank_.has_bank()) TT_RETURN_IF_ERROR(Configure(bank_, deadline));
  }
  return Configure(request, deadline);
}

absl::Status WorkerDevice::Configure(const worker::Request& request, double deadline) {
  const absl::StatusOr<worker::Reply> reply = Call(request, deadline);
  if (absl::IsAborted(reply.status())) {
    return absl::UnavailableError(absl::StrCat("during set-up, ", reply.status().message()));
  }
  TT_RETURN_IF_ERROR(reply.status());
  // A compiler runs in a process of its own, so its failure leaves the worker sound, unless the
  // worker says that it broke the device.
  absl::Status status = StatusOf(*reply);
  const bool is_sound = (request.has_compile() || reply->is_sound()) && !reply->device_fault() &&
                        !absl::IsAborted(status);
  if (!status.ok() && !is_sound) process_.reset();
  return status;
}

absl::StatusOr<worker::Reply> WorkerDevice::Call(worker::Request request, double deadline) {
  if (cancelled_()) return absl::CancelledError("the job was cancelled");
  if (!process_) return absl::AbortedError("the worker is not running");
  request.set_version(worker::VERSION_CURRENT);
  // If the request cannot be sent, the worker's silence or its end tells why.
  worker::Send(process_->channel.get(), request, encoding_);
  return AwaitReply(deadline);
}

absl::StatusOr<worker::Reply> WorkerDevice::AwaitReply(double deadline) {
  if (!process_) return absl::AbortedError("the worker is not running");
  const int fd = process_->channel.get();
  while (!Readable(fd, std::min(kPollSeconds, deadline - Now()))) {
    if (process_->child.IsStopped()) {
      process_.reset();
      return Interrupted("was suspended");
    }
    const bool cancelled = cancelled_();
    if (!cancelled && Now() < deadline) continue;
    was_starved_ = !cancelled && IsStarved();
    process_.reset();
    return cancelled ? absl::CancelledError("the job was cancelled")
                     : absl::DeadlineExceededError("the worker was stopped");
  }
  worker::Reply reply;
  if (worker::Receive(fd, reply, encoding_)) {
    if (reply.version() == worker::VERSION_CURRENT) return reply;
    process_.reset();
    return absl::FailedPreconditionError(
        absl::StrFormat("%s speaks version %d of the worker protocol, and this daemon version %d; "
                        "install both from one release",
                        command_.front(), reply.version(), worker::VERSION_CURRENT));
  }
  const std::optional<int> exit = process_->child.Wait(kExitSeconds);
  process_.reset();
  if (exit && CameFromOutside(*exit)) return Interrupted(DescribeExit(*exit));
  return absl::AbortedError(exit ? absl::StrCat("the worker ", DescribeExit(*exit))
                                 : "the worker stopped answering");
}

}  // namespace tiletune
