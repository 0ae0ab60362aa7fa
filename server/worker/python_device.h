#pragma once

#include <optional>
#include <set>
#include <string>

#include "kernels/cpu/contention.h"
#include "kernels/user/library.h"
#include "server/tuning/pace.h"
#include "server/worker/compile_pool.h"
#include "server/worker/python_options.h"
#include "server/worker/worker_device.h"

namespace tiletune {

// A device that runs users' Python kernels. Each variant is compiled when a launch first needs it,
// and together with those that are likely to follow. Use it from one thread.
class PythonDevice final : public Device {
 public:
  PythonDevice(const user::Library& library, const v1::Device& description,
               const PythonOptions& options, std::function<bool()> cancelled);

  // Starts the worker, settles the reference and compiles the default, before a job's budget
  // starts. `space` must last until Release.
  absl::Status Build(const v1::Query& key, const Space& space);

  // How the job that Build began shares out its time.
  Pace JobPace() const;

  double Now() const override { return worker_.Now(); }
  absl::Status Prepare(const v1::Query& key, uint32_t seed, double deadline) override;
  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& asked) override;

  // Ends a job: stops its compiles, and frees its problem's memory.
  void Release();

  int TakeRestarts() { return worker_.TakeRestarts(); }

 private:
  // Returns the failure of a tiling that did not compile.
  absl::StatusOr<std::optional<LaunchResult>> Compile(const LaunchOrder& order);
  absl::StatusOr<LaunchResult> LaunchWatched(const LaunchOrder& order);

  PythonOptions options_;
  std::function<bool()> cancelled_;
  // Whether the kernels run on the host's own cores, which a compile would take from them.
  bool runs_on_host_;
  int cores_;
  WorkerDevice worker_;
  CompilePool pool_;

  v1::Query key_;
  const Space* space_ = nullptr;
  bool compiles_ = false;
  double slowest_first_launch_ = 0;
  std::map<std::string, LaunchResult> compile_failures_;  // By variant.
  // The variants that the running worker has compiled, and the tilings that it has launched.
  std::set<std::string> compiled_, launched_;
  std::optional<cpu::CrowdWatch> crowd_watch_;
};

}  // namespace tiletune
