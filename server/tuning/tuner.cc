#include "server/tuning/tuner.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "tiletune/words.h"
#include "server/measure/statistics.h"
#include "server/search/search.h"
#include "server/tuning/finals.h"

namespace tiletune {
namespace {

// The most samples that the race and the playoff can make good use of.
constexpr double kMostFinalSamples = 1200;

// For a playoff with no race before it.
constexpr double kAssumedNoise = 0.04;

// Samples of one tiling that scatter this much mean that something else is running.
constexpr double kBusyScatter = 0.2;

std::string DescribeFailure(const v1::Trial& trial) {
  return absl::StrCat(Word(trial.outcome()), ": ", trial.detail());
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
        device_(device),
        referee_(assignment, space, device) {}

  JobResult Run() {
    absl::StatusOr<v1::Answer> answer = RunStages();
    const bool is_new = answer.ok() && !undecided_;
    return {.answer = std::move(answer), .trials = referee_.trials(), .is_new_winner = is_new};
  }

 private:
  absl::StatusOr<v1::Answer> RunStages() {
    TT_RETURN_IF_ERROR(ListCandidates());
    TT_RETURN_IF_ERROR(referee_.Prepare());
    TT_RETURN_IF_ERROR(RunSearch());
    // The playoff gets a good quarter of what is left, and all of it if that is little.
    const double left = referee_.budget() - referee_.Elapsed();
    const double kept = rivals_.empty()
                            ? left
                            : std::max(0.27 * left, kFewestFinalSamples * PlayoffSampleSeconds());
    TT_ASSIGN_OR_RETURN(const RaceResult race,
                        HoldRace(referee_, rivals_, referee_.budget() - kept));
    return Decide(race);
  }

  // The default opens, then the stored winner, then what won elsewhere.
  absl::Status ListCandidates() {
    TT_ASSIGN_OR_RETURN(std::vector<v1::Tiling> all, space_.Candidates());
    for (v1::Tiling& tiling : all) Add(std::move(tiling));
    opening_ = {0};
    if (options_.incumbent) incumbent_index_ = AddToOpening(options_.incumbent->tiling());
    for (const v1::Tiling& tiling : options_.seeds) AddToOpening(tiling);
    summary().set_candidates_total(static_cast<int32_t>(candidates_.size()));
    return absl::OkStatus();
  }

  std::optional<size_t> Add(v1::Tiling tiling) {
    if (!candidates_.empty() && space_.WorkspaceBytes(tiling) > options_.max_workspace_bytes) {
      return std::nullopt;
    }
    const auto [entry, is_new] = index_of_.emplace(IdentityOf(tiling), candidates_.size());
    if (is_new) candidates_.push_back(std::move(tiling));
    return entry->second;
  }

  std::optional<size_t> AddToOpening(const v1::Tiling& tiling) {
    const std::optional<size_t> index = space_.Explain(tiling).empty() ? Add(tiling) : std::nullopt;
    if (index && std::ranges::count(opening_, *index) == 0) opening_.push_back(*index);
    return index;
  }

  absl::Status RunSearch() {
    std::vector<SearchPoint> points;
    points.reserve(candidates_.size());
    for (const v1::Tiling& tiling : candidates_) {
      points.push_back({.features = space_.Features(tiling), .prior = space_.PriorCost(tiling)});
    }
    Search search(points, assignment_.seed);
    for (size_t trial = 0; trial == 0 || TimeForAnotherTrial(); ++trial) {
      if (trial == opening_.size()) Recall(search);
      const bool opens = trial < opening_.size();
      if (!opens && search.converged() && !options_.exhaustive) break;
      const std::optional<size_t> next = opens ? opening_[trial] : search.Next();
      if (!next) break;
      referee_.Report(v1::STAGE_SEARCH);
      // A straggler may take part of the time kept for the playoff, but not all.
      auto screened = referee_.Screen(candidates_[*next], (SearchEnd() + referee_.budget()) / 2);
      if (trial > 0 && absl::IsDeadlineExceeded(screened.status())) break;
      TT_ASSIGN_OR_RETURN(std::optional<Contender> contender, std::move(screened));
      search.Report(*next, contender ? std::optional(contender->time_us) : std::nullopt);
      if (*next == incumbent_index_) incumbent_tried_ = true;
      if (contender) Admit(*next, *std::move(contender));
    }
    summary().set_converged(search.converged());
    return absl::OkStatus();
  }

  // Tells the search what earlier jobs found, so that it goes on from there. Each job's times are
  // put on today's scale by the default's, with which it opened.
  void Recall(Search& search) {
    if (heuristic_ == nullptr) return;
    std::vector<bool> known(candidates_.size());
    for (const size_t index : opening_) known[index] = true;
    std::optional<double> scale;
    for (const v1::Trial& trial : options_.history) {
      const auto found = index_of_.find(IdentityOf(trial.tiling()));
      if (trial.stage() != v1::STAGE_SEARCH || found == index_of_.end()) continue;
      if (found->second == 0 && trial.has_time_us()) scale = heuristic_->time_us / trial.time_us();
      // A timeout may only mean that the budget had ended.
      if (!scale || known[found->second] || trial.outcome() == v1::OUTCOME_TIMED_OUT) continue;
      known[found->second] = true;
      search.Report(found->second,
                    trial.has_time_us() ? std::optional(trial.time_us() * *scale) : std::nullopt);
    }
  }

  void Admit(size_t index, Contender screened) {
    Contender& contender = contenders_.emplace_back(std::move(screened));
    if (fastest_ == nullptr || contender.time_us < fastest_->time_us) fastest_ = &contender;
    if (index == 0) {
      heuristic_ = &contender;
      referee_.progress().set_default_time_us(contender.time_us);
    } else if (index == incumbent_index_) {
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

  absl::StatusOr<v1::Answer> Decide(const RaceResult& race) {
    std::vector<Contender*> field = {heuristic_, incumbent_, race.winner};
    std::erase(field, nullptr);
    TT_RETURN_IF_ERROR(HoldPlayoff(referee_, field, race.noise > 0 ? race.noise : kAssumedNoise));
    std::erase_if(field, [](const Contender* entrant) { return entrant->failed; });
    if (field.empty()) {
      return absl::AbortedError(
          absl::StrCat("no tiling gave a correct result in ", summary().candidates_tried(),
                       " tried; the last failure was ", DescribeFailure(referee_.trials().back())));
    }
    const bool fair = std::ssize(field.front()->samples) >= kFewestRounds;
    if (options_.incumbent && (!fair || (incumbent_index_ && !incumbent_tried_))) {
      undecided_ = true;
      return *options_.incumbent;
    }

    const std::optional<Entrant> entrant = ChooseWinner({.heuristic = SamplesOf(heuristic_),
                                                         .incumbent = SamplesOf(incumbent_),
                                                         .challenger = SamplesOf(race.winner)});
    const Contender* winner = field.front();
    if (entrant == Entrant::kIncumbent) winner = incumbent_;
    if (entrant == Entrant::kChallenger) winner = race.winner;
    v1::Answer answer = MeasuredAnswer(space_, assignment_.key, *winner, heuristic_);
    // Behind the default within the noise, the stored winner stays with the figures that it won by.
    if (options_.incumbent && winner == incumbent_ && answer.has_default_time_us() &&
        answer.time_us() > answer.default_time_us()) {
      answer = *options_.incumbent;
    }
    // Without a fair playoff the default stays, whatever the search found.
    if (race.winner != nullptr && !fair) summary().set_converged(false);
    summary().set_device_busy(device_.WasBusy() ||
                              (fair && Scatter(winner->samples) > kBusyScatter));
    referee_.Report(v1::STAGE_PLAYOFF);
    *answer.mutable_search() = summary();
    return answer;
  }

  v1::SearchSummary& summary() { return *referee_.progress().mutable_search(); }

  const Assignment& assignment_;
  const TuneOptions& options_;
  const Space& space_;
  Device& device_;
  Referee referee_;
  std::vector<v1::Tiling> candidates_;
  absl::flat_hash_map<std::string, size_t> index_of_;
  std::vector<size_t> opening_;  // Candidates that are tried first, in order.
  std::optional<size_t> incumbent_index_;
  bool incumbent_tried_ = false;
  std::deque<Contender> contenders_;  // What the pointers below point to.
  Contender* heuristic_ = nullptr;
  Contender* incumbent_ = nullptr;
  const Contender* fastest_ = nullptr;
  std::vector<Contender*> rivals_;
  bool undecided_ = false;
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
  TT_RETURN_IF_ERROR(HoldPlayoff(referee, field, kAssumedNoise));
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
