#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "api/limits.h"
#include "workload/workload.h"

namespace tiletune::workload {

// Gathers what a reader finds: it applies the options, checks each problem and merges duplicates.
class Builder {
 public:
  explicit Builder(const WorkloadOptions& options) : options_(options) {}

  const WorkloadOptions& options() const { return options_; }

  // Sets the file's current line, which NoteRow records.
  void set_line(int64_t line) { line_ = line; }

  // If `keeps_type`, the options' type does not replace the problem's.
  absl::Status Add(WorkItem item, bool keeps_type = false);

  // Replaces the times by which the problems were weighed with their calls' arithmetic.
  void WeighByWork();

  // Counts a row of a profile towards Workload::profiled_us.
  void AddProfiled(double time_us) {
    workload_.profiled_us = workload_.profiled_us.value_or(0) + time_us;
  }

  // Counts a row under a reason, such as "skipped: not a matmul or softmax".
  void NoteRow(const std::string& reason);
  // Counts a matmul or softmax that ran for a time, and that is left out for a reason.
  void SkipTimed(const std::string& reason, double time_us);
  void Note(const std::string& text);
  // Notes a part of a model that gives no problems, though it has matmuls or softmaxes.
  void NoteLeftOut(const std::string& part);

  Workload Finish() &&;

 private:
  struct Tally {
    int64_t rows = 0;
    int64_t first_line = 0;
    double time_us = 0;
  };

  Tally& Count(const std::string& reason);
  bool IsWanted(const WorkItem& item) const;

  const WorkloadOptions& options_;
  Workload workload_;
  absl::flat_hash_map<std::string, size_t> positions_;
  std::map<std::string, Tally> tallies_;
  int64_t line_ = 0;
  int64_t unwanted_ = 0;
  // The time of all matmuls and softmaxes, and of those that were skipped.
  double all_us_ = 0, skipped_us_ = 0;
};

// A rough measure of a problem's time, to weigh it by where a file gives none.
double WorkOf(const v1::Problem& problem);

}  // namespace tiletune::workload
