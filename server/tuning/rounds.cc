#include "server/tuning/rounds.h"

#include <algorithm>
#include <utility>

#include "server/measure/statistics.h"

namespace tiletune {

Rounds::Rounds(JobState& job, Plan plan) : job_(job), plan_(std::move(plan)), order_(plan_.field) {
  for (Contender* contender : order_) contender->samples.clear();
}

std::optional<LaunchOrder> Rounds::Ask() {
  if (turn_ == 0 && !checked_) {
    if (order_.empty() || rounds_ == plan_.most_rounds || !RoundFits()) return std::nullopt;
    job_.log.Report(plan_.stage);
  }
  const double deadline = job_.budget.HardStop();
  return checking_round() && !checked_ ? job_.planner.CheckOrder(*order_[turn_], deadline)
                                       : job_.planner.SampleOrder(*order_[turn_], deadline);
}

void Rounds::Tell(const LaunchResult& result) {
  Contender& contender = *order_[turn_];
  const bool is_check = checking_round() && !checked_;
  if (result.outcome == v1::OUTCOME_TIMED_OUT && job_.budget.elapsed() >= job_.budget.HardStop()) {
    return CutShort();
  }
  // The checked launch of a fast kernel only verifies its output, which no other work can spoil.
  const bool only_checks =
      is_check && result.outcome == v1::OUTCOME_OK && !job_.planner.IsSlow(result.time_us);
  bool disturbed = result.disturbed && !only_checks;
  if (!disturbed && !only_checks && result.outcome == v1::OUTCOME_OK &&
      &contender == job_.baseline) {
    disturbed = job_.disturbance.NoteBaseline(result.time_us);
  }
  if (disturbed) {
    job_.disturbance.NoteLost(result.wall_seconds);
    return Repeat(contender);
  }
  job_.disturbance.NoteKept(result.wall_seconds);
  if (result.outcome != v1::OUTCOME_OK) {
    contender.failed = true;
    job_.log.Add(plan_.stage, contender, result, 0);
  } else if (only_checks) {
    checked_ = true;
    return;
  } else {
    if (!is_check) contender.NoteSampleSeconds(result.wall_seconds);
    contender.samples.push_back(result.time_us);
  }
  NextTurn();
}

void Rounds::CutShort() {
  DropRound();
  order_.clear();
}

void Rounds::Repeat(const Contender& contender) {
  if (job_.disturbance.IsHopeless() ||
      !job_.budget.Fits(job_.planner.SampleSeconds(contender), plan_.stop_by)) {
    CutShort();
  } else if (plan_.repeats_whole_rounds) {
    DropRound();
  }
}

// The samples of an unfinished round are dropped, so that all contenders keep equally many.
void Rounds::DropRound() {
  std::erase_if(order_, [](const Contender* contender) { return contender->failed; });
  for (Contender* contender : order_) contender->samples.resize(rounds_);
  turn_ = 0;
  checked_ = false;
}

void Rounds::End() {
  for (Contender* contender : plan_.field) {
    if (contender->failed) contender->samples.clear();
    if (contender->samples.empty()) continue;
    contender->time_us = Median(contender->samples);
    contender->disturbed = false;
    job_.log.Add(plan_.stage, *contender, {.time_us = contender->time_us},
                 contender->samples.size());
  }
}

bool Rounds::RoundFits() const {
  double seconds = 0;
  for (const Contender* contender : order_) {
    if (checking_round()) seconds += job_.planner.CheckSeconds(*contender);
    if (!checking_round() || !job_.planner.IsSlow(contender->time_us)) {
      seconds += job_.planner.SampleSeconds(*contender);
    }
  }
  return job_.budget.Fits(seconds, std::min(plan_.stop_by, job_.budget.seconds()));
}

void Rounds::NextTurn() {
  checked_ = false;
  if (++turn_ < order_.size()) return;
  turn_ = 0;
  ++rounds_;
  std::erase_if(order_, [](const Contender* contender) { return contender->failed; });
  if (!order_.empty() && plan_.judge) order_ = plan_.judge(order_);
  std::ranges::reverse(order_);
}

}  // namespace tiletune
