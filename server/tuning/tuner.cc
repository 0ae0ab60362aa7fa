#include "server/tuning/tuner.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "proto/query.h"
#include "proto/words.h"
#include "server/measure/statistics.h"
#include "server/search/search.h"

namespace tiletune {
namespace {

constexpr size_t kShortlistSize = 8;
constexpr int kShortlistRounds = 12;
constexpr int kPlayoffRounds = 40;

// Samples to keep time for after the search: five rounds of two and a little more at the least,
// and at the most what both stages can use.
constexpr double kFewestFinalSamples = 14;
constexpr double kMostFinalSamples = 2.0 * kShortlistSize * kShortlistRounds + 3.0 * kPlayoffRounds;

// The budget is a limit, so the last round aims to end a little before it.
constexpr double kUsableBudget = 0.98;

std::string DescribeFailure(const v1::Trial& trial) {
  return absl::StrCat(Word(trial.outcome()), ": ", trial.detail());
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

std::vector<double> SamplesOf(const Contender* contender) {
  return contender == nullptr ? std::vector<double>() : contender->samples;
}

class Tuner {
 public:
  Tuner(const Assignment& assignment, const TuneOptions& options, const Space& space,
        Device& device)
      : assignment_(assignment),
        options_(options),
        space_(space),
        referee_(assignment, space, device) {}

  JobResult Run() {
    absl::StatusOr<v1::Answer> answer = RunStages();
    const bool is_new = answer.ok() && !kept_incumbent_;
    return {.answer = std::move(answer), .trials = referee_.trials(), .is_new_winner = is_new};
  }

 private:
  absl::StatusOr<v1::Answer> RunStages() {
    TT_RETURN_IF_ERROR(ListCandidates());
    TT_RETURN_IF_ERROR(referee_.Prepare());
    TT_RETURN_IF_ERROR(RunSearch());
    TT_ASSIGN_OR_RETURN(Contender * challenger, Shortlist());
    return HoldPlayoff(challenger);
  }

  // The default comes first, and the incumbent next.
  absl::Status ListCandidates() {
    TT_ASSIGN_OR_RETURN(candidates_, space_.Candidates());
    const std::string heuristic = IdentityOf(candidates_.front());
    const std::string incumbent =
        options_.incumbent ? IdentityOf(options_.incumbent->tiling()) : "";
    const auto dropped =
        std::remove_if(candidates_.begin() + 1, candidates_.end(), [&](const v1::Tiling& tiling) {
          return space_.WorkspaceBytes(tiling) > options_.max_workspace_bytes ||
                 (options_.incumbent && IdentityOf(tiling) == incumbent);
        });
    candidates_.erase(dropped, candidates_.end());
    if (options_.incumbent && incumbent != heuristic &&
        space_.Explain(options_.incumbent->tiling()).empty()) {
      candidates_.insert(candidates_.begin() + 1, options_.incumbent->tiling());
      seeded_ = 2;
    }
    referee_.progress().mutable_search()->set_candidates_total(
        static_cast<int32_t>(candidates_.size()));
    return absl::OkStatus();
  }

  absl::Status RunSearch() {
    std::vector<SearchPoint> points;
    points.reserve(candidates_.size());
    for (const v1::Tiling& tiling : candidates_) {
      points.push_back({.features = space_.Features(tiling), .prior = space_.PriorCost(tiling)});
    }
    Search search(points);
    for (size_t trial = 0; trial == 0 || TimeForAnotherTrial(); ++trial) {
      const std::optional<size_t> next = trial < seeded_ ? trial : search.Next();
      if (!next) break;
      referee_.Report(v1::STAGE_SEARCH);
      // A straggler may take part of the time kept for the playoff, but not all.
      auto screened = referee_.Screen(candidates_[*next], (SearchEnd() + referee_.budget()) / 2);
      if (trial > 0 && absl::IsDeadlineExceeded(screened.status())) break;
      TT_ASSIGN_OR_RETURN(std::optional<Contender> contender, std::move(screened));
      search.Report(*next, contender ? std::optional(contender->time_us) : std::nullopt);
      if (contender) Admit(trial, *std::move(contender));
    }
    referee_.progress().mutable_search()->set_converged(search.converged());
    return absl::OkStatus();
  }

  void Admit(size_t trial, Contender screened) {
    Contender& contender = contenders_.emplace_back(std::move(screened));
    if (fastest_ == nullptr || contender.time_us < fastest_->time_us) fastest_ = &contender;
    if (trial == 0) {
      heuristic_ = &contender;
      referee_.progress().set_default_time_us(contender.time_us);
    } else if (trial < seeded_) {
      incumbent_ = &contender;
    } else {
      rivals_.push_back(&contender);
    }
  }

  double PlayoffSampleSeconds() const {
    return Referee::SampleSeconds(heuristic_ != nullptr ? *heuristic_ : *fastest_);
  }

  double SearchEnd() const {
    const double budget = referee_.budget();
    if (fastest_ == nullptr) return 0.9 * budget;
    const double sample = PlayoffSampleSeconds();
    const double kept =
        std::clamp(0.35 * budget, kFewestFinalSamples * sample, kMostFinalSamples * sample);
    return budget - std::min(kept + 3 * fastest_->check_seconds, 0.65 * budget);
  }

  bool TimeForAnotherTrial() const {
    return referee_.Elapsed() + (fastest_ != nullptr ? fastest_->check_seconds : 0) < SearchEnd();
  }

  // Halves the field after each set of rounds, within the time that the playoff can spare.
  absl::StatusOr<Contender*> Shortlist() {
    if (rivals_.empty()) return nullptr;
    const double left = referee_.budget() - referee_.Elapsed();
    const double stop_by = referee_.Elapsed() +
                           std::min(left / 2, left - kFewestFinalSamples * PlayoffSampleSeconds());
    RankRivals();
    for (size_t size = kShortlistSize; size >= 2; size /= 2) {
      const std::vector<Contender*> field(
          rivals_.begin(),
          rivals_.begin() + std::min<ptrdiff_t>(static_cast<ptrdiff_t>(size), std::ssize(rivals_)));
      const double share = (stop_by - referee_.Elapsed()) / (size == 2 ? 1 : 2);
      // One round tells no more than the search did.
      if (field.size() < 2 ||
          2 * static_cast<double>(field.size()) * Referee::SampleSeconds(*field.back()) > share)
        continue;
      TT_RETURN_IF_ERROR(referee_.Interleave(v1::STAGE_SHORTLIST, field, kShortlistRounds,
                                             referee_.Elapsed() + share));
      // Fresh times and the search's lucky ones do not compare.
      if (std::ranges::any_of(field, [](const Contender* rival) { return !rival->failed; }))
        rivals_ = field;
      RankRivals();
    }
    return rivals_.empty() ? nullptr : rivals_.front();
  }

  void RankRivals() {
    std::erase_if(rivals_, [](const Contender* rival) { return rival->failed; });
    std::ranges::stable_sort(rivals_, {}, &Contender::time_us);
  }

  absl::StatusOr<v1::Answer> HoldPlayoff(Contender* challenger) {
    std::vector<Contender*> field = {heuristic_, incumbent_, challenger};
    std::erase(field, nullptr);
    TT_RETURN_IF_ERROR(referee_.Interleave(v1::STAGE_PLAYOFF, field, kPlayoffRounds,
                                           kUsableBudget * referee_.budget()));
    std::erase_if(field, [](const Contender* entrant) { return entrant->failed; });
    if (field.empty()) {
      return absl::AbortedError(absl::StrCat(
          "no tiling gave a correct result in ", referee_.progress().search().candidates_tried(),
          " tried; the last failure was ", DescribeFailure(referee_.trials().back())));
    }
    const bool incumbent_untried =
        std::cmp_less(referee_.progress().search().candidates_tried(), seeded_);
    if (options_.incumbent &&
        (incumbent_untried || std::ssize(field.front()->samples) < kFewestRounds)) {
      kept_incumbent_ = true;
      return *options_.incumbent;
    }

    const std::optional<Entrant> entrant = ChooseWinner({.heuristic = SamplesOf(heuristic_),
                                                         .incumbent = SamplesOf(incumbent_),
                                                         .challenger = SamplesOf(challenger)});
    const Contender* winner = field.front();
    if (entrant == Entrant::kIncumbent) winner = incumbent_;
    if (entrant == Entrant::kChallenger) winner = challenger;
    v1::Answer answer = MeasuredAnswer(space_, assignment_.key, *winner, heuristic_);
    referee_.Report(v1::STAGE_PLAYOFF);
    *answer.mutable_search() = referee_.progress().search();
    // Without a fair playoff the default stays, whatever the search found.
    if (challenger != nullptr && std::ssize(winner->samples) < kFewestRounds) {
      answer.mutable_search()->set_converged(false);
    }
    return answer;
  }

  const Assignment& assignment_;
  const TuneOptions& options_;
  const Space& space_;
  Referee referee_;
  std::vector<v1::Tiling> candidates_;
  size_t seeded_ = 1;                 // Candidates that are tried first, in order.
  std::deque<Contender> contenders_;  // What the pointers below point to.
  Contender* heuristic_ = nullptr;
  Contender* incumbent_ = nullptr;
  const Contender* fastest_ = nullptr;
  std::vector<Contender*> rivals_;
  bool kept_incumbent_ = false;
};

absl::StatusOr<v1::Answer> MeasureWith(Referee& referee, const v1::Query& key,
                                       const v1::Tiling& tiling, const Space& space) {
  const auto failure = [&] {
    const auto& trials = referee.trials();
    const auto trial = std::ranges::find_if(trials, [&](const v1::Trial& t) {
      return t.outcome() != v1::OUTCOME_OK && IdentityOf(t.tiling()) == IdentityOf(tiling);
    });
    return absl::AbortedError(absl::StrCat("the tiling failed with ", DescribeFailure(*trial)));
  };
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space.Default());
  TT_RETURN_IF_ERROR(referee.Prepare());
  referee.Report(v1::STAGE_SEARCH);
  TT_ASSIGN_OR_RETURN(std::optional<Contender> given, referee.Screen(tiling, referee.budget()));
  if (!given) return failure();

  std::vector<Contender*> field = {&*given};
  const bool is_default = IdentityOf(default_tiling) == IdentityOf(tiling);
  std::optional<Contender> heuristic;
  if (!is_default && referee.Elapsed() + given->check_seconds < referee.budget()) {
    TT_ASSIGN_OR_RETURN(heuristic, referee.Screen(default_tiling, referee.budget()));
    if (heuristic) field.push_back(&*heuristic);
  }
  TT_RETURN_IF_ERROR(referee.Interleave(v1::STAGE_PLAYOFF, field, kPlayoffRounds,
                                        kUsableBudget * referee.budget()));
  if (given->failed) return failure();
  referee.Report(v1::STAGE_PLAYOFF);
  return MeasuredAnswer(space, key, *given, is_default || heuristic ? field.back() : nullptr);
}

}  // namespace

JobResult Tune(const Assignment& assignment, const TuneOptions& options, const Space& space,
               Device& device) {
  return Tuner(assignment, options, space, device).Run();
}

JobResult Measure(const Assignment& assignment, const v1::Tiling& tiling, const Space& space,
                  Device& device) {
  Referee referee(assignment, space, device);
  absl::StatusOr<v1::Answer> answer = MeasureWith(referee, assignment.key, tiling, space);
  return {.answer = std::move(answer), .trials = referee.trials()};
}

}  // namespace tiletune
