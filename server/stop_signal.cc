#include "server/stop_signal.h"

#include <pthread.h>
#include <unistd.h>

namespace tiletune {
namespace {

// Leaves the system a little of the promised 2 s to take the process down.
constexpr double kLongestStopSeconds = 1.7;

// Blocks the signals that stop the daemon. Every later thread inherits the mask, so only sigwait
// sees them.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    // Under nohup SIGHUP is meant to be ignored, and sigwait would receive it if it were blocked.
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

}  // namespace

StopSignal::StopSignal() : signals_(BlockStopSignals()), thread_([this] { Watch(); }) {}

StopSignal::~StopSignal() {
  {
    const MutexLock lock(mutex_);
    finished_ = true;
    changed_.NotifyAll();
    if (!signalled_) pthread_kill(thread_.native_handle(), SIGINT);
  }
  thread_.join();
}

bool StopSignal::Await(double seconds) {
  const MutexLock lock(mutex_);
  changed_.WaitFor(mutex_, seconds, [&] {
    mutex_.AssertHeld();
    return signalled_;
  });
  return signalled_;
}

void StopSignal::Watch() {
  int signal = 0;
  sigwait(&signals_, &signal);
  const MutexLock lock(mutex_);
  signalled_ = true;
  changed_.NotifyAll();
  changed_.WaitFor(mutex_, kLongestStopSeconds, [&] {
    mutex_.AssertHeld();
    return finished_;
  });
  if (!finished_) _exit(0);
}

}  // namespace tiletune
