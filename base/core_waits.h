#pragma once

#include <sys/types.h>

#include <vector>

#include "base/unique_fd.h"

namespace tiletune {

// How long a process's threads have waited for a core while they were ready to run, as Linux counts
// it. On a kernel without that count, no thread ever seems to wait.
class CoreWaits {
 public:
  // Watches the threads that process `pid` has at the time of construction.
  explicit CoreWaits(pid_t pid);

  // The threads' waits since they started, added up. Reading takes a few microseconds a thread.
  double Seconds() const;

 private:
  std::vector<UniqueFd> files_;
};

}  // namespace tiletune
