#pragma once

#include <Eigen/Core>

namespace tiletune {

// A model of the time over an Embedding's coordinates. Its covariance is a Matern 3/2 kernel with a
// learned relevance for each coordinate, a quadratic trend, and a slope along the prior. That slope
// is expected to be positive, but is learned too, so a misleading prior is soon ignored.
//
// It predicts for a pool of candidates, and each further observation costs one pass over that pool.
// Targets have about unit variance.
class GaussianProcess {
 public:
  using Matrix = Eigen::MatrixXf;
  using Vector = Eigen::VectorXf;

  struct Prediction {
    Eigen::ArrayXf mean, deviation;  // For each of the pool.
    float best_observed;             // The least mean at an observed point.
    float prior_slope;
  };

  explicit GaussianProcess(Eigen::Index dimensions);

  // Moves the hyperparameters some steps up their posterior.
  void Learn(const Matrix& points, const Vector& targets, int steps);

  // How much each coordinate counts in a squared distance.
  const Vector& relevance() const { return relevance_; }

  // Starts afresh, with room for `room` more observations.
  void Condition(const Matrix& points, Matrix pool, Eigen::Index room);
  void Observe(const Eigen::RowVectorXf& point);
  bool full() const { return observed_ == points_.rows(); }

  // One target for each observation, in order.
  Prediction Predict(const Vector& targets) const;

 private:
  // Scaled so that the Matern kernel is (1 + r) exp(-r).
  Matrix Distances(const Matrix& a, const Matrix& b) const;
  Matrix Covariance(const Matrix& a, const Matrix& b, const Matrix& distances) const;

  Vector log_relevance_, relevance_;
  float usual_log_relevance_;
  float log_signal_ = 0;
  float log_noise_;

  Eigen::Index observed_ = 0;
  Matrix points_, pool_;
  Matrix cholesky_;  // Of the observations' covariance.
  Matrix whitened_;  // The pool's covariance with them, through its inverse.
  Eigen::ArrayXf variance_;
};

}  // namespace tiletune
