// The threads that the CPU kernels run on. Link tiletune::cpu_kernels.
//
// A pool starts its threads when it is made and joins them when it is destroyed, which must not
// happen during a Run. Any number of kernels and callers may share one pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tiletune::cpu {

// Threads that outlive a launch. After a launch they spin for 200 us, so that the next one starts
// in well under a microsecond, and then sleep.
class ThreadPool {
 public:
  // The pool's `size` includes the thread that calls Run, which works too. If the system refuses
  // a thread, the pool is smaller, as size() tells. In a forked child only the caller works.
  explicit ThreadPool(int size);

  // Calls task(0) to task(count - 1), on any threads and in any order, and returns when all have.
  using Lender = absl::FunctionRef<void(int count, absl::FunctionRef<void(int)> task)>;
  // A pool that starts no thread and allocates nothing, and runs its tasks through `lender`, which
  // must outlive it. Its size is 1.
  explicit ThreadPool(const Lender& lender) : lender_(&lender) {}
  explicit ThreadPool(Lender&&) = delete;

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(helpers_.size()) + 1; }

  // Calls task(0) to task(count - 1), task i on thread i % size(), and returns when all have.
  // Concurrent callers take turns. A task must not call Run.
  void Run(int count, absl::FunctionRef<void(int)> task);

 private:
  // Each helper has cache lines of its own, so that waking one does not disturb the others.
  struct alignas(128) Helper {
    std::atomic<uint32_t> launches{0};
    std::thread thread;
  };

  void Serve(Helper& helper, int index);
  void RunShare(int index) const;

  const Lender* lender_ = nullptr;
  int forks_at_start_ = 0;
  std::vector<std::unique_ptr<Helper>> helpers_;
  std::mutex turn_;
  // The task that the helpers run. A null task tells a woken helper to exit.
  const absl::FunctionRef<void(int)>* task_ = nullptr;
  int count_ = 0;
  std::atomic<uint32_t> running_{0};
};

}  // namespace tiletune::cpu
