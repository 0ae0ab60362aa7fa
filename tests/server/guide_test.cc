#include "server/search/guide.h"

#include <cmath>

#include "gtest/gtest.h"

namespace tiletune::test {
namespace {

// A made-up kernel whose best first knob is an eighth of the problem's size, and whose best second
// knob is always 4.
double TimeOf(const SearchPoint& point, double size) {
  return size * (1 + std::abs(std::log2(point.features[0] * 8 / size)) +
                 std::abs(std::log2(point.features[1] / 4)));
}

std::vector<SearchPoint> Points() {
  std::vector<SearchPoint> points;
  for (int first = 0; first < 12; ++first) {
    for (int second = 0; second < 8; ++second) {
      points.push_back({.features = {std::exp2(first), std::exp2(second)}, .prior = 1});
    }
  }
  return points;
}

TEST(GuideTest, LeadsANewSizeToItsBestInAFewTrials) {
  std::vector<std::shared_ptr<const Lesson>> lessons;
  for (const float doublings : {6.F, 7.F, 8.F, 10.F, 11.F, 12.F}) {
    Lesson lesson = {.shape = {.sizes = {doublings}}, .points = Points()};
    for (const SearchPoint& point : lesson.points)
      lesson.times.emplace_back(TimeOf(point, std::exp2(doublings)));
    lessons.push_back(std::make_shared<Lesson>(std::move(lesson)));
  }
  const std::unique_ptr<Guide> guide = Guide::Create(lessons, {.sizes = {9}}, 1);
  ASSERT_NE(guide, nullptr);
  const std::vector<SearchPoint> points = Points();
  for (const SearchPoint& point : points) guide->Add(point, false);
  double best = INFINITY;
  for (int trial = 0; trial < 5; ++trial) {
    const size_t next = guide->Next(1).at(0);
    best = std::min(best, TimeOf(points[next], 512));
    guide->Report(next, TimeOf(points[next], 512));
  }
  EXPECT_EQ(best, 512);
  EXPECT_EQ(Guide::Create({}, {}, 1), nullptr);
}

}  // namespace
}  // namespace tiletune::test
