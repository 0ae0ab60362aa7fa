// Expands the rows of a native CSV, whose cells may be lists of sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/operator.h"
#include "workload/builder.h"

namespace tiletune::workload {

// A cell that stands for one problem for each of its sizes.
struct SizeList {
  std::string column;
  std::vector<int32_t> sizes;
};

// Expanding takes far longer than reading. So rows are held back from the first grid on, and a file
// whose grids pass the limit is refused before any is expanded.
class Grids {
 public:
  explicit Grids(Builder& builder) : builder_(builder) {}

  // Takes the builder's current row: one problem for each combination of the lists' sizes.
  absl::Status Add(const Operator& op, WorkItem item, std::vector<SizeList> lists);

  // Gives the builder the rows that were held back.
  absl::Status Flush();

 private:
  struct Grid {
    const Operator* op;
    WorkItem item;
    std::vector<SizeList> lists;
    int64_t problems;
    int64_t line;
  };

  absl::Status Expand(Grid& grid);

  Builder& builder_;
  std::vector<Grid> held_;
  int64_t expanded_ = 0;
};

}  // namespace tiletune::workload
