#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Python processes that compile variants into their kernel's own cache, ahead of the worker that
// will launch them. The worker still compiles each variant itself, which is then quick, and so
// meets any error itself. Use the pool from one thread.
class CompilePool {
 public:
  // `command` starts one of at most `size` processes, and a compile may take `limit_seconds`.
  CompilePool(std::vector<std::string> command, int size, double limit_seconds);
  ~CompilePool();

  // Queues a variant, unless it was queued since the last Clear.
  void Add(const v1::Query& key, const v1::Tiling& tiling, const std::string& variant);

  // Takes a variant out of the queue, or waits for it if it is being compiled. Returns false if its
  // compile ran into the limit. Waiting ends early once `gives_up` returns true.
  bool Settle(const std::string& variant, const std::function<bool()>& gives_up);

  // Waits until nothing is queued or being compiled, or `gives_up` returns true.
  void Drain(const std::function<bool()>& gives_up);

  // Forgets all variants, and stops those that are being compiled.
  void Clear();

 private:
  enum class State { kQueued, kCompiling, kDone, kTooSlow };

  struct Task {
    v1::Query key;
    v1::Tiling tiling;
    std::string variant;
  };

  void Serve();
  void WaitUntil(const std::function<bool()>& done, const std::function<bool()>& gives_up);

  std::vector<std::string> command_;
  int size_;
  double limit_seconds_;

  Mutex mutex_;
  ConditionVariable changed_;
  std::deque<Task> queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, State> states_ ABSL_GUARDED_BY(mutex_);
  int compiling_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_clearing_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace tiletune
