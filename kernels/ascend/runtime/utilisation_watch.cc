#include "kernels/ascend/runtime/utilisation_watch.h"

#include <algorithm>
#include <ranges>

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

}  // namespace

bool UtilisationWatch::EndSample(const Acl& acl, int32_t device, double seconds) {
  const double now = MonotonicSeconds();
  spans_.emplace_back(now, seconds);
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
