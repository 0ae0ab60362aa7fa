#pragma once

#include <functional>
#include <string>

#include "base/still_wanted.h"
#include "kernels/catalog.h"
#include "server/jobs/scheduler.h"
#include "server/worker/worker_device.h"

namespace tiletune {

// Runs a back end's probes on one device, whose lock the caller holds.
class DeviceExam {
 public:
  using Report = std::function<absl::Status(const v1::Finding&)>;

  DeviceExam(const Catalog& catalog, const Backend& backend, const SchedulerOptions& options,
             const v1::Device& device, const Report& report, const StillWanted& still_wanted);

  // Launches every kernel family, and tries an entry in every bank. A thorough exam tries all of
  // each bank's probes. The error is that of `report`.
  absl::Status RunProbes(bool thorough);

  // Runs a short search of `seconds` on each of the problems of the back end's plan, and examines
  // the device's timing on the first.
  absl::Status RunSearches(double seconds);

 private:
  absl::Status RunFamilies(const v1::Query& key);
  absl::StatusOr<std::string> Launch(const Space& space, const v1::Tiling& tiling);
  absl::Status RunStockOperator(const std::vector<v1::Query>& keys, bool thorough);
  absl::StatusOr<std::string> TryEntry(const v1::Query& key);
  absl::Status ExamineBank(const v1::Query& key);
  absl::StatusOr<std::string> TimeEntry(const v1::Query& key, const v1::Answer& entry);
  absl::StatusOr<std::string> Search(const v1::Query& key, double seconds);
  absl::Status Note(const std::string& step, const absl::StatusOr<std::string>& result,
                    const std::string& advice);

  const Catalog& catalog_;
  const DoctorPlan plan_;
  const v1::Device& description_;
  const Report& report_;
  bool assume_quiet_;
  WorkerDevice device_;
  bool faulty_ = false;
};

}  // namespace tiletune
