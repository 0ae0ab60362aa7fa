// What the commands say about records that are less than they seem.
#pragma once

#include <cstdint>
#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune::cli {

// Counts the provisional ones among the records that a command shows or ships.
class ProvisionalCount {
 public:
  void Add(const v1::Answer& answer);

  // Says on standard error how many records were provisional, if any were.
  void Warn() const;

 private:
  int64_t records_ = 0;
  int64_t provisional_ = 0;
};

// For an answer with `measured_for`: which target or version has a record, and which was asked for.
// Empty for any other answer.
std::string DescribeMeasuredFor(const v1::Answer& answer);

// What a gate accepts. Every gate accepts a quiet measured answer.
struct Gate {
  bool takes_covered = false;
  bool needs_quiet = false;
};

// Why an answer does not pass a gate; empty if it does.
std::string WhyGateFails(const v1::Answer& answer, Gate gate);

}  // namespace tiletune::cli
