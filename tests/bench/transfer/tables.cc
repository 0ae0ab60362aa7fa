#include "tests/bench/transfer/tables.h"

#include <algorithm>
#include <random>
#include <span>

#include "base/status_macros.h"
#include "ops/key.h"
#include "server/measure/statistics.h"

namespace tiletune::bench {
namespace {

constexpr double kLimitSeconds = 120;

absl::StatusOr<double> Launch(Device& device, LaunchOrder order, const Space& space) {
  order.variant = space.VariantOf(order.tiling);
  order.watchdog_seconds = kLimitSeconds;
  order.deadline = order.latest_deadline = device.Now() + kLimitSeconds;
  TT_ASSIGN_OR_RETURN(const LaunchResult result, device.Launch(order));
  if (result.outcome != v1::OUTCOME_OK) return absl::AbortedError(result.detail);
  return result.time_us;
}

struct Entry {
  v1::Tiling tiling;
  double time_us = 0;
  std::vector<double> samples;
};

// Sets each entry's time to its median over interleaved rounds, and sorts the entries by it.
absl::Status Race(Device& device, const Space& space, int rounds, std::span<Entry> entries) {
  constexpr double kSampleUs = 500;
  for (Entry& entry : entries) entry.samples.clear();
  for (int round = 0; round < rounds; ++round) {
    for (Entry& entry : entries) {
      const int launches = entry.time_us > 0 ? static_cast<int>(kSampleUs / entry.time_us) + 1 : 1;
      TT_ASSIGN_OR_RETURN(
          entry.samples.emplace_back(),
          Launch(device, {.tiling = entry.tiling, .warmups = 1, .launches = launches}, space));
    }
  }
  for (Entry& entry : entries) entry.time_us = Median(entry.samples);
  std::ranges::sort(entries, {}, &Entry::time_us);
  return absl::OkStatus();
}

}  // namespace

absl::Status Record(Device& device, size_t count, TimedShape& shape) {
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Tiling> ranked, shape.space->Candidates());
  const auto first = static_cast<ptrdiff_t>(std::min(ranked.size(), count / 4));
  shape.tilings.assign(ranked.begin(), ranked.begin() + first);
  std::sample(ranked.begin() + first, ranked.end(), std::back_inserter(shape.tilings),
              count - first, std::mt19937(1));
  std::vector<Entry> entries;
  entries.reserve(shape.tilings.size());
  for (const v1::Tiling& tiling : shape.tilings) entries.push_back({.tiling = tiling});
  // The scores depend on the quickest tilings, so each stage times fewer of them more often. The
  // machine drifts between stages, so a stage's times are scaled to keep their sum.
  std::span<Entry> field = entries;
  for (const int rounds : {1, 3, 15}) {
    const auto sum = [&] {
      double total = 0;
      for (const Entry& entry : field) total += entry.time_us;
      return total;
    };
    const double before = sum();
    TT_RETURN_IF_ERROR(Race(device, *shape.space, rounds, field));
    const double scale = before > 0 ? before / sum() : 1;
    for (Entry& entry : field) entry.time_us *= scale;
    field = field.first(field.size() / 3 + 1);
  }
  for (const Entry& entry : entries) shape.times_us[IdentityOf(entry.tiling)] = entry.time_us;
  const Entry& best = *std::ranges::min_element(entries, {}, &Entry::time_us);
  shape.best = best.tiling;
  shape.best_us = best.time_us;
  return absl::OkStatus();
}

}  // namespace tiletune::bench
