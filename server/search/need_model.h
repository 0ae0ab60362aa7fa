#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace tiletune {

// Learns how much of one buffer a candidate needs, as a share of the buffer's size. A kernel's
// tiles lie side by side, but its phases reuse each other's room. So the need is taken to be the
// larger of two sums, each of a few products of the candidate's features.
// Several such formulas are drawn by how well they explain the observations, and their vote says
// how sure the model is. Since a real need follows no formula exactly, two rules go before the
// vote: what is no larger than a fit fits, and what is no smaller than an overflow overflows. Equal
// seeds and observations give equal answers.
class NeedModel {
 public:
  // The features of all candidates must be above 0, and `features` in number.
  NeedModel(size_t features, uint32_t seed);

  // A compiler states a need only if it is too large: `share` is above 1.
  void AddOverflow(const std::vector<double>& features, double share);
  void AddFit(const std::vector<double>& features);

  // Takes in the observations since the last call. Returns whether they may have changed a risk.
  bool Learn();

  // The chance that a candidate overflows the buffer.
  double Risk(const std::vector<double>& features) const;

 private:
  struct Product {
    double At(const std::vector<double>& features) const;

    double factor = 1;
    std::vector<int> powers;  // For each feature, in halves.
    size_t phase = 0;
  };
  struct Formula {
    double At(const std::vector<double>& features) const;

    std::vector<Product> products;
    double error = 1;  // The typical relative error on the observations.
  };
  struct Observation {
    std::vector<double> features;
    double share;  // For a fit, the most that the need can be.
  };

  double Uniform();
  size_t Below(size_t limit) { return random_() % limit; }
  void Mutate(Formula& formula);
  double Judge(Formula& formula) const;
  void Walk();
  double Vote(const std::vector<double>& features) const;
  bool IsNoLarger(const std::vector<double>& a, const std::vector<double>& b) const;

  size_t features_;
  std::mt19937 random_;
  std::vector<Observation> overflows_, fits_;
  std::vector<Formula> formulas_;
  // For each feature: 1 if the need grows with it, -1 if it shrinks, and 0 if it does neither.
  std::vector<int> directions_;
  bool has_news_ = false;  // Whether an observation went against the formulas.
  bool is_changed_ = false;
};

}  // namespace tiletune
