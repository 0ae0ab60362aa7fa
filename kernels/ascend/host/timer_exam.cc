#include "kernels/ascend/host/timer_exam.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/str_format.h"
#include "api/finding.h"
#include "base/status_macros.h"

namespace tiletune::ascend {
namespace {

constexpr const char* kAdvice = "report this message";
// Enough timings that two are likely to differ by a single step of the timer.
constexpr int kTimings = 64;

absl::StatusOr<std::vector<double>> SortedTimes(absl::FunctionRef<absl::StatusOr<double>()> time) {
  std::vector<double> times(kTimings);
  for (double& time_us : times) {
    TT_ASSIGN_OR_RETURN(time_us, time());
  }
  std::ranges::sort(times);
  return times;
}

absl::StatusOr<std::string> DescribeTimer(const Npu& npu, Npu::Enqueue enqueue) {
  const auto nothing = [] { return absl::OkStatus(); };
  TT_ASSIGN_OR_RETURN(const auto empty,
                      SortedTimes([&] { return npu.TimeWarm(nothing, 1, false); }));
  TT_ASSIGN_OR_RETURN(const auto times,
                      SortedTimes([&] { return npu.TimeWarm(enqueue, 1, true); }));
  double step = 0;
  for (int i = 1; i < kTimings; ++i) {
    const double gap = times[i] - times[i - 1];
    if (gap > 0 && (step == 0 || gap < step)) step = gap;
  }
  return absl::StrFormat(
      "an empty span reads %.2f us; %d launches took %.2f to %.2f us, and the least gap between "
      "their times is %.3f us",
      empty[kTimings / 2], kTimings, times.front(), times.back(), step);
}

absl::StatusOr<std::string> DescribeFlush(Npu& npu, Npu::Flush flush, Npu::Enqueue enqueue,
                                          const DeviceBuffer& activations) {
  TT_RETURN_IF_ERROR(npu.UseFlush(flush));
  int late = 0;
  TT_ASSIGN_OR_RETURN(const auto cold, SortedTimes([&] {
                        bool was_late = false;
                        absl::StatusOr<double> time_us =
                            npu.TimeCold(enqueue, 1, activations, &was_late);
                        late += was_late ? 1 : 0;
                        return time_us;
                      }));
  TT_ASSIGN_OR_RETURN(const auto warm, SortedTimes([&] { return npu.TimeWarm(enqueue, 1, true); }));
  return absl::StrFormat("%.2f us cold and %.2f us warm; the host was late in %d of %d timings",
                         cold[kTimings / 2], warm[kTimings / 2], late, kTimings);
}

// The figure's decay after a burst of work shows over what time the driver averages it.
absl::StatusOr<std::string> DescribeUtilisation(const Acl& acl, int32_t index) {
  if (acl.aclrtGetDeviceUtilizationRate == nullptr) return "this toolkit does not give it";
  constexpr auto kPause = std::chrono::milliseconds(250);
  std::string text = "cube and vector percentages after the timings, 0.25 s apart:";
  for (int reading = 0; reading < 6; ++reading) {
    if (reading > 0) std::this_thread::sleep_for(kPause);
    Acl::Utilisation percent;
    TT_RETURN_IF_ERROR(acl.Check(acl.aclrtGetDeviceUtilizationRate(index, &percent),
                                 "aclrtGetDeviceUtilizationRate"));
    absl::StrAppendFormat(&text, " %d/%d", percent.cube, percent.vector);
  }
  return text;
}

}  // namespace

std::vector<v1::Finding> ExamineTiming(Npu& npu, int32_t index, Npu::Enqueue enqueue,
                                       const DeviceBuffer& activations) {
  return {MakeFinding("timer", DescribeTimer(npu, enqueue), kAdvice),
          MakeFinding("flush by copy",
                      DescribeFlush(npu, Npu::Flush::kByCopy, enqueue, activations), kAdvice),
          MakeFinding("flush by kernel",
                      DescribeFlush(npu, Npu::Flush::kByKernel, enqueue, activations), kAdvice),
          MakeFinding("utilisation", DescribeUtilisation(npu.acl(), index), kAdvice)};
}

}  // namespace tiletune::ascend
