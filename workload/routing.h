// Decides which stock operator will run each problem of a workload.
#pragma once

#include <string>
#include <vector>

#include "kernels/stock_operator.h"
#include "workload/workload.h"

namespace tiletune {

// The stock operators whose banks a problem may reach, in the order in which to try them.
struct Route {
  std::vector<const StockOperator*> operators;
  std::string obstacle;  // Why the problem reaches no bank, or not that of its likeliest operator.
};

// Whether a profile's operator does more than the problem that is read from it, as GroupedMatmul
// does. Its time is then not that problem's, and no route replaces it.
bool IsFusedOperator(absl::string_view name);

// Routes each item of a workload. An item's kernel decides if it has one, then the operator that a
// profile names for it, and else the vendor's open gates.
std::vector<Route> RoutesOf(const std::vector<WorkItem>& items);

// Of the items that share an entry of a bank, keeps the heaviest, with the weight of them all. A
// bank would drop the others' results. The heaviest items come first.
std::vector<WorkItem> JoinSharedEntries(std::vector<WorkItem> items);

}  // namespace tiletune
