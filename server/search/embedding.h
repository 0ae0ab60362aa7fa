#pragma once

#include <Eigen/Core>
#include <vector>

#include "server/search/search.h"

namespace tiletune {

// The candidates in the coordinates that the model works in.
struct Embedding {
  explicit Embedding(const std::vector<SearchPoint>& points);

  // A row for each point, from 0 to 1 in each column. The last column is how much slower than the
  // best the prior thinks the point, and is all 0 without a prior.
  Eigen::MatrixXf coordinates;

  std::vector<int> by_prior;  // The best points by the prior, best first; empty without one.
};

}  // namespace tiletune
