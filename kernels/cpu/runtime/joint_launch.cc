#include "kernels/cpu/runtime/joint_launch.h"

#include <algorithm>
#include <optional>

namespace tiletune::cpu {
namespace {

// The tasks that a kernel has asked its pool for, and that have yet to run.
struct HeldFork {
  int count;
  absl::FunctionRef<void(int)> task;
  const HeldFork* earlier;
};

void RunHeld(const HeldFork* last, ThreadPool& pool) {
  int cores = 0;
  for (const HeldFork* fork = last; fork != nullptr; fork = fork->earlier)
    cores = std::max(cores, fork->count);
  pool.Run(cores, [last](int core) {
    for (const HeldFork* fork = last; fork != nullptr; fork = fork->earlier) {
      if (core < fork->count) fork->task(core);
    }
  });
}

// A kernel's tasks point into its own stack frame. So the next kernel is started from within the
// first fork of this one, and the held tasks run once no kernel is left to start.
// NOLINTNEXTLINE(misc-no-recursion): it goes as deep as there are launches.
absl::Status StartEach(std::span<const Launch> launches, const HeldFork* held, ThreadPool& pool) {
  if (launches.empty()) {
    RunHeld(held, pool);
    return absl::OkStatus();
  }
  std::optional<absl::Status> others;
  const auto hold = [&](int count, absl::FunctionRef<void(int)> task) {
    // A later fork, such as split-K's reduction, needs the results of the first.
    if (others) return pool.Run(count, task);
    const HeldFork fork = {.count = count, .task = task, .earlier = held};
    others = StartEach(launches.subspan(1), &fork, pool);
  };
  const ThreadPool::Lender lender = hold;
  ThreadPool holding(lender);
  const Launch& launch = launches.front();
  absl::Status status = launch.kernel->Run(launch.operands, launch.workspace, holding);
  status.Update(others ? *others : StartEach(launches.subspan(1), held, pool));
  return status;
}

}  // namespace

absl::Status RunTogether(std::span<const Launch> launches, ThreadPool& pool) {
  return StartEach(launches, nullptr, pool);
}

}  // namespace tiletune::cpu
