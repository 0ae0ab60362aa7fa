#include "kernels/user/sampling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace tiletune::user {
namespace {

// Up to this many points, listing them all takes no longer than a few trials.
constexpr double kMostListed = 20000;
// A sample only has to show the search where to look, since the neighbours of its finds are added.
constexpr size_t kSampleSize = 4096;
// Each way of drawing is given up after this many batches, which bounds the calls of `valid`.
constexpr int kMostBatches = 32;
constexpr size_t kBatchSize = 1024;
// Every value of a knob is a neighbour if it has at most this many. Otherwise only those are that
// lie a power of two away in its list.
constexpr int kMostNeighbourValues = 16;
// Pairs of knobs are changed too, since a rule or a buffer often ties two knobs together.
constexpr int kNeighbourPairs = 64;

// The remainder is used in place of a distribution, whose results differ between libraries.
void Redraw(const Kernel& kernel, int knob, Point& point, std::mt19937& random) {
  point[knob] = static_cast<int32_t>(random() % kernel.knobs(knob).values_size());
}

Point WithTwoRedrawn(const Kernel& kernel, Point point, std::mt19937& random) {
  for (int i = 0; i < 2; ++i)
    Redraw(kernel, static_cast<int>(random() % point.size()), point, random);
  return point;
}

bool KeepsToList(const Kernel& kernel) {
  return !kernel.listed().empty() && !kernel.goes_beyond_list();
}

std::vector<Point> AllPoints(const Kernel& kernel) {
  std::vector<Point> points = {{}};
  for (const Knob& knob : kernel.knobs()) {
    std::vector<Point> longer;
    for (const Point& point : points) {
      for (int value = 0; value < knob.values_size(); ++value)
        longer.emplace_back(point).push_back(value);
    }
    points = std::move(longer);
  }
  return points;
}

}  // namespace

std::vector<Point> SplitPoints(const Kernel& kernel,
                               const google::protobuf::RepeatedField<int32_t>& indices) {
  std::vector<Point> points;
  const int width = kernel.knobs_size();
  for (auto next = indices.begin(); width > 0 && indices.end() - next >= width; next += width)
    points.emplace_back(next, next + width);
  return points;
}

bool IsSampled(const Kernel& kernel) {
  double count = 1;
  for (const Knob& knob : kernel.knobs()) count *= knob.values_size();
  return !KeepsToList(kernel) && count > kMostListed;
}

std::vector<Point> ChoosePoints(const Kernel& kernel, const Point& start, KeepValid keep_valid) {
  if (KeepsToList(kernel)) return keep_valid(SplitPoints(kernel, kernel.listed()));
  if (!IsSampled(kernel)) return keep_valid(AllPoints(kernel));

  std::mt19937 random(start.size());
  std::vector<Point> found = {start};
  const auto draw_batches = [&](absl::FunctionRef<Point()> draw) {
    for (int batch = 0; batch < kMostBatches && found.size() < kSampleSize; ++batch) {
      std::vector<Point> drawn(kBatchSize);
      std::ranges::generate(drawn, draw);
      std::ranges::move(keep_valid(std::move(drawn)), std::back_inserter(found));
      std::ranges::sort(found);
      found.erase(std::ranges::unique(found).begin(), found.end());
    }
  };
  draw_batches([&] {
    Point point = start;
    for (int knob = 0; knob < kernel.knobs_size(); ++knob) Redraw(kernel, knob, point, random);
    return point;
  });
  // Where valid points are too rare to be hit at random, the sample spreads from those it has.
  draw_batches([&] { return WithTwoRedrawn(kernel, found[random() % found.size()], random); });
  return found;
}

std::vector<Point> NeighboursOf(const Kernel& kernel, const Point& point) {
  std::vector<Point> neighbours;
  for (int knob = 0; knob < kernel.knobs_size(); ++knob) {
    const int count = kernel.knobs(knob).values_size();
    for (int value = 0; value < count; ++value) {
      const auto distance = static_cast<unsigned>(std::abs(value - point[knob]));
      if (distance > 0 && (count <= kMostNeighbourValues || std::has_single_bit(distance)))
        neighbours.emplace_back(point)[knob] = value;
    }
  }
  std::seed_seq seed(point.begin(), point.end());
  std::mt19937 random(seed);
  for (int i = 0; i < kNeighbourPairs; ++i)
    neighbours.push_back(WithTwoRedrawn(kernel, point, random));
  return neighbours;
}

}  // namespace tiletune::user
