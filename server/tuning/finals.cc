#include "server/tuning/finals.h"

#include <algorithm>
#include <cmath>

#include "base/status_macros.h"
#include "server/measure/race.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

constexpr size_t kLargestField = 32;
constexpr int kMostRaceRounds = 120;

// Not even an interruption makes a good candidate look this slow.
constexpr double kHopeless = 5;

// The budget is a limit, so the last round aims to end a little before it.
constexpr double kUsableBudget = 0.98;

double RoundSeconds(const std::vector<Contender*>& field) {
  double seconds = 0;
  for (const Contender* rival : field) seconds += Referee::SampleSeconds(*rival);
  return seconds;
}

// By successive rejects, the rival in place k plays rounds in proportion to 1/k. This is the cost
// of the whole race, in rounds of the whole field, for each round that the last place plays.
double RaceLength(size_t rivals) {
  double length = 0.5;
  for (size_t place = 2; place <= rivals; ++place) length += 1 / static_cast<double>(place);
  return length;
}

}  // namespace

absl::StatusOr<RaceResult> HoldRace(Referee& referee, std::vector<Contender*> rivals,
                                    double stop_by) {
  if (rivals.empty()) return RaceResult();
  std::ranges::stable_sort(rivals, {}, &Contender::screened_us);
  // The last place must get two rounds, since one tells no more than the search did.
  const double seconds = stop_by - referee.Elapsed();
  std::vector<Contender*> field = rivals;
  field.resize(std::min(field.size(), kLargestField));
  while (field.size() > 1 && (field.back()->screened_us > kHopeless * field.front()->screened_us ||
                              2 * RoundSeconds(field) * RaceLength(field.size()) > seconds)) {
    field.pop_back();
  }
  RaceResult result = {.winner = field.front()};
  if (field.size() == 1) return result;

  const double places_by_rounds = static_cast<double>(field.size()) * seconds /
                                  (RoundSeconds(field) * RaceLength(field.size()));
  const auto judge = [&](const std::vector<Contender*>& racing) {
    std::vector<std::span<const double>> samples;
    std::vector<double> screened;
    for (const Contender* rival : racing) {
      samples.emplace_back(rival->samples);
      screened.push_back(rival->screened_us);
    }
    Standings standings = JudgeRace(samples, screened);
    const auto next_round = static_cast<double>(samples.front().size() + 1);
    const auto room = static_cast<size_t>(std::max(places_by_rounds / next_round, 2.0));
    result = {.winner = racing[standings.order.front()], .noise = standings.noise};
    standings.order.resize(standings.settled ? 0 : std::min(standings.order.size(), room));
    std::ranges::sort(standings.order);
    std::vector<Contender*> left;
    left.reserve(standings.order.size());
    for (const size_t i : standings.order) left.push_back(racing[i]);
    return left;
  };
  TT_RETURN_IF_ERROR(
      referee.Interleave(v1::STAGE_SHORTLIST, field, kMostRaceRounds, stop_by, judge));
  if (result.winner->failed) {
    const auto sound = std::ranges::find(rivals, false, &Contender::failed);
    result.winner = sound == rivals.end() ? nullptr : *sound;
  }
  return result;
}

absl::Status HoldPlayoff(Referee& referee, const std::vector<Contender*>& field, double noise) {
  // Enough to tell a gain of 3%, within these bounds.
  const double rounds = std::clamp(std::pow(5 * noise / 0.03, 2), 24.0, 120.0);
  return referee.Interleave(v1::STAGE_PLAYOFF, field, static_cast<int>(rounds),
                            kUsableBudget * referee.budget(),
                            [](const std::vector<Contender*>& all) { return all; });
}

v1::Answer MeasuredAnswer(const Space& space, const v1::Query& key, const Contender& winner,
                          const Contender* heuristic) {
  v1::Answer answer = space.MakeAnswer(key, v1::SOURCE_MEASURED, winner.tiling);
  answer.set_time_us(winner.time_us);
  if (heuristic == nullptr || heuristic->failed) return answer;
  answer.set_default_time_us(heuristic->time_us);
  const std::optional<Speedup> speedup = EstimateSpeedup(heuristic->samples, winner.samples);
  if (speedup && heuristic != &winner) {
    answer.mutable_gain()->set_ratio(speedup->ratio);
    answer.mutable_gain()->set_low(speedup->low);
    answer.mutable_gain()->set_high(speedup->high);
    answer.mutable_gain()->set_rounds(speedup->rounds);
  }
  return answer;
}

}  // namespace tiletune
