#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/space.h"
#include "kernels/stock_operator.h"

namespace tiletune {

// The entries of banks that others have tuned, such as the vendor's. A job tries them early; they
// are never served without being measured.
class SeedBanks {
 public:
  // Each path is a bank's file, or a folder with stock operators' banks anywhere below it.
  static absl::StatusOr<SeedBanks> Load(const std::vector<std::string>& paths);

  size_t size() const { return size_; }

  // The tilings of the entries whose problems are nearest to the key's, made legal for the key.
  std::vector<v1::Tiling> SeedsFor(const v1::Query& key, const Space& space) const;

 private:
  absl::Status AddFile(const std::string& path);

  std::map<const StockOperator*, std::vector<BankSeed>> seeds_;
  size_t size_ = 0;
};

}  // namespace tiletune
