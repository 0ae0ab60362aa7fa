#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "base/child_process.h"
#include "base/unique_fd.h"

namespace tiletune::run {

// Runs commands as if each stood in this process's place: it has the streams, the terminal and the
// process group, and gets each signal once. The process must have no other thread.
class Supervisor {
 public:
  Supervisor();
  ~Supervisor();

  struct Command {
    std::vector<std::string> words;
    Environment environment;
    // A helper reads no input, and its output goes to standard error.
    bool is_helper = false;
  };

  // Returns the command's wait status. That of one that cannot be started is as in a shell.
  int Run(const Command& command);

  // How many signals have asked this process to end so far, and the latest of them.
  int stops() const { return stops_; }
  int last_stop() const { return last_stop_; }

  // Ends this process by the signal that a wait status names, or else returns its exit code.
  static int EndLike(int wait_status);

 private:
  void Become(const Command& command, pid_t parent) const;
  void PassOn(int signal, const Command& command, pid_t child);
  bool WasSentToGroup(int signal) const;

  sigset_t watched_{}, inherited_{};
  // A child that only waits. A signal that reaches it too was sent to the whole group, as a
  // terminal's are, and so has reached the command already.
  pid_t witness_ = -1;
  UniqueFd witness_channel_;
  int stops_ = 0;
  int last_stop_ = 0;
  double last_stop_seconds_ = 0;
};

}  // namespace tiletune::run
