#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/child_process.h"
#include "base/unique_fd.h"
#include "kernels/backend.h"
#include "protocol.pb.h"
#include "server/tuning/device.h"

namespace tiletune {

// A device behind a worker process, which is started when needed and replaced after any failure.
// Use it from one thread: the worker dies with the thread that started it.
class WorkerDevice final : public BankDevice {
 public:
  // While `cancelled` returns true, calls fail with CANCELLED, and stop the worker if it is busy.
  WorkerDevice(const std::string& program, const v1::Device& device, const BackendOptions& options,
               std::function<bool()> cancelled);

  // Opens the device and compiles what the key needs. It comes before a job and its budget.
  absl::Status Build(const v1::Query& key);

  double Now() const override;
  absl::Status Prepare(const v1::Query& key, uint32_t seed, double deadline) override;
  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) override;
  bool WasBusy() override;
  absl::Status Restart(const v1::Query& key, std::span<const v1::Answer> entries,
                       double deadline) override;

  // Ends the worker, and forgets its bank. That does not count as a replacement.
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

  bool IsRunning() const;
  absl::Status Start();
  absl::Status SetUp(const worker::Request& request, double deadline);
  absl::Status Configure(const worker::Request& request, double deadline);

  // ABORTED if the worker died, DEADLINE_EXCEEDED or CANCELLED if it was killed.
  absl::StatusOr<worker::Reply> Call(const worker::Request& request, double deadline);

  std::vector<std::string> command_;
  std::function<bool()> cancelled_;
  worker::Request bank_;  // If there is one, each new worker is given it first.
  worker::Request preparation_;
  std::optional<Process> process_;
  bool has_started_ = false;
  int restarts_ = 0;
};

}  // namespace tiletune
