#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune {

// A program started by exec, in a process group of its own so that Ctrl-C reaches only its
// parent. It is killed and reaped when this object goes.
class ChildProcess {
 public:
  // Gives the child our descriptor `ours` under the number `theirs`.
  struct Redirect {
    int ours;
    int theirs;
  };

  static absl::StatusOr<ChildProcess> Start(const std::vector<std::string>& arguments,
                                            const std::vector<Redirect>& redirects = {});

  ChildProcess(ChildProcess&& other) noexcept;
  ChildProcess& operator=(ChildProcess&& other) noexcept;
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // Does nothing once the child has been reaped.
  void Signal(int signal) const;

  // The status as waitpid gives it, or nothing if the child still runs after `seconds`.
  std::optional<int> Wait(double seconds);

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<int> wait_status_;
};

struct Captured {
  int wait_status = 0;
  std::string output;
};

// Runs a program to its end, and gathers what it writes to the descriptors `fds`. Anything else on
// its standard output goes to our standard error.
absl::StatusOr<Captured> RunAndCapture(const std::vector<std::string>& arguments,
                                       const std::vector<int>& fds, double seconds);

// "was killed by signal 11 (Segmentation fault)" or "exited with status 1".
std::string DescribeExit(int wait_status);

}  // namespace tiletune
