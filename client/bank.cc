#include "tiletune/bank.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "base/unique_fd.h"
#include "client/bank_file.h"
#include "kernels/stock_operator.h"

namespace tiletune {
namespace {

namespace fs = std::filesystem;

// The records that go into one file of a bank, by their entries' ids and whole keys.
using Winners = std::map<std::pair<uint32_t, std::string>, const v1::Answer*>;

double Saving(const v1::Answer& record) { return record.default_time_us() - record.time_us(); }

std::map<std::string, Winners> WinnersByFile(const std::vector<v1::Answer>& records) {
  const auto time_of = [](const v1::Answer& record) {
    return std::pair(record.provenance().time().seconds(), record.provenance().time().nanos());
  };
  // The newest record of each target and stock operator, whose kernel version is the one that
  // counts.
  std::map<std::pair<std::string, std::string>, const v1::Answer*> latest;
  for (const v1::Answer& record : records) {
    const v1::Answer*& held = latest[{record.target(), record.kernel()}];
    if (held == nullptr || time_of(record) > time_of(*held)) held = &record;
  }
  std::map<std::string, Winners> files;
  for (const v1::Answer& record : records) {
    const StockOperator* stock = FindStockOperator(record.kernel());
    const bool is_served =
        record.source() == v1::SOURCE_MEASURED || record.source() == v1::SOURCE_COVERED;
    if (!is_served || stock == nullptr || !record.ascend().has_bank_entry() ||
        !stock->RequireTunable(record.problem()).ok() ||
        record.kernel_version() != latest[{record.target(), record.kernel()}]->kernel_version()) {
      continue;
    }
    const std::string key =
        stock->KeyOfLine(record.ascend().bank_entry()).value_or(std::nullopt).value_or("");
    const v1::Answer*& held =
        files[record.ascend().bank_file()][{stock->EntryId(record.problem()), key}];
    if (held == nullptr || Saving(record) > Saving(*held)) held = &record;
  }
  return files;
}

absl::Status Merge(const fs::path& bank, const fs::path& name, const Winners& winners,
                   BankSummary& summary) {
  const fs::path folder = (bank / name).parent_path();
  TT_RETURN_IF_ERROR(MakeBankFolder(folder));
  // The bank's folder is locked, since two writers would otherwise lose each other's entries.
  const UniqueFd lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0)
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot lock " + folder.string());
  BankFile file(*FindStockOperator(winners.begin()->second->kernel()), name);
  TT_RETURN_IF_ERROR(file.Read(bank));
  int64_t written = 0;
  for (const auto& [key, record] : winners) {
    const v1::AscendLaunch& launch = record->ascend();
    for (const std::string& line : {launch.bank_entry(), launch.twin_bank_entry()}) {
      if (line.empty()) continue;
      TT_ASSIGN_OR_RETURN(const BankFile::Fate fate, file.AddOurs(line));
      ++(fate == BankFile::Fate::kYielded ? summary.yielded : written);
      if (fate == BankFile::Fate::kReplaced) ++summary.replaced;
    }
  }
  summary.written += written;
  summary.kept += file.size() - written;
  return file.Write(bank);
}

}  // namespace

absl::StatusOr<BankSummary> WriteBank(const std::string& folder,
                                      const std::vector<v1::Answer>& records) {
  TT_RETURN_IF_ERROR(MakeBankFolder(folder));
  std::error_code ignored;
  BankSummary summary = {.folder = fs::canonical(folder, ignored)};
  for (const auto& [file, winners] : WinnersByFile(records)) {
    const fs::path relative = file;
    if (relative.is_absolute() || std::ranges::count(relative, "..") > 0) {
      return absl::InvalidArgumentError(absl::StrCat("bank_file ", file, " leaves the bank"));
    }
    TT_RETURN_IF_ERROR(Merge(folder, relative, winners, summary));
  }
  return summary;
}

}  // namespace tiletune
