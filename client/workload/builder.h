#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "api/limits.h"
#include "client/workload/workload.h"

namespace tiletune::workload {

// Gathers what a reader finds: it applies the options, checks each problem and merges duplicates.
class Builder {
 public:
  explicit Builder(const WorkloadOptions& options) : options_(options) {}

  const WorkloadOptions& options() const { return options_; }

  // Sets the file's current line, which NoteRow records.
  void set_line(int64_t line) { line_ = line; }

  absl::Status Add(WorkItem item);

  // Counts a row of a profile towards Workload::profiled_us.
  void AddProfiled(double time_us) {
    workload_.profiled_us = workload_.profiled_us.value_or(0) + time_us;
  }

  // Counts a row under a reason, such as "skipped: not a matmul or softmax".
  void NoteRow(const std::string& reason);
  void Note(const std::string& text);

  Workload Finish() &&;

 private:
  struct Tally {
    int64_t rows = 0;
    int64_t first_line = 0;
  };

  const WorkloadOptions& options_;
  Workload workload_;
  absl::flat_hash_map<std::string, size_t> positions_;
  std::map<std::string, Tally> tallies_;
  int64_t line_ = 0;
};

// A rough measure of a problem's time, to weigh it by where a file gives none.
double WorkOf(const v1::Problem& problem);

}  // namespace tiletune::workload
