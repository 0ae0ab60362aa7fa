// The knowledge bank that `tiletune run` gives its command. The vendor's loader reads only one bank
// besides the toolkit's, and if it cannot open a file of that one for writing, it drops the
// toolkit's entries too. So the command gets a writable copy of the user's bank, with ours added.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune::run {

// The variable that names a bank to the vendor's loader.
constexpr const char* kBankVariable = "TUNE_BANK_PATH";

class PrivateBank {
 public:
  // Whether the user's own TUNE_BANK_PATH, left as it is, would cost the command some entries.
  static bool IsNeededAnyway();

  // Fills `folder` from the banks that this process's environment names, and from `ours`. The
  // user's line for a key is the one that counts, and of `ours`, the last bank's.
  static absl::StatusOr<PrivateBank> Make(const std::filesystem::path& folder,
                                          const std::vector<std::string>& ours);

  // Moves the bank to `elsewhere` if the command has written to it, as AOE does, and says so.
  void KeepIfChanged(const std::filesystem::path& elsewhere) const;

 private:
  explicit PrivateBank(std::filesystem::path folder);

  std::filesystem::path folder_;
  std::map<std::filesystem::path, uint64_t> fingerprints_;
};

// INVALID_ARGUMENT unless the folder that --bank names holds a bank.
absl::Status RequireBankFolder(const std::string& folder);

}  // namespace tiletune::run
