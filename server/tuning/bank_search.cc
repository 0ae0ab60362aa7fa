#include "server/tuning/bank_search.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "ops/key.h"
#include "tiletune/words.h"
#include "server/measure/statistics.h"
#include "server/tuning/finals.h"

namespace tiletune {
namespace {

// A control that changes the time by less than this has had no effect.
constexpr double kVisibleEffect = 1.5;

constexpr size_t kTrialsInOpenBudget = 24;
constexpr size_t kShortlisted = 3;
constexpr int kShortlistRounds = 2;
constexpr int kPlayoffRounds = 6;

std::vector<double> SamplesOf(const Contender* contender) {
  return contender == nullptr || contender->failed ? std::vector<double>() : contender->samples;
}

}  // namespace

BankSearch::BankSearch(const Assignment& assignment, const TuneOptions& options, const Space& space,
                       const v1::Tiling* given)
    : assignment_(assignment),
      options_(options),
      space_(space),
      given_(given),
      budget_(assignment.budget_seconds.value_or(assignment.longest_open_budget_seconds)) {
  summary().set_budget_seconds(budget_);
  if (std::optional<v1::Tiling> poor = space.Control()) controls_.push_back(*std::move(poor));
  // The operator's own tiling may be as poor as that one, so a good one has to change nothing too.
  if (absl::StatusOr<v1::Tiling> good = space.Default(); good.ok())
    controls_.push_back(*std::move(good));
  if (given == nullptr) status_ = ListCandidates();
}

absl::Status BankSearch::ListCandidates() {
  TT_ASSIGN_OR_RETURN(candidates_, space_.Candidates());
  absl::flat_hash_map<std::string, size_t> untried;
  for (size_t i = 0; i < candidates_.size(); ++i) untried[IdentityOf(candidates_[i])] = i;
  std::vector<v1::Tiling> first = options_.seeds;
  first.push_back(candidates_.front());
  for (const v1::Tiling& tiling : first) {
    if (untried.emplace(IdentityOf(tiling), candidates_.size()).second)
      candidates_.push_back(tiling);
  }
  std::vector<SearchPoint> points;
  points.reserve(candidates_.size());
  for (const v1::Tiling& tiling : candidates_) {
    points.push_back({.features = space_.Features(tiling), .prior = space_.PriorCost(tiling)});
  }
  search_ = std::make_unique<Search>(points, assignment_.seed);
  for (const v1::Trial& trial : options_.history) {
    if (trial.stage() != v1::STAGE_SEARCH) continue;
    if (const auto tried = untried.extract(IdentityOf(trial.tiling()))) {
      search_->Report(tried.mapped(),
                      trial.has_time_us() ? std::optional(trial.time_us()) : std::nullopt);
    }
  }
  for (const v1::Tiling& tiling : first) {
    if (const auto next = untried.extract(IdentityOf(tiling))) opening_.push_back(next.mapped());
  }
  summary().set_candidates_total(static_cast<int32_t>(candidates_.size()));
  return absl::OkStatus();
}

std::optional<v1::Answer> BankSearch::Next() {
  if (SecondsLeft() <= 0) Stop(absl::DeadlineExceededError(""));
  if (status_.ok() && planned_.empty()) Plan();
  if (!status_.ok() || planned_.empty()) return std::nullopt;
  progress_.set_stage(planned_.front().stage);
  summary().set_elapsed_seconds(spent_);
  if (assignment_.on_progress) assignment_.on_progress(progress_);
  return space_.MakeAnswer(assignment_.key, v1::SOURCE_CANDIDATE,
                           planned_.front().contender->tiling);
}

void BankSearch::Plan() {
  if (baseline_ == nullptr) {
    baseline_ = &Enter(v1::STAGE_SEARCH, NoEntry());
    return;
  }
  if (baseline_->failed) return;
  if (stage_ == v1::STAGE_CONTROL) PlanControl();
  if (stage_ == v1::STAGE_SEARCH && given_ == nullptr) PlanTrial();
  if (planned_.empty() && stage_ == v1::STAGE_SEARCH) PlanShortlist();
  if (planned_.empty() && stage_ == v1::STAGE_SHORTLIST) PlanPlayoff();
}

void BankSearch::PlanControl() {
  // A control that fails was read, at least.
  if (control_ != nullptr &&
      (control_->failed || control_->time_us >= kVisibleEffect * baseline_->time_us ||
       baseline_->time_us >= kVisibleEffect * control_->time_us)) {
    stage_ = v1::STAGE_SEARCH;
  } else if (controls_.empty()) {
    summary().set_entry_ignored(true);
    summary().set_converged(true);
  } else {
    control_ = &Enter(stage_, std::move(controls_.front()));
    controls_.pop_front();
  }
}

void BankSearch::PlanTrial() {
  // The longer the search has been, the more is kept for telling its finds apart.
  const double sides = options_.incumbent ? 3 : 2;
  const double kept = std::min(sides * kFewestRounds + static_cast<double>(rivals_.size()),
                               sides * kPlayoffRounds + kShortlisted * kShortlistRounds);
  const bool open = !assignment_.budget_seconds;
  summary().set_converged(search_->converged());
  if (VisitsLeft() < kept + 1 || (open && rivals_.size() == kTrialsInOpenBudget) ||
      (opening_.empty() && search_->converged() && !options_.exhaustive)) {
    return;
  }
  const std::optional<size_t> next = opening_.empty() ? search_->Next() : opening_.front();
  if (!opening_.empty()) opening_.pop_front();
  if (next) rivals_.push_back(&Enter(v1::STAGE_SEARCH, candidates_[*next], next));
}

void BankSearch::PlanShortlist() {
  stage_ = v1::STAGE_SHORTLIST;
  std::erase_if(rivals_, [&](const Contender* rival) {
    return rival->failed || rival->time_us >= baseline_->time_us ||
           (options_.incumbent &&
            IdentityOf(rival->tiling) == IdentityOf(options_.incumbent->tiling()));
  });
  std::ranges::stable_sort(rivals_, {}, &Contender::time_us);
  rivals_.resize(std::min(rivals_.size(), kShortlisted));
  if (rivals_.size() > 1 &&
      VisitsLeft() >= kShortlisted * kShortlistRounds + 2.0 * kPlayoffRounds) {
    PlanRounds(stage_, rivals_, kShortlistRounds);
  }
}

void BankSearch::PlanPlayoff() {
  stage_ = v1::STAGE_PLAYOFF;
  std::erase_if(rivals_, [](const Contender* rival) { return rival->failed; });
  if (!rivals_.empty()) challenger_ = *std::ranges::min_element(rivals_, {}, &Contender::time_us);
  if (given_ != nullptr) {
    if (!IsNoEntry(*given_)) challenger_ = &contenders_.emplace_back(Contender{.tiling = *given_});
  } else if (options_.incumbent && !IsNoEntry(options_.incumbent->tiling())) {
    incumbent_ = &contenders_.emplace_back(Contender{.tiling = options_.incumbent->tiling()});
  }
  std::vector<Contender*> field = {baseline_, incumbent_, challenger_};
  std::erase(field, nullptr);
  // The samples that chose the challenger have no part in its gain.
  for (Contender* entrant : field) entrant->samples.clear();
  PlanRounds(stage_, field, field.size() > 1 ? kPlayoffRounds : kFewestRounds);
}

void BankSearch::PlanRounds(v1::Stage stage, std::vector<Contender*> field, int most) {
  const double rounds = std::min<double>(most, VisitsLeft() / static_cast<double>(field.size()));
  for (int round = 1; round <= rounds; ++round) {
    for (Contender* contender : field) planned_.push_back({.stage = stage, .contender = contender});
    std::ranges::reverse(field);
  }
}

Contender& BankSearch::Enter(v1::Stage stage, v1::Tiling tiling, std::optional<size_t> candidate) {
  Contender& contender = contenders_.emplace_back(Contender{.tiling = std::move(tiling)});
  planned_.push_back({.stage = stage, .contender = &contender, .candidate = candidate});
  return contender;
}

double BankSearch::VisitsLeft() const {
  constexpr double kMargin = 1.1;
  // Visits grow dearer as the others of a cohort finish.
  const size_t count = trials_.size();
  const double end = trials_.back().elapsed_seconds();
  const double latest = end - (count > 1 ? trials_[count - 2].elapsed_seconds() : 0);
  return SecondsLeft() / (kMargin * std::max(latest, end / static_cast<double>(count)));
}

void BankSearch::Report(const LaunchResult& result) {
  const Visit visit = planned_.front();
  planned_.pop_front();
  Log(visit, result);
  Contender& contender = *visit.contender;
  contender.failed = result.outcome != v1::OUTCOME_OK;
  if (visit.candidate) {
    search_->Report(*visit.candidate,
                    contender.failed ? std::nullopt : std::optional(result.time_us));
  }
  if (contender.failed) {
    std::erase_if(planned_, [&](const Visit& later) { return later.contender == &contender; });
    return;
  }
  contender.samples.push_back(result.time_us);
  contender.time_us = Median(contender.samples);
  if (&contender == baseline_) progress_.set_default_time_us(contender.time_us);
  if (!progress_.has_best_time_us() || contender.time_us < progress_.best_time_us()) {
    progress_.set_best_time_us(contender.time_us);
  }
}

void BankSearch::Log(const Visit& visit, const LaunchResult& result) {
  v1::Trial& trial = trials_.emplace_back();
  *trial.mutable_tiling() = visit.contender->tiling;
  trial.set_stage(visit.stage);
  trial.set_outcome(result.outcome);
  trial.set_detail(result.detail);
  trial.set_elapsed_seconds(spent_);
  if (result.outcome == v1::OUTCOME_OK) {
    trial.set_time_us(result.time_us);
    trial.set_samples(1);
  }
  if (!visit.candidate) return;
  summary().set_candidates_tried(summary().candidates_tried() + 1);
  if (!trial.has_time_us()) summary().set_candidates_failed(summary().candidates_failed() + 1);
}

void BankSearch::Stop(const absl::Status& reason) { status_.Update(reason); }

JobResult BankSearch::Finish() {
  absl::StatusOr<v1::Answer> answer = Decide();
  const bool is_new = answer.ok() && given_ == nullptr && !undecided_;
  return {.answer = std::move(answer), .trials = trials_, .is_new_winner = is_new};
}

absl::StatusOr<v1::Answer> BankSearch::Decide() {
  if (!absl::IsDeadlineExceeded(status_)) TT_RETURN_IF_ERROR(status_);
  if (trials_.empty()) {
    return absl::DeadlineExceededError(absl::StrFormat(
        "the budget of %g s ended before the operator had been timed; each of its tilings needs a "
        "new process, so give this problem a longer budget, or none",
        budget_));
  }
  if (baseline_->failed) return Failure("with no entry, the operator", *baseline_);
  if (given_ != nullptr) return DecideGiven();

  const auto has_played = [](const Contender* entrant) {
    return entrant == nullptr || entrant->failed || std::ssize(entrant->samples) >= kFewestRounds;
  };
  const bool fair = stage_ == v1::STAGE_PLAYOFF && has_played(baseline_) &&
                    has_played(incumbent_) && has_played(challenger_);
  if (!fair && !summary().entry_ignored()) {
    summary().set_converged(false);
    undecided_ = options_.incumbent.has_value();
    if (undecided_) return *options_.incumbent;
  }
  const Contender* winner = baseline_;
  if (fair) {
    const std::optional<Entrant> entrant = ChooseWinner({.heuristic = baseline_->samples,
                                                         .incumbent = SamplesOf(incumbent_),
                                                         .challenger = SamplesOf(challenger_)});
    if (entrant == Entrant::kChallenger) winner = challenger_;
    // An entry that no longer gains anything is only a risk.
    if (entrant == Entrant::kIncumbent && incumbent_->time_us < baseline_->time_us) {
      winner = incumbent_;
    }
  }
  v1::Answer answer = MeasuredAnswer(space_, assignment_.key, *winner, baseline_);
  summary().set_elapsed_seconds(spent_);
  *answer.mutable_search() = summary();
  return answer;
}

absl::StatusOr<v1::Answer> BankSearch::DecideGiven() const {
  const v1::Query& key = assignment_.key;
  if (IsNoEntry(*given_)) return MeasuredAnswer(space_, key, *baseline_, baseline_);
  if (progress_.search().entry_ignored()) {
    return absl::FailedPreconditionError(
        "the operator ignores bank entries for this problem, so the tiling cannot be timed");
  }
  if (challenger_ != nullptr && challenger_->failed) return Failure("the tiling", *challenger_);
  if (SamplesOf(challenger_).empty()) {
    return absl::DeadlineExceededError(
        absl::StrFormat("the budget of %g s ended before the tiling had been timed", budget_));
  }
  return MeasuredAnswer(space_, key, *challenger_, baseline_);
}

absl::Status BankSearch::Failure(const char* what, const Contender& contender) const {
  const auto trial = std::ranges::find_if(trials_, [&](const v1::Trial& t) {
    return !t.has_time_us() && IdentityOf(t.tiling()) == IdentityOf(contender.tiling);
  });
  return absl::AbortedError(
      absl::StrCat(what, " failed with ", Word(trial->outcome()), ": ", trial->detail()));
}

}  // namespace tiletune
