#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/jobs/scheduler.h"
#include "server/jobs/sweep_plan.h"

namespace tiletune {

// One sweep, from its request to its last job. Its public methods are used by one thread at a time.
class Sweep {
 public:
  virtual ~Sweep() = default;

  // Lists the problems to tune. Fails if none of them is valid, since the request itself is then
  // wrong.
  virtual absl::Status Plan() = 0;

  // Whether Plan found anything to tune.
  virtual bool has_work() const = 0;
  const v1::SweepProgress& progress() const { return progress_; }
  void set_id(int64_t id) { sweep_.id = id; }

  // Returns CANCELLED if the job was stopped, or the error of a database that cannot be written.
  virtual absl::Status Run(Job& job) = 0;

 protected:
  // How soon a sweep notices that it was cancelled, or that a job on another device has ended.
  static constexpr double kPollSeconds = 0.1;
  // No job of a sweep gets a shorter budget than this, which would not even cover its set-up.
  static constexpr double kShortestBudgetSeconds = 0.05;

  Sweep(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep);

  // The request's distinct keys with their weights. Those that are invalid fail or are skipped.
  absl::StatusOr<std::vector<SweepPlan::Task>> ReadTasks();
  JobSpec SpecFor(const v1::Query& key) const;
  // Whether a key needs no job.
  bool IsDone(const v1::Query& key) const;
  // Whether this sweep stored something before the daemon restarted.
  bool IsOwn(const v1::Answer& stored) const;
  double Elapsed() const;
  double SecondsLeft() const;
  void SaveTimeSpent();
  // Counts a key that could not be tuned: as skipped, if the request allows that, or as failed.
  void Refuse(const v1::Query& key, const absl::Status& error);
  void Fail(const v1::Query& query, const absl::Status& error);

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  db::Sweep sweep_;
  v1::SweepProgress progress_;

 private:
  void Skip() { progress_.set_skipped(progress_.skipped() + 1); }

  // The identities of the keys that the sweep may not skip.
  absl::flat_hash_set<std::string> required_;
  double started_;
};

}  // namespace tiletune
