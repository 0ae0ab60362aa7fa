#pragma once

#include <csignal>
#include <thread>

#include "base/mutex.h"

namespace tiletune {

// Waits for SIGTERM, SIGINT or SIGHUP. If this object still exists 1.7 s after one, it ends the
// process at once, whatever is running: a service manager can thus count on a stop within 2 s.
// Nothing is lost by that, since every acknowledged write is on disk, and the workers die with the
// daemon.
class StopSignal {
 public:
  // A StopSignal must be constructed before any other thread starts.
  StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;
  ~StopSignal();

  // Returns whether SIGTERM, SIGINT or SIGHUP has arrived within this time.
  bool Await(double seconds);

 private:
  void Watch();

  sigset_t signals_;
  Mutex mutex_;
  ConditionVariable changed_;
  bool signalled_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tiletune
