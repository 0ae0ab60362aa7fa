#include "server/search/embedding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tiletune {
namespace {

// Only the prior's best 1024 candidates are ranked. The search seldom reads further down the
// ranking, and a partial sort keeps a large space cheap.
constexpr size_t kRankedByPrior = 1024;

// A feature's alignment becomes a coordinate only if it differs from the feature's scale by more
// than 5% of the range somewhere. For sizes that are all powers of two, the two columns are equal.
constexpr float kLeastAlignmentDifference = 0.05F;

// The number of times that 2 divides a size. Alignment is a coordinate of its own, because hardware
// favours an aligned size over unaligned sizes however close.
float AlignmentOf(float size) {
  const bool whole =
      size >= 1 && size < 0x1p62F && static_cast<float>(static_cast<int64_t>(size)) == size;
  return whole ? static_cast<float>(std::countr_zero(static_cast<uint64_t>(size))) : 0;
}

// Scales a column to run from 0 to 1. A constant column is left unchanged, and gives false.
bool Normalise(Eigen::ArrayXf& column) {
  const float low = column.minCoeff();
  const float high = column.maxCoeff();
  if (low < high) column = (column - low) / (high - low);
  return low < high;
}

}  // namespace

Embedding::Embedding(const std::vector<SearchPoint>& points) {
  const Eigen::Index count = std::ssize(points);
  Eigen::ArrayXXf features(count, std::ssize(points.front().features));
  for (int i = 0; i < count; ++i) {
    for (int d = 0; d < features.cols(); ++d) {
      features(i, d) = static_cast<float>(points[i].features[d]);
    }
    if (points[i].prior > 0) by_prior.push_back(i);
  }

  if (std::ranges::count(points, points.front().prior, &SearchPoint::prior) == count)
    by_prior.clear();

  std::vector<Eigen::ArrayXf> columns;
  for (const auto& values : features.colwise()) {
    Eigen::ArrayXf scale = (values + std::max(1 - values.minCoeff(), 0.0F)).max(1).log();
    if (values.minCoeff() > 0) scale = values.log();
    if (!Normalise(scale)) continue;
    Eigen::ArrayXf alignment = values.unaryExpr(&AlignmentOf);
    const bool informative =
        Normalise(alignment) && (alignment - scale).abs().maxCoeff() > kLeastAlignmentDifference;
    columns.push_back(std::move(scale));
    if (informative) columns.push_back(std::move(alignment));
  }

  coordinates = Eigen::MatrixXf::Zero(count, std::ssize(columns) + 1);
  for (int d = 0; d < std::ssize(columns); ++d) coordinates.col(d) = columns[d];
  if (by_prior.empty()) return;
  const auto better = [&](int a, int b) {
    return std::pair(points[a].prior, a) < std::pair(points[b].prior, b);
  };
  const auto middle = by_prior.begin() + std::ssize(by_prior) / 2;
  std::ranges::nth_element(by_prior, middle, better);
  const double typical = points[*middle].prior;
  const auto ranked = static_cast<ptrdiff_t>(std::min(by_prior.size(), kRankedByPrior));
  std::ranges::partial_sort(by_prior, by_prior.begin() + ranked, better);
  by_prior.resize(ranked);
  const double best = points[by_prior.front()].prior;
  for (int i = 0; i < count; ++i) {
    coordinates(i, std::ssize(columns)) =
        static_cast<float>(1 - best / (points[i].prior > 0 ? points[i].prior : typical));
  }
}

}  // namespace tiletune
