#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune {

// A child program, in a process group of its own so that Ctrl-C reaches only the parent. The
// destructor kills and reaps the child.
class ChildProcess {
 public:
  // Gives the child the parent's descriptor `ours` under the number `theirs`.
  struct Redirect {
    int ours;
    int theirs;
  };

  static absl::StatusOr<ChildProcess> Start(const std::vector<std::string>& arguments,
                                            const std::vector<Redirect>& redirects = {});

  ChildProcess(ChildProcess&& other) noexcept;
  ChildProcess& operator=(ChildProcess&& other) noexcept;
  ~ChildProcess();

  // The wait status of a child that has ended in an unknown way. It is neither an exit nor a
  // signal.
  static constexpr int kUnknownExit = -1;

  pid_t pid() const { return pid_; }

  // Whether a signal such as SIGSTOP has suspended the child.
  bool IsStopped() const;

  // Sends no signal once the child has been reaped, because its pid may have been reused.
  void Signal(int signal) const;

  // Returns the child's status as waitpid gives it, or nothing if the child still runs after
  // `seconds`.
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

// Runs a program to its end, and gathers what the program writes to the descriptors `fds`. Standard
// output that is not gathered goes to the caller's standard error.
absl::StatusOr<Captured> RunAndCapture(const std::vector<std::string>& arguments,
                                       const std::vector<int>& fds, double seconds);

// Puts a waitpid status into words, such as "was killed by signal 11 (Segmentation fault)" or
// "exited with status 1".
std::string DescribeExit(int wait_status);

}  // namespace tiletune
