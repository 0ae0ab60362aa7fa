#include "server/lookup/seed_banks.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/line_reader.h"
#include "base/status_macros.h"
#include "ops/problem.h"

namespace tiletune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 100000;
constexpr size_t kMostSeeds = 3;
constexpr double kReach = 3;  // In doublings of the sizes.

absl::StatusOr<std::vector<std::string>> BanksAt(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return std::vector{path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator item(path, error); !error && item != end(item);
       item.increment(error)) {
    if (item->path().string().ends_with("_MatMulV3_runtime_kb.json")) files.push_back(item->path());
  }
  if (!error && !files.empty()) {
    std::ranges::sort(files);
    return files;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": ", error ? error.message() : "it holds no *_MatMulV3_runtime_kb.json"));
}

// Adapting divides by these.
bool HasSizes(const BankEntry& entry) {
  const BankKnowledge& k = entry.knowledge;
  v1::Problem problem;
  *problem.mutable_matmul() = entry.key.Problem();
  return std::min({k.used_cores, k.single_core_m, k.single_core_n, k.single_core_k, k.base_m,
                   k.base_n, k.base_k}) > 0 &&
         CanonicaliseProblem(problem).ok() && RequireBankKey(problem).ok();
}

double Doublings(int64_t a, int64_t b) {
  return std::abs(std::log2(static_cast<double>(a) / static_cast<double>(b)));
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
  return ForEachLine(path, [&](absl::string_view text, int64_t /*number*/) {
    TT_ASSIGN_OR_RETURN(const BankLine line, BankLine::Parse(text));
    if (!line.entry.ok() || !line.entry->knowledge.Tiling() || !HasSizes(*line.entry)) {
      return absl::OkStatus();
    }
    if (entries_.size() == kMostEntries) {
      return absl::InvalidArgumentError(absl::StrCat("more than ", kMostEntries, " entries"));
    }
    entries_.push_back(*line.entry);
    return absl::OkStatus();
  });
}

std::vector<v1::Tiling> SeedBanks::SeedsFor(const v1::Query& key, const Space& space) const {
  if (!IsStock(key)) return {};
  const BankKey wanted = BankKey::Of(key.problem().matmul());
  std::vector<std::pair<double, size_t>> near;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const BankKey& other = entries_[i].key;
    const double distance =
        Doublings(other.m, wanted.m) + Doublings(other.n, wanted.n) + Doublings(other.k, wanted.k);
    if (other.a_dtype == wanted.a_dtype && other.trans_a == wanted.trans_a &&
        other.trans_b == wanted.trans_b && distance <= kReach) {
      near.emplace_back(other == wanted ? -1 : distance, i);
    }
  }
  std::ranges::sort(near);
  std::vector<v1::Tiling> seeds;
  for (const auto& [distance, index] : near) {
    if (seeds.size() == kMostSeeds) break;
    v1::Problem problem;
    *problem.mutable_matmul() = entries_[index].key.Problem();
    v1::Tiling tiling;
    *tiling.mutable_matmul() = entries_[index].knowledge.Tiling().value_or(v1::MatmulTiling());
    if (distance < 0 && space.Explain(tiling).empty()) {
      seeds.push_back(std::move(tiling));
    } else if (std::optional<v1::Tiling> adapted = space.Adapt(problem, tiling)) {
      seeds.push_back(*std::move(adapted));
    }
  }
  return seeds;
}

}  // namespace tiletune
