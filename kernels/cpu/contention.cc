#include "kernels/cpu/contention.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "kernels/cpu/target.h"

namespace tiletune::cpu {
namespace {

// /proc/stat counts in hundredths of a second, so a shorter window would be mostly rounding.
constexpr double kWindowSeconds = 0.1;
// Other processes may use this many cores, or on a large host this share of its CPUs, unnoticed.
// That is above the rounding of a window and a host's usual daemons, and well below one busy
// process.
constexpr double kMostOtherCores = 0.5;
constexpr double kMostOtherShare = 0.1;
// Steal above this share of the busy time slows a sample by more than the statistics can trim away.
constexpr double kMostStolenShare = 0.2;
// A job that uses this share of its cores may have caused a throttling itself. Such a throttling
// costs only the sample that it stopped, whose threads are seen to wait.
constexpr double kOwnQuotaShare = 0.8;
// A sample counts if its threads waited for a core for no more than this share of it, beyond the
// time that an idle core takes to wake up.
constexpr double kMostWaitingShare = 0.05;
constexpr double kWakeUpSeconds = 20e-6;

double CpuSeconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

HostTimes HostTimes::Read(const std::filesystem::path& root,
                          const std::vector<std::filesystem::path>& cgroups, pid_t partner) {
  HostTimes times = {.wall = MonotonicSeconds(),
                     .ours = CpuSeconds(getpid()) + CpuSeconds(partner)};
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  const auto tick = 1 / static_cast<double>(sysconf(_SC_CLK_TCK));
  std::ifstream stat(root / "proc/stat");
  for (std::string line; std::getline(stat, line) && line.starts_with("cpu");) {
    std::istringstream fields(line);
    std::string name;
    size_t cpu = 0;
    if (!(fields >> name) || !absl::SimpleAtoi(name.substr(3), &cpu) ||
        CPU_ISSET(cpu, &allowed) == 0)
      continue;
    // The ticks of user, nice, system, idle, iowait, irq, softirq and steal.
    std::array<double, 8> ticks{};
    for (double& count : ticks) {
      fields >> count;
      times.counted += count * tick;
    }
    ++times.cpus;
    times.idle += (ticks[3] + ticks[4]) * tick;
    times.stolen += ticks[7] * tick;
  }
  for (const std::filesystem::path& group : cgroups) {
    std::ifstream counters(group / "cpu.stat");
    int64_t count = 0;
    for (std::string name; counters >> name >> count;)
      times.throttlings += name == "nr_throttled" ? count : 0;
  }
  return times;
}

bool WasCrowded(const HostTimes& before, const HostTimes& after, int cores) {
  const double wall = after.wall - before.wall;
  const double ours = (after.ours - before.ours) / wall;
  if (after.throttlings > before.throttlings && ours < kOwnQuotaShare * cores) return true;
  if (after.counted <= before.counted) return false;
  const double stolen = (after.stolen - before.stolen) / wall;
  const double busy = after.cpus - (after.idle - before.idle) / wall - stolen;
  const double others = busy - ours;
  // Under a quota the process may use more CPUs than it has cores, and others are welcome to the
  // rest.
  const int spare = std::max(after.cpus - cores, 0);
  return others - spare > std::max(kMostOtherCores, kMostOtherShare * after.cpus) ||
         stolen > kMostStolenShare * std::max(busy, 1.0);
}

CrowdWatch::CrowdWatch(int cores, pid_t partner)
    : cores_(cores), partner_(partner), cgroups_(CpuCgroups("/")) {
  Reset();
}

void CrowdWatch::Reset() {
  window_start_ = HostTimes::Read("/", cgroups_, partner_);
  crowded_ = false;
}

bool CrowdWatch::IsCrowded() {
  if (MonotonicSeconds() - window_start_.wall >= kWindowSeconds) {
    const HostTimes now = HostTimes::Read("/", cgroups_, partner_);
    crowded_ = WasCrowded(window_start_, now, cores_);
    window_start_ = now;
  }
  return crowded_;
}

ContentionWatch::ContentionWatch(int cores)
    : cores_(cores), waits_(getpid()), crowd_(cores, getppid()) {}

void ContentionWatch::BeginSample() { waited_before_ = waits_.Seconds(); }

bool ContentionWatch::EndSample(double seconds) {
  const double waited = waits_.Seconds() - waited_before_;
  return crowd_.IsCrowded() || waited > kMostWaitingShare * seconds + kWakeUpSeconds * cores_;
}

}  // namespace tiletune::cpu
