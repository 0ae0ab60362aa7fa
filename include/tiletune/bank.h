// Writes CANN knowledge banks, through which unmodified models get tuned tilings. Link
// tiletune::client.
//
// Each file of a bank is replaced whole or not at all, and a line that tiletune did not write is
// never replaced. Serve a bank with `tiletune run --bank`. Several processes may write to one bank
// at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

struct BankSummary {
  std::string folder;  // The bank's absolute path.
  int64_t written = 0;
  int64_t replaced = 0;  // Older, different entries of tiletune's whose keys were written again.
  int64_t kept = 0;      // Entries for other keys, which the rewritten files keep.
  int64_t yielded = 0;   // Entries that were not written, since another tool's line has their key.
};

// Adds the entries of stock operators' measured records to the bank in `folder`, and ignores other
// records. Of a target's kernel versions only the one measured last counts, and of problems that
// share a key, the one that saves most time.
absl::StatusOr<BankSummary> WriteBank(const std::string& folder,
                                      const std::vector<v1::Answer>& records);

}  // namespace tiletune
