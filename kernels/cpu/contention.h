#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/core_waits.h"

namespace tiletune::cpu {

// What the system has counted up to one moment, in seconds, over the CPUs that this process may
// use.
struct HostTimes {
  // `root` is the folder that holds proc/ and sys/. This process and `partner` are the worker and
  // the daemon.
  static HostTimes Read(const std::filesystem::path& root,
                        const std::vector<std::filesystem::path>& cgroups,
                        pid_t partner = getppid());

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

// Watches for other processes, steal and throttling. Linux counts those too coarsely for a single
// sample, so they are judged over the latest tenth of a second or more.
class CrowdWatch {
 public:
  // This process and `partner` are the worker and the daemon.
  CrowdWatch(int cores, pid_t partner);

  // Forgets what happened before, as at the start of a job.
  void Reset();
  bool IsCrowded();

 private:
  int cores_;
  pid_t partner_;
  std::vector<std::filesystem::path> cgroups_;
  HostTimes window_start_;
  bool crowded_ = false;
};

// Tells a worker whether other work disturbed a sample: the host was crowded, or the sample's own
// threads waited for a core.
class ContentionWatch {
 public:
  // The threads that run the kernels must exist already.
  explicit ContentionWatch(int cores);

  // Forgets what happened before, as at the start of a job.
  void Reset() { crowd_.Reset(); }

  void BeginSample();
  // Whether the sample that BeginSample began, and that took `seconds`, was disturbed.
  bool EndSample(double seconds);

 private:
  int cores_;
  CoreWaits waits_;
  CrowdWatch crowd_;
  double waited_before_ = 0;
};

}  // namespace tiletune::cpu
