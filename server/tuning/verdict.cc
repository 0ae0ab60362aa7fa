#include "server/tuning/verdict.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "ops/provisional.h"
#include "server/measure/statistics.h"

namespace tiletune {
namespace {

// A job that lost less than this share of its launches' time would have ended no better without
// the other work.
constexpr double kHarmlessLostShare = 0.1;
// A playoff with this many quiet rounds stands by itself. A shorter one is trusted only if the job
// lost little, since its few rounds may lie at the edges of the other work.
constexpr int kAmpleRounds = 12;
constexpr double kMostLostShareOfShortPlayoff = 0.3;
// A search that lost more than this share of its time has tried too little to stand for good.
constexpr double kMostLostShare = 0.6;
// If one tiling's samples have this relative deviation, other work is running on the device.
constexpr double kBusyScatter = 0.25;
// On a steady device a gain equals the ratio of the two median times. They differ by this much, as
// a logarithm, only if the device's speed jumped between the rounds.
constexpr double kMostDisagreement = 0.15;

absl::Status TooBusy() {
  return absl::UnavailableError(
      "other work kept the device too busy to finish one launch; try again when it is quiet");
}

}  // namespace

absl::StatusOr<v1::Answer> Verdict::ForGiven(const Contender* given) {
  if (job_.log.summary().entry_ignored()) {
    return absl::FailedPreconditionError(
        "the operator ignores bank entries for this problem, so the tiling cannot be timed");
  }
  if (given == nullptr) {
    return job_.disturbance.LostShare() > kMostLostShare
               ? TooBusy()
               : job_.budget.TooShort("the tiling had been timed");
  }
  if (given->failed) {
    return given->disturbed
               ? TooBusy()
               : absl::AbortedError("the tiling failed with " + job_.log.FailureOf(given->tiling));
  }
  if (CanTrust(*given)) return MeasuredAnswer(space_, settings_.key, *given, playoff_.baseline);
  v1::Answer answer = MeasuredAnswer(space_, settings_.key, *given, nullptr);
  answer.mutable_search()->set_device_busy(true);
  return answer;
}

JobResult Verdict::ForSearch(const Search& search) {
  v1::SearchSummary& summary = job_.log.summary();
  const Contender* winner = Winner(search);
  if (winner == nullptr) {
    if (playoff_.baseline != nullptr && playoff_.baseline->disturbed) return {.answer = TooBusy()};
    return {.answer = absl::AbortedError(
                absl::StrCat("no tiling gave a correct result in ", summary.candidates_tried(),
                             " tried; the last failure was ", job_.log.LastFailure()))};
  }
  if (!CanTrust(*winner)) return Provisional();
  const bool fair = playoff_.IsFair();
  const bool has_quiet_stored = settings_.stored && !IsProvisional(*settings_.stored);
  if (has_quiet_stored && !summary.entry_ignored() && (!fair || search.stored_is_untried))
    return KeepStored();

  // A quiet playoff gives a true gain. But if other work took most of the search, the record is
  // provisional all the same, so that the next sweep searches properly.
  summary.set_device_busy(!search.converged && !summary.entry_ignored() &&
                          job_.disturbance.LostShare() > kMostLostShare);
  if (summary.device_busy() && has_quiet_stored) return KeepStored();

  v1::Answer answer = MeasuredAnswer(space_, settings_.key, *winner, playoff_.baseline);
  if (playoff_.rival != nullptr)
    *answer.mutable_rival() = CompareWithRival(space_.RivalName(), *playoff_.rival, *winner);
  // A stored winner that trails the baseline within the noise keeps the figures that it won by.
  if (has_quiet_stored && winner == playoff_.stored && answer.has_default_time_us() &&
      answer.time_us() > answer.default_time_us()) {
    answer = *KeepStored().answer;
  }
  // Without a fair playoff the search's finds have lost unjudged, so a longer job may do better.
  summary.set_converged(summary.entry_ignored() ||
                        (search.converged && (fair || !search.has_finds)));
  *answer.mutable_search() = summary;
  return {.answer = std::move(answer), .is_new_winner = true};
}

// A quiet stored winner holds until it is beaten. A borrowed tiling, a provisional record and a
// stock operator's entry have no such claim: each must be faster than the baseline to stay.
const Contender* Verdict::Winner(const Search& search) const {
  const Contender* winner = playoff_.Winner();
  if (winner == nullptr || winner != playoff_.stored || playoff_.baseline->failed) return winner;
  const bool proven = settings_.stored && !IsProvisional(*settings_.stored);
  const bool stays = proven ? !search.has_own_choice || winner->time_us < playoff_.baseline->time_us
                            : Beats(winner->samples, playoff_.baseline->samples);
  return stays ? winner
               : Playoff{.baseline = playoff_.baseline, .challenger = playoff_.challenger}.Winner();
}

bool Verdict::CanTrust(const Contender& winner) const {
  if (settings_.assume_quiet) return true;
  for (const Contender* side : {playoff_.baseline, playoff_.stored}) {
    if (side != nullptr && side->disturbed) return false;
  }
  if (winner.disturbed) return false;
  const double lost = job_.disturbance.LostShare();
  if (!playoff_.IsFair()) return lost < kHarmlessLostShare;
  if (std::ssize(winner.samples) < kAmpleRounds && lost > kMostLostShareOfShortPlayoff)
    return false;
  if (Scatter(winner.samples) > kBusyScatter) return false;
  if (playoff_.baseline == nullptr || playoff_.baseline->failed) return true;
  const std::optional<Speedup> speedup =
      EstimateSpeedup(playoff_.baseline->samples, winner.samples);
  const double of_medians = playoff_.baseline->time_us / winner.time_us;
  return !speedup || std::abs(std::log(speedup->ratio / of_medians)) < kMostDisagreement;
}

JobResult Verdict::KeepStored() const {
  return {.answer = settings_.stored.value_or(v1::Answer())};
}

// No disturbed sample chooses a tiling, so lookups go on getting the tiling that they got before.
JobResult Verdict::Provisional() {
  v1::SearchSummary& summary = job_.log.summary();
  summary.set_device_busy(true);
  if (settings_.stored) return KeepStored();
  const Contenders field = playoff_.Field();
  const bool keeps_borrowed = playoff_.stored != nullptr && !playoff_.stored->failed;
  v1::Answer answer = MeasuredAnswer(space_, settings_.key,
                                     keeps_borrowed ? *playoff_.stored : *field.front(), nullptr);
  summary.clear_entry_ignored();
  *answer.mutable_search() = summary;
  return {.answer = std::move(answer), .is_new_winner = true};
}

}  // namespace tiletune
