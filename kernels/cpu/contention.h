#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/core_waits.h"

namespace tiletune::cpu {

// What the system has counted up to one moment, in seconds, over the CPUs that this process may
// use.
struct HostTimes {
  // `root` is the folder that holds proc/ and sys/.
  static HostTimes Read(const std::filesystem::path& root,
                        const std::vector<std::filesystem::path>& cgroups);

  double wall = 0;
  int cpus = 0;
  double counted = 0;  // All that the CPUs did, idling included. It stands still in some sandboxes.
  double idle = 0;
  double stolen = 0;        // The hypervisor ran another machine while a CPU had work.
  double ours = 0;          // The worker and the daemon ran.
  int64_t throttlings = 0;  // How often a cgroup's quota has stopped this process.
};

// Whether, between two moments, other work took some of the `cores` that the kernels count on.
bool WasCrowded(const HostTimes& before, const HostTimes& after, int cores);

// Tells whether other work disturbed a sample, from what Linux counts. A wait for a core is seen
// for the sample itself. Other processes, steal and throttling are counted too coarsely for that,
// and are judged over the latest tenth of a second or more.
class ContentionWatch {
 public:
  // The threads that run the kernels must exist already.
  explicit ContentionWatch(int cores);

  // Forgets what happened before, as at the start of a job.
  void Reset();

  void BeginSample();
  // Whether the sample that BeginSample began, and that took `seconds`, was disturbed.
  bool EndSample(double seconds);

 private:
  int cores_;
  CoreWaits waits_;
  std::vector<std::filesystem::path> cgroups_;
  double waited_before_ = 0;
  HostTimes window_start_;
  bool crowded_ = false;
};

}  // namespace tiletune::cpu
