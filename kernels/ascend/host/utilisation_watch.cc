#include "kernels/ascend/host/utilisation_watch.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <thread>

#include "base/clock.h"

namespace tiletune::ascend {
namespace {

// The driver is taken to average its figure over some time between these two. The figure is read no
// more often than the shorter one.
constexpr double kShortestLagSeconds = 0.1;
constexpr double kLongestLagSeconds = 2;
// Utilisation this far above our own share is another process's. The margin allows for the lag, and
// for an earlier worker's launches.
constexpr double kUnexplainedShare = 0.3;
// On a busy device each sample is followed by a pause this many times as long. Without pauses our
// repeated launches would soon explain any figure, and the other work would seem to have gone.
constexpr double kPausePerSample = 4;

}  // namespace

bool UtilisationWatch::EndSample(const Acl& acl, int32_t device, double seconds) {
  const double now = MonotonicSeconds();
  spans_.emplace_back(now, seconds);
  if (busy_) {
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(kPausePerSample * seconds, kShortestLagSeconds)));
  }
  while (spans_.front().first < now - kLongestLagSeconds) spans_.pop_front();
  if (acl.aclrtGetDeviceUtilizationRate == nullptr || now - read_at_ < kShortestLagSeconds)
    return busy_;
  read_at_ = now;

  double own_share = 0;
  double own_seconds = 0;
  for (const auto& [end, length] : std::views::reverse(spans_)) {
    own_seconds += length;
    own_share =
        std::max(own_share, own_seconds / std::max(now - end + length, kShortestLagSeconds));
  }
  Acl::Utilisation percent;
  busy_ = acl.aclrtGetDeviceUtilizationRate(device, &percent) == 0 &&
          std::max(percent.cube, percent.vector) / 100.0 > own_share + kUnexplainedShare;
  return busy_;
}

}  // namespace tiletune::ascend
