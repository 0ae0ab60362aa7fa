#include "server/worker/compile_pool.h"

#include "server/worker/worker_device.h"

namespace tiletune {
namespace {

// How often a wait looks for a reason to give up.
constexpr double kGiveUpPollSeconds = 0.05;
// A process holds a whole framework in memory, so it ends after this long without work. That is
// long enough to last from one job of a sweep to the next.
constexpr double kIdleSeconds = 60;

}  // namespace

CompilePool::CompilePool(std::vector<std::string> command, int size, double limit_seconds)
    : command_(std::move(command)), size_(size), limit_seconds_(limit_seconds) {}

CompilePool::~CompilePool() {
  const MutexLock lock(mutex_);
  is_closed_ = true;
  changed_.NotifyAll();
}

void CompilePool::Add(const v1::Query& key, const v1::Tiling& tiling, const std::string& variant) {
  const MutexLock lock(mutex_);
  if (size_ == 0 || !states_.emplace(variant, State::kQueued).second) return;
  queue_.push_back({.key = key, .tiling = tiling, .variant = variant});
  if (std::ssize(threads_) < size_) threads_.emplace_back([this] { Serve(); });
  changed_.NotifyAll();
}

bool CompilePool::Settle(const std::string& variant, const std::function<bool()>& gives_up) {
  bool is_too_slow = false;
  WaitUntil(
      [&] {
        mutex_.AssertHeld();
        std::erase_if(queue_, [&](const Task& task) { return task.variant == variant; });
        const State state = states_.emplace(variant, State::kDone).first->second;
        is_too_slow = state == State::kTooSlow;
        return state != State::kCompiling;
      },
      gives_up);
  return !is_too_slow;
}

void CompilePool::Drain(const std::function<bool()>& gives_up) {
  WaitUntil(
      [&] {
        mutex_.AssertHeld();
        return queue_.empty() && compiling_ == 0;
      },
      gives_up);
}

void CompilePool::Clear() {
  const MutexLock lock(mutex_);
  queue_.clear();
  is_clearing_ = true;
  while (compiling_ > 0) changed_.Wait(mutex_);
  is_clearing_ = false;
  states_.clear();
}

void CompilePool::WaitUntil(const std::function<bool()>& done,
                            const std::function<bool()>& gives_up) {
  do {
    const MutexLock lock(mutex_);
    changed_.WaitFor(mutex_, kGiveUpPollSeconds, done);
    if (done()) return;
  } while (!gives_up());
}

void CompilePool::Serve() {
  WorkerDevice compiler(command_, [this] {
    const MutexLock lock(mutex_);
    return is_clearing_ || is_closed_;
  });
  while (true) {
    std::optional<Task> task;
    {
      const MutexLock lock(mutex_);
      changed_.WaitFor(mutex_, kIdleSeconds, [&] {
        mutex_.AssertHeld();
        return is_closed_ || !queue_.empty();
      });
      if (is_closed_) return;
      if (!queue_.empty()) {
        task = std::move(queue_.front());
        queue_.pop_front();
        states_[task->variant] = State::kCompiling;
        ++compiling_;
      }
    }
    if (!task) {
      compiler.Stop();
      continue;
    }
    const bool is_too_slow = compiler.Open(task->key).ok() &&
                             absl::IsDeadlineExceeded(compiler.Compile(
                                 task->key, task->tiling, compiler.Now() + limit_seconds_));
    const MutexLock lock(mutex_);
    states_[task->variant] = is_too_slow ? State::kTooSlow : State::kDone;
    --compiling_;
    changed_.NotifyAll();
  }
}

}  // namespace tiletune
