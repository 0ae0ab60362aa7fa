#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune {

// Environment variables that a child gets beside, or in place of, its parent's.
using Environment = std::map<std::string, std::string>;

// A child program, in a process group of its own so that Ctrl-C reaches only the parent. The
// destructor kills the child with all that is in its group, and reaps the child. The group also
// ends with a child that Wait has seen to end.
class ChildProcess {
 public:
  // Gives the child the parent's descriptor `ours` under the number `theirs`.
  struct Redirect {
    int ours;
    int theirs;
  };

  static absl::StatusOr<ChildProcess> Start(const std::vector<std::string>& arguments,
                                            const std::vector<Redirect>& redirects = {},
                                            const Environment& environment = {});

  // Starts a child in the caller's own process group, so that it ends when that group is killed.
  static absl::StatusOr<ChildProcess> StartInOurGroup(const std::vector<std::string>& arguments,
                                                      const std::vector<Redirect>& redirects,
                                                      const Environment& environment);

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
// output that is not gathered goes to the caller's standard error. The program is in the caller's
// process group, so a worker that is killed leaves no compiler running.
absl::StatusOr<Captured> RunAndCapture(const std::vector<std::string>& arguments,
                                       const std::vector<int>& fds, double seconds,
                                       const Environment& environment = {});

// Puts a waitpid status into words, such as "was killed by signal 11 (Segmentation fault)" or
// "exited with status 1".
std::string DescribeExit(int wait_status);

}  // namespace tiletune
