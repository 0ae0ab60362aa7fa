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

  // Sets the file's current line, which NoteRow records; 0 for a note that is of no line.
  void set_line(int64_t line) { line_ = line; }
  int64_t line() const { return line_; }

  // If `keeps_type`, the options' type does not replace the problem's.
  absl::Status Add(WorkItem item, bool keeps_type = false);

  // Says that the problems' weights and the skipped times add up to all of a trace's time, which
  // the notes call `whole`. If none of that time is a problem's, the problems are weighed by
  // arithmetic.
  void EndTrace(const std::string& whole);

  // Counts a row of a profile towards Workload::profiled_us.
  void AddProfiled(double time_us) {
    workload_.profiled_us = workload_.profiled_us.value_or(0) + time_us;
  }

  // Counts a row under a reason, such as "skipped: not a matmul or softmax".
  void NoteRow(const std::string& reason, int64_t rows = 1);
  // Counts a matmul or softmax that is left out for a reason.
  void SkipRow(const std::string& reason);
  // The same for rows that ran for a time.
  void SkipTimed(const std::string& reason, double time_us, int64_t rows = 1);
  void Note(const std::string& text);
  // Notes a part of a model that gives no problems, though it has matmuls or softmaxes.
  void NoteLeftOut(const std::string& part);

  void NoteDamaged(const std::string& what) {
    Note("damaged: " + what);
    workload_.is_partial = workload_.is_damaged = true;
  }

  Workload Finish() &&;

 private:
  struct Tally {
    int64_t rows = 0;
    int64_t first_line = 0;
    double time_us = 0;
  };

  Tally& Count(const std::string& reason, int64_t rows);
  bool IsWanted(const WorkItem& item) const;

  const WorkloadOptions& options_;
  Workload workload_;
  absl::flat_hash_map<std::string, size_t> positions_;
  std::map<std::string, Tally> tallies_;
  int64_t line_ = 0;
  int64_t unwanted_ = 0;
  // The time of which the notes give shares, its name, and the part of it that was skipped.
  double all_us_ = 0, skipped_us_ = 0;
  std::string whole_ = "the time of matmuls and softmaxes";
};

// A rough measure of a problem's time, to weigh it by where a file gives none.
double WorkOf(const v1::Problem& problem);

}  // namespace tiletune::workload
