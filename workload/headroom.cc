#include "workload/headroom.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/model/attainable.h"
#include "kernels/stock_operator.h"
#include "ops/problem.h"

namespace tiletune {
namespace {

// A problem within this ratio of its bound has nothing that tuning is likely to win: on a real
// chip, the vendor's large aligned products lie up to 1.16 times above theirs, and no entry beat
// them.
constexpr double kNearBound = 1.2;

std::string RouteOf(const Headroom& headroom, const ascend::Soc& soc, const v1::Problem& problem) {
  if (headroom.time_us() < kNearBound * headroom.bound_us) return "none";
  const StockOperator* stock = FindStockOperator(headroom.item.name);
  if (stock == nullptr || soc.arch != ascend::kArch910B || !stock->RequireTunable(problem).ok())
    return "own kernel";
  if (stock->NeedsConfirmation())
    return absl::StrCat("own kernel, or ", stock->name(), " bank if confirmed");
  // The profile has settled which operator runs the problem, so the only doubt left is whether an
  // operator that has no other beside it reads its bank.
  const bool has_sibling = std::ranges::any_of(StockOperators(), [&](const StockOperator* other) {
    return other != stock && other->ReachOf(problem) != Reach::kNever;
  });
  return has_sibling || stock->ReachOf(problem) >= Reach::kLikely ? stock->name() + " bank"
                                                                  : "own kernel";
}

}  // namespace

absl::StatusOr<std::vector<Headroom>> HeadroomOf(const std::vector<WorkItem>& items,
                                                 const std::string& target) {
  TT_ASSIGN_OR_RETURN(const ascend::Soc soc, ascend::FindSoc(target));
  std::vector<Headroom> all;
  for (const WorkItem& item : items) {
    TT_ASSIGN_OR_RETURN(const v1::Problem problem, CanonicalProblem(item.query.problem()));
    const ascend::Attainable bound = ascend::AttainableTime(soc, problem);
    Headroom& headroom =
        all.emplace_back(Headroom{.item = item, .bound_us = bound.time_us, .limit = bound.limit});
    headroom.route = RouteOf(headroom, soc, problem);
  }
  return all;
}

}  // namespace tiletune
