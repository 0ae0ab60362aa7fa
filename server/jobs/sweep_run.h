#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/jobs/scheduler.h"
#include "server/jobs/sweep_plan.h"

namespace tiletune {

// One sweep, from its request to its last job. It is used by one thread at a time.
class SweepRun {
 public:
  SweepRun(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep);

  // Lists the problems to tune. Fails if none of them is valid, since the request itself is then
  // wrong.
  absl::Status Plan();

  // Whether Plan found anything to tune.
  bool has_work() const { return plan_.left() > 0; }
  const v1::SweepProgress& progress() const { return progress_; }
  void set_id(int64_t id) { sweep_.id = id; }

  // Returns CANCELLED if the job was stopped, or the error of a database that cannot be written.
  absl::Status Run(Job& job);

 private:
  JobSpec SpecFor(const v1::Query& key) const;
  bool IsDone(const v1::Query& key) const;
  double Elapsed() const;
  double SecondsLeft() const;
  bool HasRoom(const std::string& target, size_t devices) const;
  void Feed(const std::string& target);
  absl::StatusOr<std::shared_ptr<Job>> Submit(const v1::Query& key, double share);
  bool Collect(Job& child, const Job& job);
  void StopChildren();
  void Fail(const v1::Query& query, const absl::Status& error);
  void Skip() { progress_.set_skipped(progress_.skipped() + 1); }
  void Report(Job& job);

  const Catalog& catalog_;
  Records& records_;
  Scheduler& scheduler_;
  db::Sweep sweep_;
  SweepPlan plan_{std::vector<SweepPlan::Task>()};
  v1::SweepProgress progress_;
  // The identities of the keys that the sweep may not skip.
  absl::flat_hash_set<std::string> required_;
  std::vector<std::shared_ptr<Job>> running_;
  // For each target, the problem and its share of the time that are waiting for room in the queue.
  std::map<std::string, std::pair<v1::Query, double>> held_back_;
  // For each target, the device time that stock operators' jobs have used or may still use. Those
  // jobs take turns on a device, so the wall clock does not show what they have been granted.
  absl::flat_hash_map<std::string, double> promised_;
  absl::Status write_error_;
  double started_;
};

}  // namespace tiletune
