#include "workload/routing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ops/problem.h"

namespace tiletune {
namespace {

// An entry that a bank must not hold: its operator and its id.
using Leaks = std::set<std::pair<const StockOperator*, uint32_t>>;

std::vector<const StockOperator*> CandidatesFor(const WorkItem& item, const v1::Problem& problem) {
  const std::string& kernel = item.query.kernel();
  if (const StockOperator* named = FindStockOperator(kernel.empty() ? item.name : kernel))
    return {named};
  if (!kernel.empty()) return {};
  std::vector<const StockOperator*> candidates(StockOperators().begin(), StockOperators().end());
  const auto reach = [&](const StockOperator* op) { return op->ReachOf(problem); };
  std::ranges::stable_sort(candidates, std::greater(), reach);
  // A problem that is no operator's kind keeps the first, which says why not.
  candidates.resize(std::max<size_t>(
      std::ranges::find(candidates, Reach::kNever, reach) - candidates.begin(), 1));
  return candidates;
}

Route RouteOf(const WorkItem& item, const v1::Problem& problem, const Leaks& leaks) {
  if (item.query.kernel().empty() && IsFusedOperator(item.name))
    return {.obstacle = item.name + " reads no bank"};
  if (item.query.kernel().empty() && item.is_only_fused())
    return {.obstacle = "a server runs it inside a larger kernel, which reads no bank"};
  const std::vector<const StockOperator*> candidates = CandidatesFor(item, problem);
  if (candidates.empty()) return {.obstacle = item.query.kernel() + " is no stock operator"};
  Route route;
  for (const StockOperator* op : candidates) {
    std::string obstacle(op->RequireTunable(problem).message());
    if (obstacle.empty() && leaks.contains({op, op->EntryId(problem)}))
      obstacle =
          absl::StrCat("a batch of the same sizes would read ", op->name(), "'s entry by mistake");
    if (obstacle.empty()) route.operators.push_back(op);
    if (route.obstacle.empty()) route.obstacle = obstacle;
  }
  return route;
}

}  // namespace

bool IsFusedOperator(absl::string_view name) {
  return absl::StartsWithIgnoreCase(name, "GroupedMatmul") ||
         absl::StartsWithIgnoreCase(name, "TransposeBatchMatMul") ||
         absl::StartsWithIgnoreCase(name, "ScaledMaskedSoftmax");
}

std::vector<Route> RoutesOf(const std::vector<WorkItem>& items) {
  std::vector<v1::Problem> problems;
  Leaks leaks;
  for (const WorkItem& item : items) {
    const v1::Problem& problem =
        problems.emplace_back(CanonicalProblem(item.query.problem()).value_or(v1::Problem()));
    for (const StockOperator* op : StockOperators()) {
      if (const std::optional<uint32_t> id = op->LeakingId(problem)) leaks.emplace(op, *id);
    }
  }
  std::vector<Route> routes;
  routes.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) routes.push_back(RouteOf(items[i], problems[i], leaks));
  return routes;
}

std::vector<WorkItem> JoinSharedEntries(std::vector<WorkItem> items) {
  std::ranges::stable_sort(items, std::greater(), &WorkItem::weight);
  const std::vector<Route> routes = RoutesOf(items);
  std::map<std::tuple<std::string, const StockOperator*, uint32_t>, size_t> places;
  std::vector<WorkItem> joined;
  for (size_t i = 0; i < items.size(); ++i) {
    const v1::Query& query = items[i].query;
    const absl::StatusOr<v1::Problem> problem = CanonicalProblem(query.problem());
    size_t place = joined.size();
    if (problem.ok() && !routes[i].operators.empty()) {
      const StockOperator* op = routes[i].operators.front();
      place = places.try_emplace({query.target(), op, op->EntryId(*problem)}, place).first->second;
    }
    if (place < joined.size()) {
      joined[place].weight += items[i].weight;
    } else {
      joined.push_back(std::move(items[i]));
    }
  }
  return joined;
}

}  // namespace tiletune
