// Writes CANN knowledge banks, through which unmodified models get tuned tilings. Link
// tiletune::client.
//
// Each file of a bank is replaced whole or not at all, and other tools' entries in it are kept.
// Several processes may write to one bank at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

struct BankSummary {
  std::string folder;  // The bank's absolute path, which is the value for TUNE_BANK_PATH.
  int64_t written = 0;
  int64_t replaced = 0;  // The number of older, different entries whose keys were written again.
  int64_t kept = 0;      // Entries for other keys, which the rewritten files keep.
};

// Adds the entries of stock operators' measured records to the bank in `folder`, and ignores other
// records. Of a target's kernel versions only the one measured last counts, and of problems that
// share a key, the one that saves most time.
absl::StatusOr<BankSummary> WriteBank(const std::string& folder,
                                      const std::vector<v1::Answer>& records);

}  // namespace tiletune
