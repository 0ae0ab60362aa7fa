#include "workload/headroom.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/model/attainable.h"
#include "kernels/stock_operator.h"
#include "ops/problem.h"
#include "workload/routing.h"

namespace tiletune {
namespace {

// A problem within this ratio of its bound has nothing that tuning is likely to win: on a real
// chip, the vendor's large aligned products lie up to 1.16 times above theirs, and no entry beat
// them.
constexpr double kNearBound = 1.2;
// The prospect is high where such shapes usually take at least twice their bound.
constexpr double kFarFromBound = 2;

// The median ratio of time to bound among like shapes, in the 322 public times of the vendor's
// matmuls that docs/ascend.md credits. It ranks problems, and is never shown as a time.
double UsualRatio(const v1::Problem& problem, double bound_us) {
  // For bounds below 20 us, below 100 us, and above.
  constexpr std::array kOfRegular = {2.5, 1.5, 1.1};
  constexpr std::array kOfAwkward = {3.0, 2.8, 1.6};
  const v1::Matmul& p = problem.matmul();
  const bool is_awkward =
      problem.has_matmul() && (p.n() % 16 != 0 || p.k() % 16 != 0 || p.n() < 256 || p.k() > 20000);
  const size_t size = (bound_us < 20 ? 0 : 1) + (bound_us < 100 ? 0 : 1);
  return (is_awkward ? kOfAwkward : kOfRegular)[size];
}

std::string LikeliestOperator(const v1::Problem& problem, const Route& route, bool is_fused) {
  if (is_fused) return problem.has_matmul() ? "GroupedMatmul" : "fused attention";
  if (!route.operators.empty()) return route.operators.front()->name();
  if (problem.has_softmax()) return "SoftmaxV2";
  return problem.matmul().batch() > 1 ? "BatchMatMulV3" : "unknown";
}

// Sets the route of a problem that has time to give.
void ChooseMeans(const ascend::Soc& soc, const v1::Problem& problem, const Route& route,
                 Headroom& headroom) {
  headroom.means = Headroom::Means::kOwnKernel;
  headroom.route = "own kernel";
  if (soc.arch != ascend::kArch910B || route.operators.empty()) return;
  const StockOperator* stock = route.operators.front();
  if (stock != FindStockOperator(headroom.runs_on)) return;
  // With the operator settled, the only doubt left is whether one that has no other beside it reads
  // its bank.
  const bool has_sibling = std::ranges::any_of(StockOperators(), [&](const StockOperator* other) {
    return other != stock && other->ReachOf(problem) != Reach::kNever;
  });
  if (!has_sibling && stock->ReachOf(problem) < Reach::kLikely) return;
  headroom.means = Headroom::Means::kBank;
  headroom.route = stock->NeedsConfirmation()
                       ? absl::StrCat("own kernel, or ", stock->name(), " bank if confirmed")
                       : stock->name() + " bank";
}

Headroom ProfiledHeadroom(const ascend::Soc& soc, const WorkItem& item, const v1::Problem& problem,
                          const Route& route) {
  Headroom headroom = {.item = item, .runs_on = item.name, .route = "none"};
  const double plain_calls = item.calls - item.fused_calls;
  if (plain_calls <= 0) {
    headroom.time_us = item.weight / item.calls;
    return headroom;
  }
  const ascend::Attainable bound = ascend::AttainableTime(soc, problem);
  const double time_us = (item.weight - item.fused_weight) / plain_calls;
  headroom.item.calls = plain_calls;
  headroom.time_us = time_us;
  headroom.bound_us = bound.time_us;
  headroom.limit = bound.limit;
  if (time_us < kNearBound * bound.time_us) return headroom;
  ChooseMeans(soc, problem, route, headroom);
  headroom.weight = headroom.saving_us = plain_calls * (time_us - bound.time_us);
  return headroom;
}

Headroom UnmeasuredHeadroom(const ascend::Soc& soc, const WorkItem& item,
                            const v1::Problem& problem, const Route& route) {
  const ascend::Attainable bound = ascend::AttainableTime(soc, problem);
  const bool is_named = IsFusedOperator(item.name);
  const bool is_fused = is_named || item.is_only_fused();
  Headroom headroom = {
      .item = item,
      .runs_on = is_named ? item.name : LikeliestOperator(problem, route, is_fused),
      .route = "none",
      .bound_us = bound.time_us,
      .limit = bound.limit};
  if (is_fused) return headroom;
  ChooseMeans(soc, problem, route, headroom);
  const double ratio = UsualRatio(problem, bound.time_us);
  headroom.prospect = ratio < kNearBound ? "low" : ratio < kFarFromBound ? "medium" : "high";
  if (ratio < kNearBound) return headroom;
  // A record's weights count calls. Where no calls are known, a weight is a share of the time.
  const double calls = item.runs_on_stock ? item.weight : item.calls - item.fused_calls;
  const double time = calls > 0 ? calls * bound.time_us * ratio : item.weight;
  headroom.weight = time * (1 - 1 / ratio);
  return headroom;
}

}  // namespace

absl::StatusOr<std::vector<Headroom>> HeadroomOf(const Workload& workload,
                                                 const std::string& target) {
  TT_ASSIGN_OR_RETURN(const ascend::Soc soc, ascend::FindSoc(target));
  const std::vector<Route> routes = RoutesOf(workload.items);
  std::vector<Headroom> all;
  double given = 0;
  double gains = 0;
  for (size_t i = 0; i < workload.items.size(); ++i) {
    const WorkItem& item = workload.items[i];
    TT_ASSIGN_OR_RETURN(const v1::Problem problem, CanonicalProblem(item.query.problem()));
    if (!problem.has_matmul() && !problem.has_softmax()) {
      all.push_back({.item = item,
                     .runs_on = item.name.empty() ? item.query.kernel() : item.name,
                     .means = Headroom::Means::kOwnKernel,
                     .route = "its own knobs",
                     .weight = item.weight});
      continue;
    }
    all.push_back(workload.profiled_us ? ProfiledHeadroom(soc, item, problem, routes[i])
                                       : UnmeasuredHeadroom(soc, item, problem, routes[i]));
    given += item.weight;
    gains += all.back().weight;
  }
  // The problems that have a bound keep their joint weight against those that have none.
  for (Headroom& headroom : all) {
    if (headroom.bound_us && gains > 0) headroom.weight *= given / gains;
  }
  return all;
}

}  // namespace tiletune
