#include "server/lookup/lookup.h"

#include <utility>

#include "base/status_macros.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// One doubling of one size, and room for another epilogue or kernel version.
constexpr double kBorrowingReach = 1.25;
constexpr size_t kLendersAsked = 3;

// A seed is measured before it is believed, so it may come from further away.
constexpr double kSeedingReach = 3;
constexpr size_t kMostSeeds = 4;

// By the prior, an adapted tiling may be this much slower than the default, since the prior errs.
constexpr double kPriorTolerance = 1.15;

// The lender's measured gain says how wrong the prior is about its tiling. If even with that
// correction the adapted one looks clearly worse than the default, adapting it has spoiled it.
bool Spoiled(const Catalog& catalog, const v1::Answer& lender, double prior_against_default) {
  if (prior_against_default <= kPriorTolerance) return false;
  const auto space = catalog.MakeSpace(KeyOf(lender));
  const auto heuristic = space.ok() ? (*space)->Default() : space.status();
  if (!heuristic.ok()) return true;
  const double error = (*space)->PriorCost(lender.tiling()) / (*space)->PriorCost(*heuristic) *
                       (lender.has_gain() ? lender.gain().ratio() : 1);
  return prior_against_default / error > kPriorTolerance;
}

}  // namespace

absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query) {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(query));
  if (std::optional<v1::Answer> record = index.Find(key)) return *std::move(record);
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling heuristic, space->Default());
  for (const v1::Answer& lender : index.Near(key, kBorrowingReach, false, kLendersAsked)) {
    const std::optional<v1::Tiling> tiling = space->Adapt(lender.problem(), lender.tiling());
    if (!tiling ||
        Spoiled(catalog, lender, space->PriorCost(*tiling) / space->PriorCost(heuristic))) {
      continue;
    }
    v1::Answer answer = space->MakeAnswer(key, v1::SOURCE_BORROWED, *tiling);
    *answer.mutable_borrowed_from() = KeyOf(lender);
    return answer;
  }
  return space->MakeAnswer(key, v1::SOURCE_DEFAULT, heuristic);
}

std::vector<v1::Tiling> SeedsFor(const RecordIndex& index, const v1::Query& key,
                                 const Space& space) {
  std::vector<v1::Tiling> seeds;
  for (const v1::Answer& record : index.Near(key, kSeedingReach, true, kMostSeeds)) {
    if (auto tiling = space.Adapt(record.problem(), record.tiling())) {
      seeds.push_back(*std::move(tiling));
    }
  }
  return seeds;
}

}  // namespace tiletune
