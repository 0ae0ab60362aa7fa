#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/jobs/sweep.h"

namespace tiletune {

// A sweep that gives each of its problems a record.
class SweepRun final : public Sweep {
 public:
  SweepRun(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep)
      : Sweep(catalog, records, scheduler, std::move(sweep)) {}

  absl::Status Plan() override;
  bool has_work() const override { return plan_.left() > 0; }
  absl::Status Run(Job& job) override;

 private:
  bool HasRoom(const std::string& target, size_t devices) const;
  void Feed(const std::string& target);
  absl::StatusOr<std::shared_ptr<Job>> Submit(const v1::Query& key, double share);
  bool Collect(Job& child, const Job& job);
  void StopChildren();
  void Report(Job& job);

  SweepPlan plan_{std::vector<SweepPlan::Task>()};
  std::vector<std::shared_ptr<Job>> running_;
  // For each target, the problem and its share of the time that are waiting for room in the queue.
  std::map<std::string, std::pair<v1::Query, double>> held_back_;
  // For each target, the device time that stock operators' jobs have used or may still use. Those
  // jobs take turns on a device, so the wall clock does not show what they have been granted.
  absl::flat_hash_map<std::string, double> promised_;
  absl::Status write_error_;
};

}  // namespace tiletune
