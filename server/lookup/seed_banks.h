#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/space.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"

namespace tiletune {

// Entries of others' knowledge banks, the vendor's or AOE's. They are only ever tried, not served.
class SeedBanks {
 public:
  // Each path is a bank's file, or a folder with MatMulV3's banks anywhere below it.
  static absl::StatusOr<SeedBanks> Load(const std::vector<std::string>& paths);

  size_t size() const { return entries_.size(); }

  // The entries of the nearest problems, made legal for this one.
  std::vector<v1::Tiling> SeedsFor(const v1::Query& key, const Space& space) const;

 private:
  absl::Status AddFile(const std::string& path);

  std::vector<BankEntry> entries_;
};

}  // namespace tiletune
