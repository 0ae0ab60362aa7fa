// CANN knowledge banks, through which unmodified models get tuned tilings.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

struct BankSummary {
  std::string folder;  // Absolute: the value for TUNE_BANK_PATH.
  int64_t written = 0;
  int64_t replaced = 0;  // Different entries that were there for the same keys.
  int64_t kept = 0;      // Other entries of the files that were written.
};

// Adds the measured winners among the records to the bank in `folder`, replacing each file
// atomically. Of a target's kernel versions only the one measured last counts, and of problems that
// share a key, the one that saves most time.
absl::StatusOr<BankSummary> WriteBank(const std::string& folder,
                                      const std::vector<v1::Answer>& records);

}  // namespace tiletune
