#include "workload/grids.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/parse.h"
#include "base/status_macros.h"

namespace tiletune::workload {
namespace {

// The most problems that all grids of a file may expand to, duplicates included. It bounds the time
// that reading takes, as kMaxWorkloadProblems bounds the memory.
constexpr int64_t kMostExpanded = int64_t{50} * kMaxWorkloadProblems;
// Each problem of a grid has a copy of the row's other cells, which take under 100 bytes as a rule.
constexpr size_t kMostRepeatedBytes = 1024;
// Bounds the memory of a long list that has a grid near its top.
constexpr size_t kMostHeldRows = kMaxWorkloadProblems;

}  // namespace

absl::Status Grids::Add(const Operator& op, WorkItem item, std::vector<SizeList> lists) {
  double problems = 1;
  for (const SizeList& list : lists) problems *= static_cast<double>(list.sizes.size());
  if (problems > kMaxWorkloadProblems) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the row expands to %.0f problems; the limit is %d", problems, kMaxWorkloadProblems));
  }
  if (problems > 1 && item.name.size() + item.query.ByteSizeLong() > kMostRepeatedBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "in a row that expands, the other cells may have at most ", kMostRepeatedBytes, " bytes"));
  }
  Grid grid = {.op = &op,
               .item = std::move(item),
               .lists = std::move(lists),
               .problems = static_cast<int64_t>(problems),
               .line = builder_.line()};
  if (grid.problems == 1 && held_.empty()) return Expand(grid);
  if (grid.problems > 1) expanded_ += grid.problems;
  if (expanded_ > kMostExpanded) {
    return absl::ResourceExhaustedError(absl::StrCat("the rows up to this one expand to ",
                                                     expanded_, " problems; the limit is ",
                                                     kMostExpanded));
  }
  held_.push_back(std::move(grid));
  return held_.size() < kMostHeldRows ? absl::OkStatus() : Flush();
}

absl::Status Grids::Flush() {
  for (Grid& grid : std::exchange(held_, {})) {
    TT_RETURN_IF_ERROR(WithContext(absl::StrCat("line ", grid.line), Expand(grid)));
  }
  return absl::OkStatus();
}

// The last list varies fastest.
absl::Status Grids::Expand(Grid& grid) {
  for (int64_t combination = 0; combination < grid.problems; ++combination) {
    int64_t period = grid.problems;
    for (const auto& [column, sizes] : grid.lists) {
      period /= std::ssize(sizes);
      if (combination % period != 0 || (combination > 0 && sizes.size() == 1)) continue;
      const int32_t size = sizes[combination / period % std::ssize(sizes)];
      TT_RETURN_IF_ERROR(
          grid.op->SetField(*grid.item.query.mutable_problem(), column, absl::StrCat(size)));
    }
    TT_RETURN_IF_ERROR(builder_.Add(grid.item));
  }
  return absl::OkStatus();
}

}  // namespace tiletune::workload
