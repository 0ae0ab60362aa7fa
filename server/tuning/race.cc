#include "server/tuning/race.h"

#include <algorithm>
#include <span>
#include <utility>

#include "server/measure/race.h"

namespace tiletune {
namespace {

// A tiling that screened this many times slower than the best stays out of the race. Not even an
// interruption makes a good tiling look so slow.
constexpr double kHopeless = 5;

// The race follows "successive rejects": the tiling that ends in place k plays a number of rounds
// in proportion to 1/k. This returns the whole race's length, in rounds of the whole field, for
// each round that the last place plays.
double RaceLength(size_t finds) {
  double length = 0.5;
  for (size_t place = 2; place <= finds; ++place) length += 1 / static_cast<double>(place);
  return length;
}

}  // namespace

std::optional<Rounds::Plan> Race::Plan(const JobState& job, const Pace& pace, Contenders finds,
                                       double stop_by) {
  finds_ = std::move(finds);
  if (finds_.empty()) return std::nullopt;
  std::ranges::stable_sort(finds_, {}, &Contender::screened_us);
  leader_ = finds_.front();

  Contenders field = finds_;
  field.resize(std::min(field.size(), pace.largest_race));
  // The seconds that the race takes if its first elimination comes after one round. A race that
  // waits for N rounds takes N times as long.
  const auto cost = [&] {
    double round_seconds = 0;
    for (const Contender* find : field) round_seconds += job.planner.SampleSeconds(*find);
    return round_seconds * RaceLength(field.size());
  };
  // Every tiling in the race must get two rounds, because a single sample says no more than the
  // find's screening did.
  const double seconds = stop_by - job.budget.elapsed();
  while (field.size() > 1 &&
         (field.back()->screened_us > kHopeless * leader_->screened_us || 2 * cost() > seconds)) {
    field.pop_back();
  }
  if (field.size() == 1) return std::nullopt;
  places_times_rounds_ = static_cast<double>(field.size()) * seconds / cost();
  return Rounds::Plan{.stage = v1::STAGE_SHORTLIST,
                      .field = std::move(field),
                      .most_rounds = pace.most_race_rounds,
                      .stop_by = stop_by,
                      .judge = [this](const Contenders& racing) { return Judge(racing); }};
}

Contender* Race::Winner() const {
  if (leader_ == nullptr || !leader_->failed) return leader_;
  const auto sound = std::ranges::find(finds_, false, &Contender::failed);
  return sound == finds_.end() ? nullptr : *sound;
}

Contenders Race::Judge(const Contenders& racing) {
  std::vector<std::span<const double>> samples;
  std::vector<double> screened;
  for (const Contender* find : racing) {
    samples.emplace_back(find->samples);
    screened.push_back(find->screened_us);
  }
  Standings standings = JudgeRace(samples, screened);
  leader_ = racing[standings.order.front()];
  noise_ = standings.noise;

  const auto next_round = static_cast<double>(samples.front().size() + 1);
  const auto room = static_cast<size_t>(std::max(places_times_rounds_ / next_round, 2.0));
  standings.order.resize(standings.settled ? 0 : std::min(standings.order.size(), room));
  std::ranges::sort(standings.order);
  Contenders left;
  left.reserve(standings.order.size());
  for (const size_t i : standings.order) left.push_back(racing[i]);
  return left;
}

}  // namespace tiletune
