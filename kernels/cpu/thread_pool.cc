#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <tuple>

#include "base/clock.h"
#include "hwy/cache_control.h"
#include "tiletune/cpu_thread_pool.h"

namespace tiletune::cpu {
namespace {

// How many forks lie between the program's start and this process.
int ForksSoFar() {
  static std::atomic<int> forks = 0;
  [[maybe_unused]] static const int handler = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

void AwaitChange(const std::atomic<uint32_t>& value, uint32_t old) {
  // A longer spin lets more launches start without waking a sleeping thread, but burns idle cores.
  constexpr double kSpinSeconds = 200e-6;
  // Yielding is a system call, so it is rare enough to leave most of the spin for polling.
  constexpr int kPausesPerYield = 128;
  const double sleep_at = MonotonicSeconds() + kSpinSeconds;
  while (MonotonicSeconds() < sleep_at) {
    for (int i = 0; i < kPausesPerYield; ++i) {
      if (value.load(std::memory_order_acquire) != old) return;
      hwy::Pause();
    }
    // Yield, because the thread that will change the value may be queued on the spinning core.
    std::this_thread::yield();
  }
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int size) : forks_at_start_(ForksSoFar()) {
  for (int index = 1; index < size; ++index) {
    Helper& helper = *helpers_.emplace_back(std::make_unique<Helper>());
    try {
      helper.thread = std::thread([this, &helper, index] { Serve(helper, index); });
    } catch (const std::system_error&) {
      helpers_.pop_back();
      break;
    }
  }
}

ThreadPool::~ThreadPool() {
  task_ = nullptr;
  for (auto& helper : helpers_) {
    // A forked child has none of the threads, and can neither join nor destroy their handles.
    if (ForksSoFar() != forks_at_start_) {
      std::ignore = helper.release();
      continue;
    }
    ++helper->launches;
    helper->launches.notify_one();
    helper->thread.join();
  }
}

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> task) {
  if (lender_ != nullptr && count > 1) return (*lender_)(count, task);
  const int woken = std::min(count, size()) - 1;
  if (woken <= 0 || ForksSoFar() != forks_at_start_) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  const std::scoped_lock lock(turn_);
  task_ = &task;
  count_ = count;
  running_ = woken;
  for (int i = 0; i < woken; ++i) {
    ++helpers_[i]->launches;
    helpers_[i]->launches.notify_one();
  }
  RunShare(0);
  for (uint32_t left = running_; left != 0; left = running_) AwaitChange(running_, left);
}

void ThreadPool::Serve(Helper& helper, int index) {
  for (uint32_t served = 0;; ++served) {
    AwaitChange(helper.launches, served);
    if (task_ == nullptr) return;
    RunShare(index);
    if (--running_ == 0) running_.notify_one();
  }
}

void ThreadPool::RunShare(int index) const {
  for (int i = index; i < count_; i += size()) (*task_)(i);
}

}  // namespace tiletune::cpu
