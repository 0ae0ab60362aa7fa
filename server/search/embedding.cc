#include "server/search/embedding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tiletune {
namespace {

constexpr size_t kRankedByPrior = 1024;

// How often 2 divides a size. Hardware favours aligned sizes, however near the others lie.
float AlignmentOf(float size) {
  const bool whole =
      size >= 1 && size < 0x1p62F && static_cast<float>(static_cast<int64_t>(size)) == size;
  return whole ? static_cast<float>(std::countr_zero(static_cast<uint64_t>(size))) : 0;
}

// False for a constant column.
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

  std::vector<Eigen::ArrayXf> columns;
  for (const auto& values : features.colwise()) {
    Eigen::ArrayXf scale = (values + std::max(1 - values.minCoeff(), 0.0F)).max(1).log();
    if (values.minCoeff() > 0) scale = values.log();
    if (!Normalise(scale)) continue;
    Eigen::ArrayXf alignment = values.unaryExpr(&AlignmentOf);
    const bool adds = Normalise(alignment) && (alignment - scale).abs().maxCoeff() > 0.05F;
    columns.push_back(std::move(scale));
    if (adds) columns.push_back(std::move(alignment));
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
