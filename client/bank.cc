#include "tiletune/bank.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/line_reader.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "base/unique_fd.h"
#include "kernels/stock_operator.h"

namespace tiletune {
namespace {

namespace fs = std::filesystem;

// The records that go into one file of a bank, by their entries' ids.
using Winners = std::map<uint32_t, const v1::Answer*>;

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
    const v1::Answer*& held = files[record.ascend().bank_file()][stock->EntryId(record.problem())];
    if (held == nullptr || Saving(record) > Saving(*held)) held = &record;
  }
  return files;
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot make ", path.string(), ": ", error.message()));
}

absl::Status Merge(const fs::path& path, const Winners& winners, BankSummary& summary) {
  TT_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  // The bank's folder is locked, since two writers would otherwise lose each other's entries.
  const UniqueFd lock(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot lock " + path.parent_path().string());
  }
  const StockOperator& stock = *FindStockOperator(winners.begin()->second->kernel());
  // The lines to write, by their ids.
  std::map<uint32_t, std::string> lines;
  for (const auto& [id, record] : winners) {
    lines[id] = record->ascend().bank_entry();
    if (!record->ascend().has_twin_bank_entry()) continue;
    const std::string& twin = record->ascend().twin_bank_entry();
    TT_ASSIGN_OR_RETURN(const std::optional<uint32_t> twin_id, stock.IdOfLine(twin));
    if (twin_id) lines[*twin_id] = twin;
  }
  std::string text;
  const auto keep = [&](absl::string_view old, int64_t /*number*/) {
    TT_ASSIGN_OR_RETURN(const std::optional<uint32_t> id, stock.IdOfLine(old));
    if (const auto line = id ? lines.find(*id) : lines.end(); line != lines.end()) {
      if (absl::StripAsciiWhitespace(old) != line->second) ++summary.replaced;
      return absl::OkStatus();
    }
    absl::StrAppend(&text, absl::StripAsciiWhitespace(old), "\n");
    ++summary.kept;
    return absl::OkStatus();
  };
  if (std::error_code ignored; fs::exists(path, ignored)) {
    TT_RETURN_IF_ERROR(ForEachLine(path, keep));
  }
  for (const auto& [id, line] : lines) absl::StrAppend(&text, line, "\n");
  summary.written += std::ssize(lines);
  return ReplaceFile(path, text);
}

}  // namespace

absl::StatusOr<BankSummary> WriteBank(const std::string& folder,
                                      const std::vector<v1::Answer>& records) {
  TT_RETURN_IF_ERROR(MakeFolder(folder));
  std::error_code ignored;
  BankSummary summary = {.folder = fs::canonical(folder, ignored)};
  for (const auto& [file, winners] : WinnersByFile(records)) {
    const fs::path relative = file;
    if (relative.is_absolute() || std::ranges::count(relative, "..") > 0) {
      return absl::InvalidArgumentError(absl::StrCat("bank_file ", file, " leaves the bank"));
    }
    TT_RETURN_IF_ERROR(Merge(folder / relative, winners, summary));
  }
  return summary;
}

}  // namespace tiletune
