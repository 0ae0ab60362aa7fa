#pragma once

#include <Eigen/Core>
#include <vector>

#include "server/search/search.h"

namespace tiletune {

// The candidates, in the coordinates that the search's Gaussian process works in.
struct Embedding {
  explicit Embedding(const std::vector<SearchPoint>& points);

  // The coordinates have a row for each candidate, and every column runs from 0 to 1. The last
  // column says how much slower than the prior's best candidate the prior expects each candidate to
  // be, and is all 0 without a prior.
  Eigen::MatrixXf coordinates;

  // The indices of the candidates that the prior ranks highest, best first. The list is empty
  // without a prior.
  std::vector<int> by_prior;
};

}  // namespace tiletune
