#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "server/search/search.h"
#include "server/tuning/tuner.h"

namespace tiletune {

// One problem's job on a stock operator, where each tiling needs a new process. It says which
// tiling to visit next, and is told the result: first no entry, then a control, a search, a
// shortlist and a playoff. It launches nothing and reads no clock.
class BankSearch {
 public:
  // With `given`, only that tiling is timed against no entry. The arguments outlive this object.
  BankSearch(const Assignment& assignment, const TuneOptions& options, const Space& space,
             const v1::Tiling* given = nullptr);

  const Assignment& assignment() const { return assignment_; }
  double SecondsLeft() const { return std::min(budget_, limit_) - spent_; }

  // Leaves it at most this much of its budget, until the next call.
  void Limit(double seconds) { limit_ = spent_ + seconds; }

  // The answer whose entry is to be visited next. Nothing once the job is over.
  std::optional<v1::Answer> Next();

  // Device time counts against the budget, whether or not it led to a result.
  void Charge(double seconds) { spent_ += seconds; }
  void Report(const LaunchResult& result);

  // Ends the job with an error. After DEADLINE_EXCEEDED it gives what it has found instead.
  void Stop(const absl::Status& reason);

  JobResult Finish();

 private:
  struct Visit {
    v1::Stage stage;
    Contender* contender;
    std::optional<size_t> candidate;
  };

  absl::Status ListCandidates();
  void Plan();
  void PlanControl();
  void PlanTrial();
  void PlanShortlist();
  void PlanPlayoff();
  void PlanRounds(v1::Stage stage, std::vector<Contender*> field, int most);
  Contender& Enter(v1::Stage stage, v1::Tiling tiling, std::optional<size_t> candidate = {});
  double VisitsLeft() const;
  void Log(const Visit& visit, const LaunchResult& result);
  absl::StatusOr<v1::Answer> Decide();
  absl::StatusOr<v1::Answer> DecideGiven() const;
  absl::Status Failure(const char* what, const Contender& contender) const;
  v1::SearchSummary& summary() { return *progress_.mutable_search(); }

  const Assignment& assignment_;
  const TuneOptions& options_;
  const Space& space_;
  const v1::Tiling* given_;
  double budget_;
  double limit_ = budget_;
  double spent_ = 0;
  absl::Status status_;
  v1::Stage stage_ = v1::STAGE_CONTROL;
  std::deque<v1::Tiling> controls_;
  std::deque<Visit> planned_;
  std::vector<v1::Tiling> candidates_;
  std::deque<size_t> opening_;  // Candidates that are tried before the search chooses.
  std::unique_ptr<Search> search_;
  std::deque<Contender> contenders_;  // What the pointers below point to.
  Contender* baseline_ = nullptr;
  Contender* control_ = nullptr;
  Contender* incumbent_ = nullptr;
  Contender* challenger_ = nullptr;
  std::vector<Contender*> rivals_;
  bool undecided_ = false;
  v1::Progress progress_;
  std::vector<v1::Trial> trials_;
};

}  // namespace tiletune
