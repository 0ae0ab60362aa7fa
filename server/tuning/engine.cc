#include "server/tuning/engine.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "kernels/job_kind.h"
#include "ops/key.h"
#include "server/tuning/baseline_watch.h"
#include "server/tuning/verdict.h"

namespace tiletune {
namespace {

// A control must change a stock operator's time by this ratio to count as read. Noise between two
// processes stays well below it, and the poor control is built to be eight times slower.
constexpr double kVisibleEffect = 1.5;

// The share of the budget that the search leaves for the race and the playoff, within Pace's
// bounds.
constexpr double kFinalShare = 0.35;
// While every tiling has failed there is nothing to race, so the search may use this much of the
// budget.
constexpr double kSearchShareWhileAllFail = 0.9;
// The playoff's share of the time that the search has left. The race needs more, for its larger
// field.
constexpr double kPlayoffShare = 0.27;
// The rival's screening is stopped after this share of the time, so that the search keeps the rest.
constexpr double kRivalShare = 0.5;

// Under Pace::charges_only_launches, a launch of the search is stopped after this share of a given
// budget, or this many times the fastest tiling's check if that is longer. So one hang does not end
// a short search.
constexpr double kOneLaunchShare = 0.25;
constexpr double kOneLaunchChecks = 10;

// During the search the baseline is timed again after this many seconds, or after this many times
// what its sample costs if that is longer, so that watching takes a hundredth of the search at
// most.
constexpr double kSecondsBetweenWatches = 0.05;
constexpr double kSamplesBetweenWatches = 100;

// A control that fails has shown an effect too: the operator must have read its entry.
bool ShowsEffect(const Contender& control, const Contender& baseline) {
  return control.failed || control.time_us >= kVisibleEffect * baseline.time_us ||
         baseline.time_us >= kVisibleEffect * control.time_us;
}

}  // namespace

Engine::Engine(const JobSettings& settings, const Space& space, const Pace& pace)
    : settings_(settings), space_(space), pace_(pace), job_(settings, space, pace) {
  status_ = PlanPhases();
}

absl::Status Engine::PlanPhases() {
  TT_ASSIGN_OR_RETURN(baseline_tiling_, space_.Default());
  if (const std::optional<v1::Tiling> own_choice = JobKindOf(settings_.key)->OwnChoice()) {
    has_own_choice_ = true;
    if (std::optional<v1::Tiling> poor = space_.Control()) controls_.push_back(*std::move(poor));
    // The operator's own tiling may be as slow as the poor control, so the default is a second
    // control. Only if neither changes the time does the operator ignore its bank.
    controls_.push_back(std::exchange(baseline_tiling_, *own_choice));
  }

  if (!settings_.given) {
    TT_ASSIGN_OR_RETURN(std::vector<v1::Tiling> ranked, space_.Candidates());
    const Candidates& candidates = candidates_.emplace(settings_, space_, std::move(ranked),
                                                       baseline_tiling_, pace_.compiled_at_once);
    job_.log.summary().set_candidates_total(static_cast<int32_t>(candidates.size()));
    phases_ = {Phase::kBaseline, Phase::kSearch, Phase::kRace, Phase::kPlayoff};
    if (has_own_choice_) phases_.insert(phases_.begin() + 1, Phase::kControl);
    if (!space_.RivalName().empty()) phases_.insert(phases_.begin() + 1, Phase::kRival);
  } else if (IdentityOf(*settings_.given) == IdentityOf(baseline_tiling_)) {
    phases_ = {Phase::kBaseline, Phase::kPlayoff};
  } else if (has_own_choice_) {
    phases_ = {Phase::kBaseline, Phase::kControl, Phase::kGiven, Phase::kPlayoff};
  } else {
    // The given tiling goes first, so that a short budget is spent on what was asked for.
    phases_ = {Phase::kGiven, Phase::kBaseline, Phase::kPlayoff};
  }
  return absl::OkStatus();
}

std::optional<LaunchOrder> Engine::Ask(double elapsed) {
  job_.budget.set_elapsed(elapsed);
  while (status_.ok() && !phases_.empty()) {
    if (series_ == nullptr) series_ = Begin(phases_.front());
    if (series_ == nullptr) {
      phases_.pop_front();
    } else if (std::optional<LaunchOrder> order = series_->Ask()) {
      Complete(*order);
      return order;
    } else {
      EndSeries();
    }
  }
  return std::nullopt;
}

void Engine::Complete(LaunchOrder& order) const {
  const Budget& budget = job_.budget;
  const bool is_excused = pace_.charges_only_launches && !settings_.budget_seconds;
  order.latest_deadline = is_excused ? settings_.longest_open_budget_seconds : budget.HardStop();
  if (is_excused) order.deadline = order.latest_deadline;
  if (phases_.front() != Phase::kSearch || watching_) return;
  order.ahead = ahead_;
  if (pace_.charges_only_launches && settings_.budget_seconds && fastest_ != nullptr) {
    order.watchdog_seconds = std::min(
        order.watchdog_seconds,
        std::max(kOneLaunchShare * budget.seconds(), kOneLaunchChecks * fastest_->check_seconds));
  }
}

void Engine::Tell(const absl::StatusOr<LaunchResult>& result, double elapsed) {
  if (pace_.charges_only_launches && result.ok()) {
    // A library's own tuner times its whole list, and so does a job with an open budget.
    const bool is_listed = phases_.front() == Phase::kSearch && candidates_ &&
                           candidates_->IsListed(contenders_.back().tiling);
    const double charged =
        result->outcome == v1::OUTCOME_OK && !is_listed ? result->wall_seconds : 0;
    job_.budget.Excuse(std::max(elapsed - job_.budget.elapsed() - charged, 0.0));
  }
  job_.budget.set_elapsed(elapsed);
  if (result.ok()) {
    LaunchResult launch = *result;
    launch.disturbed = launch.disturbed && !settings_.assume_quiet;
    series_->Tell(launch);
  } else if (absl::IsDeadlineExceeded(result.status())) {
    series_->CutShort();
    out_of_time_ = true;
  } else {
    Stop(result.status());
  }
}

std::unique_ptr<Series> Engine::Begin(Phase phase) {
  const Budget& budget = job_.budget;
  switch (phase) {
    case Phase::kBaseline:
      if (playoff_.challenger != nullptr && playoff_.challenger->check_seconds >= budget.left())
        return nullptr;
      return Screen({.tiling = baseline_tiling_},
                    {.stage = v1::STAGE_SEARCH,
                     .stop_by = budget.seconds(),
                     .wait_until = has_own_choice_ ? budget.seconds() : 0,
                     .is_baseline = true});
    case Phase::kControl:
      return BeginControl();
    case Phase::kRival:
      return Screen(
          {.tiling = baseline_tiling_, .is_rival = true},
          {.stage = v1::STAGE_SEARCH, .stop_by = budget.elapsed() + kRivalShare * budget.left()});
    case Phase::kGiven:
      return Screen({.tiling = settings_.given.value_or(v1::Tiling())},
                    {.stage = v1::STAGE_SEARCH, .stop_by = budget.seconds()});
    case Phase::kSearch:
      return BeginTrial();
    case Phase::kRace:
      return BeginRace();
    case Phase::kPlayoff:
      if (!settings_.given) playoff_.challenger = race_.Winner();
      return std::make_unique<Rounds>(job_, playoff_.Plan(job_, pace_, race_.noise()));
  }
  return nullptr;
}

std::unique_ptr<Series> Engine::BeginControl() {
  return controls_.empty()
             ? nullptr
             : Screen({.tiling = controls_.front()}, {.stage = v1::STAGE_CONTROL,
                                                      .stop_by = job_.budget.seconds(),
                                                      .wait_until = job_.budget.seconds()});
}

std::unique_ptr<Series> Engine::BeginTrial() {
  const double trial_seconds = fastest_ != nullptr ? job_.planner.CheckSeconds(*fastest_) : 0;
  const int tried = candidates_ && pace_.compiled_at_once > 0
                        ? candidates_->variants_tried()
                        : job_.log.summary().candidates_tried();
  const bool has_tried_enough =
      !settings_.budget_seconds && tried >= pace_.most_candidates_in_open_budget;
  if (!candidates_ || has_tried_enough || job_.budget.elapsed() + trial_seconds >= SearchEnd())
    return nullptr;
  if (job_.disturbance.IsHopeless()) return nullptr;
  // The baseline and the tiling that lookups get now do not wait for a quiet device: even a job
  // that never finds one must have checked both.
  const bool waits = !candidates_->stored_is_untried();
  if (waits && WatchIsDue()) {
    watching_ = true;
    return std::make_unique<BaselineWatch>(job_, SearchEnd());
  }
  const v1::Tiling* next = candidates_->Next(*playoff_.baseline);
  if (next == nullptr) return nullptr;
  ahead_ = candidates_->CompiledWith(*next);
  job_.log.summary().set_candidates_total(static_cast<int32_t>(candidates_->size()));
  // A very slow candidate may take half of the time that is kept for the playoff, but no more.
  return Screen({.tiling = *next}, {.stage = v1::STAGE_SEARCH,
                                    .stop_by = (SearchEnd() + job_.budget.seconds()) / 2,
                                    .wait_until = waits ? SearchEnd() : 0});
}

bool Engine::WatchIsDue() const {
  return job_.baseline != nullptr &&
         job_.budget.elapsed() - watched_at_ >
             std::max(kSecondsBetweenWatches, kSamplesBetweenWatches * FinalSampleSeconds());
}

// What a user runs without tuning is the best of the list, so that is what a find has to beat.
void Engine::MakeBestListedTheBaseline() {
  for (Contender*& find : finds_) {
    if (candidates_ && candidates_->IsListed(find->tiling) &&
        (playoff_.baseline->failed || find->time_us < playoff_.baseline->time_us))
      std::swap(find, playoff_.baseline);
  }
  std::erase_if(finds_, [](const Contender* find) { return find->failed || find->disturbed; });
}

std::unique_ptr<Series> Engine::BeginRace() {
  if (space_.GoesBeyondList()) MakeBestListedTheBaseline();
  if (!pace_.races_slower_than_baseline) {
    std::erase_if(
        finds_, [&](const Contender* find) { return find->time_us >= playoff_.baseline->time_us; });
  }
  if (finds_.empty()) return nullptr;
  const double kept = std::max(kPlayoffShare * job_.budget.left(),
                               pace_.fewest_playoff_samples * FinalSampleSeconds());
  std::optional<Rounds::Plan> plan = race_.Plan(job_, pace_, finds_, job_.budget.seconds() - kept);
  return plan ? std::make_unique<Rounds>(job_, *std::move(plan)) : nullptr;
}

std::unique_ptr<Series> Engine::Screen(Contender contender, Screening::Plan plan) {
  job_.log.Report(plan.stage);
  // A job's first launch gets all the time there is, since without it the job has no answer.
  if (contenders_.empty()) plan.stop_by = job_.budget.HardStop();
  return std::make_unique<Screening>(job_, contenders_.emplace_back(std::move(contender)), plan);
}

void Engine::EndSeries() {
  std::exchange(series_, nullptr)->End();
  const Phase phase = phases_.front();
  if (phase != Phase::kControl && phase != Phase::kSearch) phases_.pop_front();
  if (std::exchange(watching_, false)) {
    watched_at_ = job_.budget.elapsed();
  } else if (phase != Phase::kRace && phase != Phase::kPlayoff) {
    Contender& screened = contenders_.back();
    const bool ran_out =
        screened.failed && (out_of_time_ || job_.budget.elapsed() >= job_.budget.HardStop());
    if (ran_out && contenders_.size() == 1) {
      Stop(job_.budget.TooShort(has_own_choice_
                                    ? "one launch had been checked, in a process of its own"
                                    : "one launch had been checked"));
    } else if (!screened.failed || !out_of_time_) {
      TakeScreened(phase, screened);
    }
  }
  if (out_of_time_) phases_.clear();
}

void Engine::TakeControl(const Contender& control) {
  controls_.pop_front();
  if (control.disturbed || playoff_.baseline->disturbed) {
    phases_.clear();  // A disturbed control shows neither an effect nor the lack of one.
  } else if (ShowsEffect(control, *playoff_.baseline)) {
    controls_.clear();
  } else if (controls_.empty()) {
    job_.log.summary().set_entry_ignored(true);
    phases_.clear();
  }
}

void Engine::TakeScreened(Phase phase, Contender& screened) {
  if (phase == Phase::kRival) {
    playoff_.rival = &screened;
    return;
  }
  if (phase == Phase::kControl) return TakeControl(screened);

  v1::SearchSummary& summary = job_.log.summary();
  if (!candidates_ || candidates_->Report(screened))
    summary.set_candidates_tried(summary.candidates_tried() + 1);
  if (!screened.failed && (fastest_ == nullptr || screened.time_us < fastest_->time_us))
    fastest_ = &screened;
  if (phase == Phase::kBaseline) {
    playoff_.baseline = &screened;
    if (!screened.failed) job_.log.progress().set_default_time_us(screened.time_us);
    if (!screened.failed && !settings_.assume_quiet) job_.baseline = &screened;
    // Without the baseline's time, no control can show whether a stock operator reads its bank.
    if (screened.failed && screened.disturbed) {
      phases_.clear();
    } else if (screened.failed && has_own_choice_) {
      Stop(absl::AbortedError("with no entry, the operator failed with " +
                              job_.log.FailureOf(screened.tiling)));
    }
  } else if (phase == Phase::kGiven) {
    playoff_.challenger = &screened;
    if (screened.failed) phases_.clear();
  } else if (candidates_ && candidates_->IsStored(screened.tiling)) {
    playoff_.stored = &screened;
  } else if (!screened.failed && !screened.disturbed) {
    finds_.push_back(&screened);
  }
}

double Engine::FinalSampleSeconds() const {
  return job_.planner.SampleSeconds(playoff_.baseline->failed ? *fastest_ : *playoff_.baseline);
}

double Engine::SearchEnd() const {
  const double budget = job_.budget.seconds();
  if (fastest_ == nullptr) return kSearchShareWhileAllFail * budget;
  const double sample = FinalSampleSeconds();
  const double kept = std::clamp(kFinalShare * budget, pace_.fewest_final_samples * sample,
                                 pace_.most_final_samples * sample);
  return budget - std::min(kept + pace_.final_checks * job_.planner.CheckSeconds(*fastest_),
                           pace_.largest_final_share * budget);
}

JobResult Engine::Finish() {
  if (!status_.ok()) return {.answer = status_, .trials = job_.log.trials()};
  job_.log.Report(v1::STAGE_PLAYOFF);
  Verdict verdict(settings_, space_, job_, playoff_);
  if (!candidates_) {
    const bool is_baseline =
        settings_.given && IdentityOf(*settings_.given) == IdentityOf(baseline_tiling_);
    return {.answer = verdict.ForGiven(is_baseline ? playoff_.baseline : playoff_.challenger),
            .trials = job_.log.trials()};
  }
  JobResult result = verdict.ForSearch({.has_own_choice = has_own_choice_,
                                        .converged = candidates_->converged(),
                                        .has_finds = !finds_.empty(),
                                        .stored_is_untried = candidates_->stored_is_untried()});
  result.trials = job_.log.trials();
  // The last report tells watchers of a disturbance even if the stored record stays.
  job_.log.Report(v1::STAGE_PLAYOFF);
  return result;
}

}  // namespace tiletune
