#include "client/run/private_bank.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "client/bank_file.h"
#include "client/cli/output.h"

namespace tiletune::run {
namespace {

namespace fs = std::filesystem;

// The vendor's tools write at most three levels below a chip's folder. The bound ends a loop of
// links.
constexpr int kDeepestBankFolder = 4;

fs::path PathInVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsWrittenByTiletune(const fs::path& bank) {
  std::error_code ignored;
  return fs::is_directory(bank / kOwnLinesFolder, ignored);
}

// The banks that the vendor's tools would read without `run`. They look only in the first place
// that is named, but a bank that tiletune wrote was not named in order to hide the others.
std::vector<fs::path> BanksOfUser() {
  std::vector<fs::path> banks;
  if (const fs::path named = PathInVariable(kBankVariable); !named.empty()) {
    banks.push_back(named);
    if (!IsWrittenByTiletune(named)) return banks;
  }
  if (const fs::path cache = PathInVariable("ASCEND_CACHE_PATH"); !cache.empty()) {
    banks.push_back(cache / "aoe_data");
  } else if (const fs::path home = PathInVariable("HOME"); !home.empty()) {
    // Older toolkits use "latest". TUNE_BANK_PATH stands for the folders of both kinds.
    for (const char* toolkit : {"cann", "latest"}) {
      for (const char* kind : {"op", "graph"})
        banks.push_back(home / "Ascend" / toolkit / "data/aoe/custom" / kind);
    }
  }
  return banks;
}

// The files in a bank's folders for chips, relative to the bank. Links are followed, since a
// ConfigMap is mounted as links. What this user may not enter, the loader could not read either.
std::vector<fs::path> FilesOfBank(const fs::path& bank) {
  std::vector<fs::path> files;
  std::error_code error;
  std::error_code ignored;
  const auto options = fs::directory_options::follow_directory_symlink |
                       fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator item(bank, options, error); !error && item != end(item);
       item.increment(error)) {
    const fs::path name = item->path().lexically_relative(bank);
    const bool is_for_chip = name.string().starts_with("Ascend");
    if (!is_for_chip || item.depth() >= kDeepestBankFolder) item.disable_recursion_pending();
    if (is_for_chip && item.depth() > 0 && item->is_regular_file(ignored)) files.push_back(name);
  }
  return files;
}

const StockOperator* OperatorOfBankFile(const fs::path& name) {
  for (const StockOperator* op : StockOperators()) {
    if (name.string().ends_with(op->BankFileSuffix())) return op;
  }
  return nullptr;
}

std::map<fs::path, uint64_t> FingerprintsOfBank(const fs::path& bank) {
  std::map<fs::path, uint64_t> fingerprints;
  for (const fs::path& name : FilesOfBank(bank))
    fingerprints[name] = Fingerprint(ReadWholeFile(bank / name).value_or(""));
  return fingerprints;
}

class BankJoiner {
 public:
  explicit BankJoiner(fs::path folder) : folder_(std::move(folder)) {}

  absl::Status Add(const fs::path& bank, bool is_ours) {
    for (const fs::path& name : FilesOfBank(bank)) {
      if (!is_ours && access((bank / name).c_str(), R_OK) != 0) {
        cli::Warn((bank / name).string() + " cannot be read, so its entries are not served");
      } else if (const StockOperator* op = OperatorOfBankFile(name)) {
        TT_RETURN_IF_ERROR(files_.try_emplace(name, *op, name).first->second.Join(bank, is_ours));
      } else if (copied_.insert(name).second) {
        TT_ASSIGN_OR_RETURN(const std::string contents, ReadWholeFile(bank / name));
        TT_RETURN_IF_ERROR(MakeBankFolder((folder_ / name).parent_path()));
        TT_RETURN_IF_ERROR(ReplaceFile(folder_ / name, contents));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Finish() const {
    for (const auto& [name, file] : files_) {
      TT_RETURN_IF_ERROR(file.Write(folder_));
      const std::string title = name.filename();
      if (file.damaged() > 0)
        cli::Warn(absl::StrCat(title, ": ", file.damaged(), " damaged lines are not served"));
      if (file.yielded() > 0) {
        cli::Warn(absl::StrCat(title, ": ", file.yielded(),
                               " tuned entries are not served, since your bank has lines for "
                               "their keys"));
      }
    }
    return MakeBankFolder(folder_);
  }

 private:
  fs::path folder_;
  std::map<fs::path, BankFile> files_;
  std::set<fs::path> copied_;  // Other operators' files, of which the first bank's counts.
};

}  // namespace

PrivateBank::PrivateBank(fs::path folder)
    : folder_(std::move(folder)), fingerprints_(FingerprintsOfBank(folder_)) {}

bool PrivateBank::IsNeededAnyway() {
  const fs::path named = PathInVariable(kBankVariable);
  // The mode counts too, since a command that root starts may go on as another user.
  const auto is_read_only = [&](const fs::path& name) {
    std::error_code ignored;
    return access((named / name).c_str(), W_OK) != 0 ||
           (fs::status(named / name, ignored).permissions() & fs::perms::owner_write) ==
               fs::perms::none;
  };
  return !named.empty() &&
         (IsWrittenByTiletune(named) || std::ranges::any_of(FilesOfBank(named), is_read_only));
}

absl::StatusOr<PrivateBank> PrivateBank::Make(const fs::path& folder,
                                              const std::vector<std::string>& ours) {
  BankJoiner joiner(folder);
  for (const fs::path& bank : BanksOfUser())
    TT_RETURN_IF_ERROR(joiner.Add(bank, /*is_ours=*/false));
  for (const std::string& bank : ours) TT_RETURN_IF_ERROR(joiner.Add(bank, /*is_ours=*/true));
  TT_RETURN_IF_ERROR(joiner.Finish());
  return PrivateBank(folder);
}

void PrivateBank::KeepIfChanged(const fs::path& elsewhere) const {
  const std::map<fs::path, uint64_t> now = FingerprintsOfBank(folder_);
  if (std::ranges::includes(fingerprints_, now)) return;
  std::error_code error;
  fs::permissions(folder_, fs::perms::owner_all, error);
  fs::rename(folder_, elsewhere, error);
  cli::Warn("the command wrote to its bank, which " +
            (error ? "cannot be kept: " + error.message() : "is kept in " + elsewhere.string()));
}

absl::Status RequireBankFolder(const std::string& folder) {
  if (!FilesOfBank(folder).empty() || IsWrittenByTiletune(folder)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "--bank ", folder, " is no bank: it has no file like Ascend910B3/unified_bank/*"));
}

}  // namespace tiletune::run
