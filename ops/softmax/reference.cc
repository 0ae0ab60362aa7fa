// Each line along the axis is one of a limited number of random patterns, whose softmax is
// computed once, in double precision.
#include "ops/softmax/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "ops/operands.h"
#include "ops/reference/elements.h"
#include "ops/reference/patterns.h"
#include "ops/reference/test_case.h"
#include "ops/softmax/shape.h"

namespace tiletune::check {
namespace {

// The number of exponentials that the reference may cost, which take about 20 ms.
constexpr int64_t kReferenceExponentials = int64_t{1} << 20;
// Three patterns use every offset, and let neighbouring lines always differ.
constexpr int64_t kMinLinePatterns = 3;
// More patterns expose more mix-ups of lines, but take longer to prepare.
constexpr int64_t kMaxLinePatterns = 1024;

// Offsets of the inputs. In f32, exp overflows at 100 and vanishes at -120, which exposes a kernel
// that does not subtract the maximum first.
constexpr std::array kOffsets = {100.0F, 0.0F, -120.0F};
// The inputs' greatest distance from their offset. A wider spread varies the outputs more, but
// lets more of them round to zero in f16.
constexpr float kSpread = 6;

class SoftmaxCase final : public TestCase {
 public:
  SoftmaxCase(const SoftmaxShape& shape, uint64_t seed, double compute_error)
      : shape_(shape), seed_(seed), compute_error_(compute_error) {
    const int64_t lines = shape.a1 * shape.a0;
    patterns_ = std::min(
        lines, std::clamp(kReferenceExponentials / shape.r, kMinLinePatterns, kMaxLinePatterns));
    dealt_ = DealVariants(lines, patterns_, seed);
    expected_.resize(patterns_ * shape.r);
    for (int64_t pattern = 0; pattern < patterns_; ++pattern) Solve(pattern);
  }

  std::vector<int64_t> InputBytes() const override {
    return {shape_.elements() * ElementBytes(shape_.dtype)};
  }

  int64_t OutputBytes() const override {
    return shape_.elements() * ElementBytes(shape_.out_dtype);
  }

  void FillInput(int /*input*/, std::span<std::byte> data) const override {
    ForEachElement([&](int64_t index, int64_t pattern, int64_t r) {
      WriteElement(shape_.dtype, data.data(), index, Input(pattern, r));
      return true;
    });
  }

  absl::Status Verify(std::span<const std::byte> output) const override {
    Rounding allowed(shape_.out_dtype);
    allowed.relative += compute_error_;
    absl::Status status;
    ForEachElement([&](int64_t index, int64_t pattern, int64_t r) {
      const double expected = expected_[pattern * shape_.r + r];
      const double actual = ReadElement(shape_.out_dtype, output.data(), index);
      if (std::abs(actual - expected) <= allowed.At(expected)) return true;
      status = absl::DataLossError(absl::StrFormat(
          "y[%d,%d,%d] is %.9g, but should be %.9g within %.2g", index / (shape_.r * shape_.a0), r,
          index % shape_.a0, actual, expected, allowed.At(expected)));
      return false;
    });
    return status;
  }

 private:
  // One input element, before rounding to the input type. Every fourth pattern has some elements
  // masked with -inf, but never all of them.
  float Input(int64_t pattern, int64_t r) const {
    const uint64_t bits = RandomBits(seed_, pattern, r);
    if (pattern % 4 == 1 && bits % 4 == 0 && r != pattern % shape_.r) {
      return -std::numeric_limits<float>::infinity();
    }
    return kOffsets[pattern % kOffsets.size()] + kSpread * RandomFraction(bits, 23);
  }

  void Solve(int64_t pattern) {
    const std::span<float> line(&expected_[pattern * shape_.r], shape_.r);
    // The inputs are rounded in two passes, because GCC 12 drops the rounding from a round trip
    // through a local variable.
    std::vector<std::byte> stored(shape_.r * ElementBytes(shape_.dtype));
    for (int64_t r = 0; r < shape_.r; ++r) {
      WriteElement(shape_.dtype, stored.data(), r, Input(pattern, r));
    }
    for (int64_t r = 0; r < shape_.r; ++r) {
      line[r] = static_cast<float>(ReadElement(shape_.dtype, stored.data(), r));
    }
    const double largest = std::ranges::max(line);
    double sum = 0;
    for (const float x : line) sum += std::exp(x - largest);
    for (float& x : line) x = static_cast<float>(std::exp(x - largest) / sum);
  }

  // Visits the elements in memory order while `visit` returns true.
  template <typename Visit>
  void ForEachElement(Visit visit) const {
    int64_t index = 0;
    for (int64_t a1 = 0; a1 < shape_.a1; ++a1) {
      const uint16_t* patterns = &dealt_[a1 * shape_.a0];
      for (int64_t r = 0; r < shape_.r; ++r) {
        for (int64_t a0 = 0; a0 < shape_.a0; ++a0) {
          if (!visit(index++, patterns[a0], r)) return;
        }
      }
    }
  }

  SoftmaxShape shape_;
  uint64_t seed_;
  double compute_error_;
  int64_t patterns_;
  std::vector<uint16_t> dealt_;
  std::vector<float> expected_;
};

}  // namespace

std::unique_ptr<TestCase> MakeSoftmaxCase(const v1::Softmax& softmax, uint64_t seed,
                                          double compute_error) {
  return std::make_unique<SoftmaxCase>(SoftmaxShape(softmax), seed, compute_error);
}

}  // namespace tiletune::check
