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
constexpr size_t kLendersAsked = 3;

// Seeds may come from further away than borrowed tilings, because a seed is measured before it is
// served.
constexpr double kSeedingReach = 3;
// Each seed costs one trial, so the number of seeds trades a good start against the search's
// budget.
constexpr size_t kMostSeeds = 4;

// The prior may rate an adapted tiling up to 15% slower than the default before the tiling is
// refused, because the prior is inexact.
constexpr double kPriorTolerance = 1.15;

// Whether adapting a lender's tiling has made the tiling clearly slower than the default. The
// lender's measured gain shows how far the prior misjudges the lender's tiling, and the prior's
// rating of the adapted tiling is corrected by that error.
bool WorseThanDefault(const Catalog& catalog, const v1::Answer& lender,
                      double prior_against_default) {
  if (prior_against_default <= kPriorTolerance) return false;
  const auto space = catalog.MakeSpace(KeyOf(lender));
  const auto default_tiling = space.ok() ? (*space)->Default() : space.status();
  if (!default_tiling.ok()) return true;
  const double error = (*space)->PriorCost(lender.tiling()) / (*space)->PriorCost(*default_tiling) *
                       (lender.has_gain() ? lender.gain().ratio() : 1);
  return prior_against_default / error > kPriorTolerance;
}

}  // namespace

absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query) {
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog.MakeKey(query));
  if (std::optional<v1::Answer> record = index.Find(key)) return *std::move(record);
  if (key.kernel_version().empty()) key.set_kernel_version(index.LatestKnobVersion(key.kernel()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space->Default());
  v1::Answer answer;
  v1::NearWinners unchecked;
  for (const v1::Answer& lender : index.Near(key, kBorrowingReach, false, kLendersAsked)) {
    if (!space->MayBorrowFrom(lender)) continue;
    if (!space->KnowsItsRules()) *unchecked.add_tilings() = lender.tiling();
    const std::optional<v1::Tiling> tiling = space->Adapt(lender.problem(), lender.tiling());
    if (!tiling || WorseThanDefault(catalog, lender,
                                    space->PriorCost(*tiling) / space->PriorCost(default_tiling))) {
      continue;
    }
    answer = space->MakeAnswer(key, v1::SOURCE_BORROWED, *tiling);
    *answer.mutable_borrowed_from() = KeyOf(lender);
    break;
  }
  if (!answer.has_tiling()) answer = space->MakeAnswer(key, v1::SOURCE_DEFAULT, default_tiling);
  if (!unchecked.tilings().empty()) *answer.mutable_near_winners() = std::move(unchecked);
  if (std::optional<v1::Query> other = index.FindElsewhere(key))
    *answer.mutable_measured_for() = *std::move(other);
  return answer;
}

absl::StatusOr<std::unique_ptr<Space>> SpaceToJudge(const Catalog& catalog, const v1::Query& key,
                                                    const v1::Tiling& tiling) {
  absl::StatusOr<std::unique_ptr<Space>> space = catalog.MakeSpace(key);
  if (space.ok() || tiling.has_knobs()) return space;
  v1::Query built_in = key;
  built_in.clear_kernel();
  TT_ASSIGN_OR_RETURN(built_in, catalog.MakeKey(built_in));
  return catalog.MakeSpace(built_in);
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
