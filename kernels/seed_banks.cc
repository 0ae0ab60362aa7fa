#include "kernels/seed_banks.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/line_reader.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

namespace fs = std::filesystem;

// Bounds the daemon's memory. The vendor's own banks have a few hundred entries.
constexpr size_t kMostEntries = 100000;
// Each seed costs a start of the stock operator, so a job gets only the nearest few.
constexpr size_t kMostBankSeeds = 3;
// An entry is tried only for problems within this many doublings of its sizes, as a stored winner
// is.
constexpr double kReach = 3;

bool IsBank(const std::string& path) {
  return std::ranges::any_of(StockOperators(), [&](const StockOperator* op) {
    return path.ends_with(op->BankFileSuffix());
  });
}

std::string BankPatterns() {
  return absl::StrJoin(StockOperators(), " or ", [](std::string* out, const StockOperator* op) {
    absl::StrAppend(out, "*", op->BankFileSuffix());
  });
}

absl::StatusOr<std::vector<std::string>> BanksAt(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return std::vector{path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator item(path, error); !error && item != end(item);
       item.increment(error)) {
    if (IsBank(item->path())) files.push_back(item->path());
  }
  if (!error && !files.empty()) {
    std::ranges::sort(files);
    return files;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": ", error ? error.message() : "it holds no " + BankPatterns()));
}

}  // namespace

absl::StatusOr<SeedBanks> SeedBanks::Load(const std::vector<std::string>& paths) {
  SeedBanks banks;
  for (const std::string& path : paths) {
    TT_ASSIGN_OR_RETURN(const std::vector<std::string> files, BanksAt(path));
    for (const std::string& file : files) TT_RETURN_IF_ERROR(banks.AddFile(file));
  }
  return banks;
}

absl::Status SeedBanks::AddFile(const std::string& path) {
  return ForEachLine(path, [&](absl::string_view line, int64_t /*number*/) {
    // A line is damaged only if no stock operator can read it.
    absl::Status damage;
    bool readable = false;
    for (const StockOperator* op : StockOperators()) {
      absl::StatusOr<std::optional<BankSeed>> read = op->ReadSeed(line);
      damage.Update(read.status());
      readable = readable || read.ok();
      std::optional<BankSeed> seed = std::move(read).value_or(std::nullopt);
      if (!seed) continue;
      if (++size_ > kMostEntries)
        return absl::InvalidArgumentError(absl::StrCat("more than ", kMostEntries, " entries"));
      seeds_[op].push_back(*std::move(seed));
    }
    return readable ? absl::OkStatus() : damage;
  });
}

std::vector<v1::Tiling> SeedBanks::SeedsFor(const v1::Query& key, const Space& space) const {
  const auto found = seeds_.find(FindStockOperator(key.kernel()));
  if (found == seeds_.end()) return {};
  const auto& [op, entries] = *found;
  // The entry for the problem's own id comes first, with a distance below all others.
  const uint32_t own_id = op->EntryId(key.problem());
  std::vector<std::pair<double, size_t>> near;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::optional<double> distance = op->Distance(entries[i], key.problem());
    if (distance && *distance <= kReach)
      near.emplace_back(entries[i].id == own_id ? -1 : *distance, i);
  }
  std::ranges::sort(near);

  std::vector<v1::Tiling> seeds;
  for (const auto& [distance, index] : near) {
    if (seeds.size() == kMostBankSeeds) break;
    const BankSeed& entry = entries[index];
    if (distance < 0 && space.Explain(entry.tiling).empty()) {
      seeds.push_back(entry.tiling);
    } else if (std::optional<v1::Tiling> adapted = space.Adapt(entry.problem, entry.tiling)) {
      seeds.push_back(*std::move(adapted));
    }
  }
  return seeds;
}

}  // namespace tiletune
