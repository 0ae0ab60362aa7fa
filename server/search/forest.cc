#include "server/search/forest.h"

#include <algorithm>
#include <random>

namespace tiletune {
namespace {

// A node with fewer examples is a leaf. Smaller leaves would follow the noise of single trials.
constexpr size_t kFewestToSplit = 6;
// Each split is the best of this many random ones, as judged on at most this many examples.
constexpr int kSplitsTried = 24;
constexpr size_t kMostJudged = 192;
constexpr int kDeepest = 24;

}  // namespace

class Forest::Grower {
 public:
  using Examples = std::span<const Example*>;

  Grower(std::vector<Node>& nodes, uint32_t seed) : nodes_(nodes), random_(seed) {}

  void GrowTree(std::span<const Example> examples) {
    std::vector<const Example*> drawn;
    for (const Example& example : examples) {
      if (drawn.empty() || Fraction() < example.weight) drawn.push_back(&example);
    }
    Grow(drawn, 0);
  }

 private:
  // The standard's distributions give other values with another library.
  float Fraction() { return static_cast<float>(random_() >> 8) * 0x1p-24F; }

  // How much a split lowers the squared error, up to a constant.
  static float Merit(Examples judged, const Node& split) {
    float below = 0;
    float sum = 0;
    float sum_below = 0;
    for (const Example* example : judged) {
      const auto is_below = static_cast<float>(example->features[split.feature] < split.value);
      below += is_below;
      sum += example->value;
      sum_below += is_below * example->value;
    }
    const float above = static_cast<float>(judged.size()) - below;
    if (below == 0 || above == 0) return -1;
    return sum_below * sum_below / below + (sum - sum_below) * (sum - sum_below) / above;
  }

  Node BestSplit(Examples examples) {
    const Examples judged = examples.first(std::min(examples.size(), kMostJudged));
    for (size_t i = 0; i < judged.size() && judged.size() < examples.size(); ++i)
      std::swap(examples[i], examples[i + random_() % (examples.size() - i)]);
    Node best;
    float best_merit = -1;
    for (int draw = 0, tried = 0; tried < kSplitsTried && draw < 4 * kSplitsTried; ++draw) {
      const auto feature = static_cast<int>(random_() % judged[0]->features.size());
      const float a = judged[random_() % judged.size()]->features[feature];
      const float b = judged[random_() % judged.size()]->features[feature];
      if (a == b) continue;
      ++tried;
      const Node split = {.feature = feature, .value = a + (b - a) * (0.05F + 0.9F * Fraction())};
      if (const float merit = Merit(judged, split); merit > best_merit) {
        best = split;
        best_merit = merit;
      }
    }
    return best;
  }

  void Grow(Examples examples, int depth) {
    const size_t place = nodes_.size();
    const bool splits = examples.size() >= kFewestToSplit && depth < kDeepest;
    const Node node = nodes_.emplace_back(splits ? BestSplit(examples) : Node());
    if (node.feature < 0) {
      for (const Example* example : examples)
        nodes_[place].value += example->value / static_cast<float>(examples.size());
      return;
    }
    const auto above = std::ranges::partition(examples, [&](const Example* example) {
      return example->features[node.feature] < node.value;
    });
    Grow(examples.first(examples.size() - above.size()), depth + 1);
    nodes_[place].second_child = static_cast<int>(nodes_.size());
    Grow(examples.last(above.size()), depth + 1);
  }

  std::vector<Node>& nodes_;
  std::mt19937 random_;
};

Forest::Forest(std::span<const Example> examples, uint32_t seed) {
  Grower grower(nodes_, seed);
  for (int tree = 0; tree < kTrees; ++tree) {
    roots_.push_back(static_cast<int>(nodes_.size()));
    grower.GrowTree(examples);
  }
}

std::vector<float> Forest::Predict(std::span<const float> features) const {
  std::vector<float> estimates;
  estimates.reserve(roots_.size());
  for (int at : roots_) {
    while (nodes_[at].feature >= 0)
      at = features[nodes_[at].feature] < nodes_[at].value ? at + 1 : nodes_[at].second_child;
    estimates.push_back(nodes_[at].value);
  }
  return estimates;
}

}  // namespace tiletune
