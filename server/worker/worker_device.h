#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/child_process.h"
#include "base/unique_fd.h"
#include "kernels/backend.h"
#include "protocol.pb.h"
#include "server/tuning/device.h"
#include "server/tuning/pace.h"
#include "server/worker/channel.h"

namespace tiletune {

// A device behind a worker process, which is started when needed and replaced after any failure. If
// something else kills or suspends the worker, the request is made again of a new one.
// Use it from one thread, because a worker dies with the thread that started it.
class WorkerDevice final : public RestartableDevice {
 public:
  // While `cancelled` returns true, calls fail with CANCELLED, and stop the worker if it is busy.
  WorkerDevice(const std::string& program, const v1::Device& device, const BackendOptions& options,
               std::function<bool()> cancelled, Environment environment = {});

  // A device behind the Python worker that `command` starts.
  WorkerDevice(std::vector<std::string> command, std::function<bool()> cancelled);

  // Opens the device, and loads what the key's kernel needs.
  absl::Status Open(const v1::Query& key);

  // Has a Python worker compile the variant of one tiling.
  absl::Status Compile(const v1::Query& key, const v1::Tiling& tiling, double deadline);

  // Tells a Python worker, with every Prepare from now on, its limit on memory and the tiling that
  // is the key's reference. That is voted on here, in launches of at most `launch_seconds` each.
  absl::Status ChooseReference(const v1::Query& key, double launch_seconds,
                               int64_t max_trial_bytes);

  // Opens the device and compiles the space's variants, before a job's budget starts. Until the
  // next call, a launch of a variant that did not compile fails with the compiler's message.
  absl::Status Build(const v1::Query& key, const Space& space);

  // How a job shares out its time on a worker that stays alive.
  static Pace JobPace() { return {}; }

  double Now() const override;
  absl::Status Prepare(const v1::Query& key, uint32_t seed, double deadline) override;
  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) override;
  absl::Status Restart(const v1::Query& key, std::span<const v1::Answer> entries,
                       double deadline) override;

  // Repeats the latest Prepare, in a new worker if none is running.
  absl::Status PrepareAgain(double deadline) { return SetUp(preparation_, deadline); }

  bool IsRunning() const;
  // The worker's process id, or 0 if there is no worker.
  pid_t pid() const { return process_ ? process_->child.pid() : 0; }

  // What Runner::Examine finds, on the prepared problem.
  absl::StatusOr<std::vector<v1::Finding>> Examine(double deadline);

  // Ends the worker, and forgets its bank. The next worker does not count as a replacement.
  void Stop();

  // How many workers have been replaced since the last call.
  int TakeRestarts() { return std::exchange(restarts_, 0); }

  // Frees the memory of the prepared problem.
  void Release();

 private:
  struct Process {
    UniqueFd channel;
    ChildProcess child;
  };

  absl::Status Start();
  // Sends a request that is no launch, to a worker that is started if none runs.
  absl::Status SetUp(const worker::Request& request, double deadline);
  absl::Status SetUpOnce(const worker::Request& request, double deadline);
  absl::StatusOr<LaunchResult> LaunchOnce(const LaunchOrder& order);
  absl::Status Configure(const worker::Request& request, double deadline);
  // Whether the worker, which is late, spends its time waiting for a core and not running.
  bool IsStarved() const;
  // Sends one request to the worker and returns its reply. The error is ABORTED if the worker died,
  // and DEADLINE_EXCEEDED or CANCELLED if it had to be killed.
  absl::StatusOr<worker::Reply> Call(worker::Request request, double deadline);
  // The second half of Call.
  absl::StatusOr<worker::Reply> AwaitReply(double deadline);

  std::vector<std::string> command_;
  worker::Encoding encoding_ = worker::Encoding::kBinary;
  Environment environment_;
  std::function<bool()> cancelled_;
  worker::Request bank_;  // The first request of each new worker, if it holds a bank.
  // The request that prepared the problem, which is repeated for a worker that replaces another.
  worker::Request preparation_;
  // The compile error of each kernel variant that failed to compile, by the variant's name.
  std::map<std::string, absl::Status> compile_errors_;
  std::optional<Process> process_;
  bool has_started_ = false;
  int restarts_ = 0;
  bool was_launching_ = false;  // Whether the latest attempt at a launch got past the set-up.
  bool was_starved_ = false;    // Whether the worker that last missed a deadline was starved.
};

}  // namespace tiletune
