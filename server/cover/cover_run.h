#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "ops/layers.h"
#include "server/cover/layer_cover.h"
#include "server/jobs/sweep.h"

namespace tiletune {

// A sweep that gives each of its layers a table. A layer's jobs follow from each other, so each
// device works on a layer of its own.
class CoverRun final : public Sweep, private CoverJobs {
 public:
  CoverRun(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep)
      : Sweep(catalog, records, scheduler, std::move(sweep)) {}

  absl::Status Plan() override;
  bool has_work() const override { return planned_ > 0; }
  absl::Status Run(Job& job) override;

 private:
  struct Task {
    v1::Query key;  // The heaviest of the group's keys.
    KeyGroup group;
    double weight = 0;
  };

  void SingleOutProvisional(const std::vector<v1::Query>& keys,
                            std::vector<KeyGroup>& groups) const;
  bool NeedsWork(const Task& task) const;
  // The next task, and its seconds if the sweep has a total budget.
  std::optional<std::pair<Task, std::optional<double>>> Take();
  // Returns whether other work disturbed the result.
  absl::StatusOr<bool> Do(const Task& task, std::optional<double> seconds);
  void Work();
  void Report() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Job::Snapshot> RunJob(JobSpec spec, std::optional<double> budget_seconds);

  absl::StatusOr<v1::Answer> Tune(const v1::Query& key,
                                  std::optional<double> budget_seconds) override;
  absl::StatusOr<std::vector<v1::Trial>> Compare(const v1::Query& key,
                                                 const std::vector<v1::Tiling>& contenders,
                                                 std::optional<double> budget_seconds) override;
  bool IsFatal(const absl::Status& error) const override;
  double Now() const override { return Elapsed(); }

  size_t planned_ = 0;
  size_t lanes_ = 1;  // The number of layers that are worked on at once.
  Job* job_ = nullptr;
  // While the sweep runs, this also guards the progress.
  Mutex mutex_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  absl::Status write_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
