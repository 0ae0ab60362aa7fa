// A device with a simulated clock, and the space to go with it. Tiling i has tile_a = i.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "kernels/space.h"
#include "server/tuning/device.h"

namespace tiletune::test {

inline v1::Tiling NumberedTiling(int number) {
  v1::Tiling tiling;
  tiling.mutable_softmax()->set_tile_a(number);
  return tiling;
}

inline int NumberOf(const v1::Tiling& tiling) { return tiling.softmax().tile_a(); }

// Tiling 0 is the default, and the prior prefers low numbers.
class FakeSpace final : public Space {
 public:
  FakeSpace(int size, double scale_us) : size_(size), scale_us_(scale_us) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return scale_us_ * (1 + 0.01 * NumberOf(tiling));
  }
  std::vector<double> Features(const v1::Tiling& tiling) const override {
    return {1.0 * NumberOf(tiling)};
  }
  int64_t WorkspaceBytes(const v1::Tiling& tiling) const override { return NumberOf(tiling); }

 private:
  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    for (int i = 0; i < size_; ++i) visit(NumberedTiling(i));
  }
  void ProposeAdapted(const v1::Problem& /*from*/, const v1::Tiling& tiling,
                      Visitor visit) const override {
    visit(tiling);
  }
  void Check(const v1::Tiling& /*tiling*/, Violations& /*violations*/) const override {}

  int size_;
  double scale_us_;
};

struct FakeDevice final : Device {
  struct Fault {
    v1::Outcome outcome;
    int after_checks = 0;  // The tiling passes this many checks before the fault shows.
  };

  double Now() const override { return now; }

  absl::Status Prepare(const v1::Query& /*key*/, uint32_t /*seed*/, double deadline) override {
    now = std::min(now + setup_seconds, deadline);
    return now < deadline ? absl::OkStatus() : absl::DeadlineExceededError("stopped");
  }

  absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) override {
    if (now >= cancel_at) return absl::CancelledError("cancelled");
    const int number = NumberOf(order.tiling);
    LaunchResult result = {.time_us = times_us.at(number) *
                                      std::exp(noise * std::normal_distribution()(random))};
    if (std::bernoulli_distribution(outliers)(random)) {
      result.time_us *= std::uniform_real_distribution(1.5, 3.0)(random);
    }
    result.time_us *= 1 + drift * std::sin(drift_phase + launches / 40.0);
    if (is_busy(now)) {
      result.time_us *= busy_slowdowns.contains(number) ? busy_slowdowns[number] : 3;
      result.disturbed = shows_signs;
    }
    if (const auto fault = faults.find(number);
        fault != faults.end() && order.check && fault->second.after_checks-- <= 0) {
      result.outcome = fault->second.outcome;
    }
    const double seconds = 1e-4 + result.time_us * 1e-6 * (order.warmups + order.launches);
    const double limit = std::min(order.watchdog_seconds, order.deadline - now);
    if (seconds > limit) result.outcome = v1::OUTCOME_TIMED_OUT;
    result.wall_seconds = result.outcome == v1::OUTCOME_TIMED_OUT ? limit : seconds;
    now += result.wall_seconds;
    launches += order.warmups + order.launches;
    return result;
  }

  std::vector<double> times_us;
  std::map<int, Fault> faults;
  double noise = 0;
  double outliers = 0;  // The share of launches that are 1.5 to 3 times as slow.
  double drift = 0;
  double drift_phase = 0;
  std::function<bool(double now)> is_busy = [](double /*now*/) { return false; };
  std::map<int, double> busy_slowdowns;  // By tiling; other work slows any other tiling threefold.
  bool shows_signs = true;  // Whether a launch on a busy device is known to be disturbed.
  double setup_seconds = 0.01;
  double cancel_at = 1e9;
  double now = 0;
  int launches = 0;
  std::mt19937 random{1};
};

}  // namespace tiletune::test
