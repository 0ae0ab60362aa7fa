#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tiletune {

// A regression by extremely randomised trees. Trees suit tilings, whose times jump at thresholds
// and depend on several choices together. Equal seeds and examples give equal trees.
class Forest {
 public:
  static constexpr int kTrees = 32;

  struct Example {
    std::vector<float> features;
    float value = 0;
    float weight = 1;  // The chance, up to 1, that a tree learns from the example.
  };

  // `examples` must not be empty, and all must have equally many features.
  Forest(std::span<const Example> examples, uint32_t seed);

  // Each tree's estimate.
  std::vector<float> Predict(std::span<const float> features) const;

 private:
  struct Node {
    int feature = -1;  // A leaf has none.
    float value = 0;   // A leaf's estimate, or the threshold below which the first child applies.
    int second_child = 0;  // The first child is the next node.
  };
  class Grower;

  std::vector<Node> nodes_;
  std::vector<int> roots_;
};

}  // namespace tiletune
