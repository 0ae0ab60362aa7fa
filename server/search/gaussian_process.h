#pragma once

#include <Eigen/Core>

namespace tiletune {

// A model of a candidate's time over an Embedding's coordinates. The covariance is a Matern 3/2
// kernel with a learned relevance for each coordinate, plus a quadratic trend and a slope along the
// prior. The slope is expected to be positive, but is learned too, so a misleading prior is soon
// ignored.
//
// The model predicts for a pool of candidates, and each further observation costs one pass over the
// pool. The targets, which are the values to fit, should have about unit variance.
class GaussianProcess {
 public:
  using Matrix = Eigen::MatrixXf;
  using Vector = Eigen::VectorXf;

  struct Prediction {
    // The predicted mean and deviation of each candidate in the pool.
    Eigen::ArrayXf mean, deviation;
    float best_observed;  // The least predicted mean at an observed point.
    float prior_slope;
  };

  explicit GaussianProcess(Eigen::Index dimensions);

  // Takes `steps` gradient steps towards the most probable hyperparameters.
  void Learn(const Matrix& points, const Vector& targets, int steps);

  // How much each coordinate counts in a squared distance.
  const Vector& relevance() const { return relevance_; }

  // Replaces the model's observed points and pool, and leaves room for `room` calls of Observe.
  void Condition(const Matrix& points, Matrix pool, Eigen::Index room);
  void Observe(const Eigen::RowVectorXf& point);
  bool full() const { return observed_ == points_.rows(); }

  // Predicts for the pool, from one target for each observed point in the order of observation.
  Prediction Predict(const Vector& targets) const;

 private:
  // The distances r between the rows of `a` and `b`, scaled so that the Matern kernel is (1 + r)
  // exp(-r).
  Matrix Distances(const Matrix& a, const Matrix& b) const;
  Matrix Covariance(const Matrix& a, const Matrix& b, const Matrix& distances) const;

  Vector log_relevance_, relevance_;
  float usual_log_relevance_;
  float log_signal_ = 0;
  float log_noise_;

  Eigen::Index observed_ = 0;
  Matrix points_, pool_;
  Matrix cholesky_;  // The Cholesky factor of the observed points' covariance.
  // The covariance of the pool with the observed points, times the inverse of the transposed
  // Cholesky factor.
  Matrix whitened_;
  Eigen::ArrayXf variance_;
};

}  // namespace tiletune
