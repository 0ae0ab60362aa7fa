#include "server/search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <utility>

namespace tiletune {
namespace {

using Matrix = GaussianProcess::Matrix;
using Vector = GaussianProcess::Vector;

// The sum of the coordinates' relevances before any learning. A larger sum lets the time vary
// faster across the space, but needs more trials to fit.
constexpr float kUsualTotalRelevance = 4;
// The noise variance before any learning: 1% of the targets' variance. A larger value smooths over
// noisy trials, but also over small real differences.
constexpr float kUsualNoise = 0.01F;
// Jitter on the covariance's diagonal keeps the Cholesky factorisation stable in single precision.
constexpr float kJitter = 2e-3F;
// The weight of the quadratic trend, which trades extrapolation across the space against the local
// detail of the Matern kernel.
constexpr float kTrendVariance = 0.5F;
// The expected slope of the targets along the prior, and the slope's variance. The slope's
// deviation equals its mean, so trials can readily show a prior to be useless or misleading.
constexpr float kPriorSlope = 3;
constexpr float kPriorSlopeVariance = 9;

// Distances are capped, because products of exp(-distance) at larger distances become subnormal
// numbers, which are slow.
constexpr float kFarthest = 30;

auto PriorOf(const Matrix& points) { return points.col(points.cols() - 1); }

// The points' coordinates without the prior's column, centred on the middle of the space and scaled
// to a length of at most 1.
Matrix Centred(const Matrix& points) {
  const Eigen::Index dimensions = points.cols() - 1;
  return (points.leftCols(dimensions).array() - 0.5F) * 2 /
         std::sqrt(static_cast<float>(std::max<Eigen::Index>(dimensions, 1)));
}

}  // namespace

GaussianProcess::GaussianProcess(Eigen::Index dimensions)
    : usual_log_relevance_(std::log(kUsualTotalRelevance / static_cast<float>(dimensions))),
      log_noise_(std::log(kUsualNoise)) {
  log_relevance_ = Vector::Constant(dimensions, usual_log_relevance_);
  relevance_ = log_relevance_.array().exp();
}

Matrix GaussianProcess::Distances(const Matrix& a, const Matrix& b) const {
  Matrix squares = a * (-2 * b * relevance_.asDiagonal()).transpose();
  squares.colwise() += a.cwiseAbs2() * relevance_;
  squares.rowwise() += (b.cwiseAbs2() * relevance_).transpose();
  return (3 * squares.array().max(1e-12F)).sqrt().min(kFarthest);
}

Matrix GaussianProcess::Covariance(const Matrix& a, const Matrix& b,
                                   const Matrix& distances) const {
  Matrix covariance = Centred(a) * Centred(b).transpose();
  covariance = 1 + kTrendVariance * covariance.array().square() +
               std::exp(log_signal_) * (1 + distances.array()) * (-distances.array()).exp();
  covariance.noalias() += kPriorSlopeVariance * PriorOf(a) * PriorOf(b).transpose();
  return covariance;
}

// Learning runs the Adam optimiser on the log marginal likelihood, with log-normal priors on the
// hyperparameters.
void GaussianProcess::Learn(const Matrix& points, const Vector& targets, int steps) {
  const Eigen::Index count = points.rows();
  const Eigen::Index dimensions = points.cols();
  const Vector residuals = targets - kPriorSlope * PriorOf(points);
  Eigen::ArrayXf momentum = Eigen::ArrayXf::Zero(dimensions + 2);
  Eigen::ArrayXf mean_square = momentum;
  for (int step = 1; step <= steps; ++step) {
    const Matrix distances = Distances(points, points);
    Matrix covariance = Covariance(points, points, distances);
    covariance.diagonal().array() += std::exp(log_noise_) + kJitter;
    const Matrix inverse = covariance.llt().solve(Matrix::Identity(count, count));
    const Vector weights = inverse * residuals;
    const Matrix misfit = weights * weights.transpose() - inverse;
    const Matrix pull = misfit.array() * (log_signal_ - distances.array()).exp();

    // `spread` holds, for each coordinate, the sum over all pairs of points of the pair's `pull`
    // times the pair's squared difference in the coordinate.
    const Vector spread = 2 * (points.cwiseAbs2().transpose() * pull.rowwise().sum() -
                               points.cwiseProduct(pull * points).colwise().sum().transpose());
    Eigen::ArrayXf gradient(dimensions + 2);
    gradient << -0.75F * relevance_.array() * spread.array() -
                    (log_relevance_.array() - usual_log_relevance_),
        (pull.array() * (1 + distances.array())).sum() / 2 - log_signal_,
        (misfit.trace() * std::exp(log_noise_) - log_noise_ + std::log(kUsualNoise)) / 2;
    if (!gradient.allFinite()) return;

    // Adam's decay rates (0.6 and 0.9) are lower than usual and its step (0.25) is longer, because
    // each call of Learn takes only a few steps.
    momentum = 0.6F * momentum + 0.4F * gradient;
    mean_square = 0.9F * mean_square + 0.1F * gradient.square();
    const auto age = static_cast<float>(step);
    const Eigen::ArrayXf move = 0.25F * momentum / (1 - std::pow(0.6F, age)) /
                                ((mean_square / (1 - std::pow(0.9F, age))).sqrt() + 0.1F);
    log_relevance_ += move.head(dimensions).matrix();
    relevance_ = log_relevance_.array().exp();
    log_signal_ += move[dimensions];
    log_noise_ += move[dimensions + 1];
  }
}

void GaussianProcess::Condition(const Matrix& points, Matrix pool, Eigen::Index room) {
  observed_ = points.rows();
  pool_ = std::move(pool);
  points_.resize(observed_ + room, points.cols());
  points_.topRows(observed_) = points;
  Matrix covariance = Covariance(points, points, Distances(points, points));
  covariance.diagonal().array() += std::exp(log_noise_) + kJitter;
  cholesky_.setZero(points_.rows(), points_.rows());
  cholesky_.topLeftCorner(observed_, observed_) = covariance.llt().matrixL();

  whitened_.resize(pool_.rows(), points_.rows());
  auto whitened = whitened_.leftCols(observed_);
  whitened = Covariance(pool_, points, Distances(pool_, points));
  cholesky_.topLeftCorner(observed_, observed_)
      .transpose()
      .triangularView<Eigen::Upper>()
      .solveInPlace<Eigen::OnTheRight>(whitened);
  variance_ = 1 + std::exp(log_signal_) + kPriorSlopeVariance * PriorOf(pool_).array().square() +
              kTrendVariance * Centred(pool_).rowwise().squaredNorm().array().square();
  for (const auto& column : whitened.colwise()) variance_ -= column.array().square();
}

// An observation adds one row to the Cholesky factor, which avoids factorising the covariance
// again.
void GaussianProcess::Observe(const Eigen::RowVectorXf& point) {
  const Eigen::Index last = observed_++;
  points_.row(last) = point;
  const Matrix single = point;
  const Matrix points = points_.topRows(observed_);
  const Vector covariance = Covariance(points, single, Distances(points, single));
  const Vector row = cholesky_.topLeftCorner(last, last)
                         .triangularView<Eigen::Lower>()
                         .solve(covariance.head(last));
  const float pivot = std::sqrt(std::max(covariance[last] - row.squaredNorm(), 0.0F) +
                                std::exp(log_noise_) + kJitter);
  cholesky_.row(last).head(last) = row;
  cholesky_(last, last) = pivot;
  const Vector with_pool = Covariance(pool_, single, Distances(pool_, single));
  whitened_.col(last) = (with_pool - whitened_.leftCols(last) * row) / pivot;
  variance_ -= whitened_.col(last).array().square();
}

GaussianProcess::Prediction GaussianProcess::Predict(const Vector& targets) const {
  const auto factor = cholesky_.topLeftCorner(observed_, observed_).triangularView<Eigen::Lower>();
  const Vector prior = PriorOf(points_).head(observed_);
  const Vector whitened_targets = factor.solve(targets - kPriorSlope * prior);
  const Vector weights = factor.transpose().solve(whitened_targets);
  return {.mean = whitened_.leftCols(observed_) * whitened_targets + kPriorSlope * PriorOf(pool_),
          .deviation = variance_.max(1e-6F).sqrt(),
          .best_observed = (targets - std::exp(log_noise_) * weights).minCoeff(),
          .prior_slope = kPriorSlope + kPriorSlopeVariance * prior.dot(weights)};
}

}  // namespace tiletune
