#include "answers/borrowing.h"

#include <utility>

#include "base/status_macros.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// A lookup borrows from problems at most one doubling of one size away, with room for another
// epilogue or kernel version.
constexpr double kBorrowingReach = 1.25;
// A lookup tries the three nearest records. More records would find a usable tiling more often, but
// would slow down every miss.
constexpr size_t kNeighboursAsked = 3;

// Seeds may come from further away than borrowed tilings, because a seed is measured before it is
// served.
constexpr double kSeedingReach = 3;
// Each seed costs one trial, so the number of seeds trades a good start against the search's
// budget.
constexpr size_t kMostSeeds = 4;

// The prior may rate an adapted tiling up to 15% slower than the default before the tiling is
// refused, because the prior is inexact.
constexpr double kPriorTolerance = 1.15;

// Whether adapting a neighbour's tiling has made the tiling clearly slower than the default. The
// neighbour's measured gain shows how far the prior misjudges the neighbour's tiling, and the
// prior's rating of the adapted tiling is corrected by that error.
bool WorseThanDefault(const Catalog& catalog, const v1::Answer& neighbour,
                      double prior_against_default) {
  if (prior_against_default <= kPriorTolerance) return false;
  const auto space = catalog.MakeSpace(KeyOf(neighbour));
  const auto default_tiling = space.ok() ? (*space)->Default() : space.status();
  if (!default_tiling.ok()) return true;
  const double error = (*space)->PriorCost(neighbour.tiling()) /
                       (*space)->PriorCost(*default_tiling) *
                       (neighbour.has_gain() ? neighbour.gain().ratio() : 1);
  return prior_against_default / error > kPriorTolerance;
}

}  // namespace

absl::StatusOr<v1::Answer> BorrowOrDefault(const Catalog& catalog, const RecordIndex& index,
                                           const v1::Query& key) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space->Default());
  v1::NearWinners unchecked;
  for (const v1::Answer& neighbour : index.Near(key, kBorrowingReach, false, kNeighboursAsked)) {
    if (!space->MayBorrowFrom(neighbour.kernel_version())) continue;
    if (!space->KnowsItsRules()) *unchecked.add_tilings() = neighbour.tiling();
    const std::optional<v1::Tiling> tiling = space->Adapt(neighbour.problem(), neighbour.tiling());
    if (!tiling || space->NeedsProof(*tiling) ||
        WorseThanDefault(catalog, neighbour,
                         space->PriorCost(*tiling) / space->PriorCost(default_tiling))) {
      continue;
    }
    v1::Answer answer = space->MakeAnswer(key, v1::SOURCE_BORROWED, *tiling);
    *answer.mutable_borrowed_from() = KeyOf(neighbour);
    return answer;
  }
  v1::Answer answer = space->MakeAnswer(key, v1::SOURCE_DEFAULT, default_tiling);
  if (!unchecked.tilings().empty()) *answer.mutable_near_winners() = std::move(unchecked);
  return answer;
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
