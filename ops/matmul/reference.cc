// Each row of A is one of P random patterns times a factor, and each column of B is one of Q
// patterns times a factor. All of C then follows from P * Q dot products in double precision. Small
// problems have a pattern for every row and column, which is the plain product.
#include "ops/matmul/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "absl/strings/str_format.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/reference/elements.h"
#include "ops/reference/patterns.h"
#include "ops/reference/test_case.h"

namespace tiletune::check {
namespace {

// The number of multiply-adds that the reference may cost, which take about 20 ms.
constexpr int64_t kReferenceWork = int64_t{1} << 24;
// Bounds on the patterns of A and of B. More patterns expose more mix-ups of rows or columns, but
// take longer to prepare.
constexpr int64_t kMinPatterns = 4;
constexpr int64_t kMaxPatterns = 256;

// Factors that scale a pattern exactly in every float type. Integer inputs use only 1 and -1.
constexpr std::array kFactors = {1.0F, -1.0F, 0.5F, -0.5F, 0.25F, -0.25F, 2.0F, -2.0F};

// Summing K terms of random sign in f32, in any order, errs by about 2^-24 * sqrt(K) / 4 times
// their Euclidean norm. A margin of 32 times that error is not exceeded by chance, and covers the
// worst case up to K = 8.
constexpr double kErrorMargin = 8 * 0x1p-24;

float RandomValue(v1::Dtype dtype, uint64_t bits) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return RandomFraction(bits, 11);
    case v1::DTYPE_BF16:
      return RandomFraction(bits, 8);
    case v1::DTYPE_I8:
      return RandomFraction(bits, 7) * 0x1p7F;
    case v1::DTYPE_I32:
      return RandomFraction(bits, 16) * 0x1p16F;
    default:
      return RandomFraction(bits, 23);
  }
}

// `count` scales between a quarter of `largest` and `largest`, which is a power of two. They have
// few enough bits to be exact in bf16, the narrowest type that a device may hold them in.
std::vector<float> RandomScales(int64_t count, float largest, uint64_t seed) {
  std::vector<float> scales(count);
  for (int64_t i = 0; i < count; ++i) {
    scales[i] = largest * static_cast<float>(64 + RandomBits(seed, 0, i) % 192) / 256;
  }
  return scales;
}

// A power of two near the square root of K, by which a sum of K random terms grows.
float GrowthOfSums(int64_t k) { return std::ldexp(1.0F, static_cast<int>(std::log2(k) / 2)); }

// The rows of A or the columns of B, over the whole batch: vectors of length K.
class Vectors {
 public:
  Vectors(const OperandLayout& layout, bool contiguous, int64_t patterns, uint64_t seed,
          int largest = 0)
      : layout_(layout),
        contiguous_(contiguous),
        largest_(largest),
        per_matrix_(contiguous ? layout.rows : layout.columns),
        patterns_(patterns),
        seed_(seed) {
    const int64_t count = layout.count * per_matrix_;
    const int64_t factors = layout.dtype == v1::DTYPE_I8 ? 2 : std::ssize(kFactors);
    variants_ = std::min(count, patterns * factors);
    dealt_ = DealVariants(count, variants_, seed);
  }

  int64_t patterns() const { return patterns_; }
  int64_t variants() const { return variants_; }
  int64_t PatternOf(int64_t variant) const { return variant % patterns_; }
  float FactorOf(int64_t variant) const { return kFactors[variant / patterns_]; }

  const uint16_t* VariantsOf(int64_t batch_item) const {
    return dealt_.data() + (layout_.count == 1 ? 0 : batch_item * per_matrix_);
  }

  float PatternValue(int64_t pattern, int64_t k) const {
    const float value = RandomValue(layout_.dtype, RandomBits(seed_, pattern, k));
    return largest_ == 0 ? value : std::round(value / 128 * static_cast<float>(largest_));
  }

  void Fill(std::span<std::byte> data) const {
    if (layout_.stride > layout_.columns) std::ranges::fill(data, kPoison);
    if (contiguous_) return FillRows(data.data());
    switch (ElementBytes(layout_.dtype)) {
      case 1:
        return FillColumns<uint8_t>(data.data());
      case 2:
        return FillColumns<uint16_t>(data.data());
      default:
        return FillColumns<uint32_t>(data.data());
    }
  }

 private:
  void FillRows(std::byte* data) const {
    const int64_t bytes = ElementBytes(layout_.dtype);
    std::vector<const std::byte*> first_of(variants_, nullptr);
    for (int64_t i = 0; i < std::ssize(dealt_); ++i) {
      std::byte* row = data + i * layout_.stride * bytes;
      const int64_t variant = dealt_[i];
      if (first_of[variant] != nullptr) {
        std::memcpy(row, first_of[variant], layout_.columns * bytes);
        continue;
      }
      first_of[variant] = row;
      const int64_t pattern = PatternOf(variant);
      const float factor = FactorOf(variant);
      for (int64_t k = 0; k < layout_.columns; ++k) {
        WriteElement(layout_.dtype, row, k, factor * PatternValue(pattern, k));
      }
    }
  }

  template <typename Raw>
  void FillColumns(std::byte* data) const {
    std::vector<std::byte> encoded(variants_ * sizeof(Raw));
    for (int64_t k = 0; k < layout_.rows; ++k) {
      for (int64_t pattern = 0; pattern < patterns_; ++pattern) {
        const float value = PatternValue(pattern, k);
        for (int64_t variant = pattern, i = 0; variant < variants_; variant += patterns_, ++i) {
          WriteElement(layout_.dtype, encoded.data(), variant, kFactors[i] * value);
        }
      }
      for (int64_t item = 0; item < layout_.count; ++item) {
        const uint16_t* variants = VariantsOf(item);
        const int64_t row = layout_.Offset(item) + k * layout_.stride;
        for (int64_t i = 0; i < per_matrix_; ++i) {
          WriteRaw(data, row + i, ReadRaw<Raw>(encoded.data(), variants[i]));
        }
      }
    }
  }

  OperandLayout layout_;
  bool contiguous_;
  int largest_;  // If not 0, a limit on the magnitude of an i8.
  int64_t per_matrix_;
  int64_t patterns_;
  uint64_t seed_;
  int64_t variants_;
  std::vector<uint16_t> dealt_;
};

// The number of patterns for A or for B. The two operands share the reference's work equally,
// unless one has too few vectors to use its share.
int64_t PatternCount(int64_t vectors, int64_t other_vectors, int64_t k) {
  const int64_t pairs = kReferenceWork / k;
  const int64_t share = std::max(static_cast<int64_t>(std::sqrt(pairs)), pairs / other_vectors);
  return std::min(vectors, std::clamp(share, kMinPatterns, kMaxPatterns));
}

struct Expectation {
  double value = 0;
  double tolerance = 0;
};

Expectation Activated(v1::Activation activation, const Expectation& sum) {
  const double x = sum.value;
  // No smooth activation is steeper than this, and a kernel's own error is a share of its argument.
  constexpr double kSteepest = 1.2;
  const double smooth_tolerance = kSteepest * sum.tolerance + kFunctionError * std::abs(x);
  switch (activation) {
    case v1::ACTIVATION_RELU:
      return {.value = std::max(x, 0.0), .tolerance = sum.tolerance};
    case v1::ACTIVATION_LEAKY_RELU:
      return {.value = std::max(x, x * kLeakyReluSlope), .tolerance = sum.tolerance};
    case v1::ACTIVATION_GELU:
      return {.value = x * std::erfc(-x / std::numbers::sqrt2) / 2, .tolerance = smooth_tolerance};
    case v1::ACTIVATION_GELU_TANH: {
      const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      return {.value = x / (1 + std::exp(-2 * inner)), .tolerance = smooth_tolerance};
    }
    case v1::ACTIVATION_SILU:
      return {.value = x / (1 + std::exp(-x)), .tolerance = smooth_tolerance};
    default:
      return sum;
  }
}

class MatmulCase final : public TestCase {
 public:
  MatmulCase(const MatmulShape& shape, uint64_t seed, int largest_a)
      : shape_(shape),
        rows_(shape.a, !shape.trans_a,
              PatternCount(shape.batch * shape.m, shape.b.count * shape.n, shape.k),
              RandomBits(seed, 0, 0), largest_a),
        columns_(shape.b, shape.trans_b,
                 PatternCount(shape.b.count * shape.n, shape.batch * shape.m, shape.k),
                 RandomBits(seed, 1, 0)),
        bias_(shape.bias.count * shape.n),
        // Scaled sums come out near 1, as large as a float bias and far inside f16's range.
        channel_scales_(RandomScales(shape.channel_scales.count * shape.n,
                                     0x1p-11F / GrowthOfSums(shape.k), RandomBits(seed, 3, 0))),
        token_scales_(RandomScales(shape.token_scales.count * shape.m, 2, RandomBits(seed, 4, 0))) {
    // A bias as large as a typical sum cannot hide in the rounding of a 16-bit output.
    const float scale = integer() ? 1 : GrowthOfSums(shape.k) / 2;
    for (int64_t n = 0; n < std::ssize(bias_); ++n) {
      bias_[n] = scale * RandomValue(shape.bias.dtype, RandomBits(seed, 2, n));
    }
    MultiplyPatterns();
  }

  std::vector<int64_t> InputBytes() const override {
    if (!shape_.scaled()) return {shape_.a.Bytes(), shape_.b.Bytes(), shape_.bias.Bytes()};
    return {shape_.a.Bytes(), shape_.b.Bytes(), shape_.bias.Bytes(), shape_.channel_scales.Bytes(),
            shape_.token_scales.Bytes()};
  }

  int64_t OutputBytes() const override { return shape_.c.Bytes(); }

  void FillInput(int input, std::span<std::byte> data) const override {
    if (input == kInputA) return rows_.Fill(data);
    if (input == kInputB) return columns_.Fill(data);
    const std::vector<float>& values = input == kInputBias            ? bias_
                                       : input == kInputChannelScales ? channel_scales_
                                                                      : token_scales_;
    const v1::Dtype dtype = input == kInputBias ? shape_.bias.dtype : v1::DTYPE_F32;
    for (int64_t i = 0; i < std::ssize(values); ++i) WriteElement(dtype, data.data(), i, values[i]);
  }

  absl::Status Verify(std::span<const std::byte> output) const override {
    const int64_t bytes = ElementBytes(shape_.c.dtype);
    const int64_t rows = shape_.batch * shape_.m;
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* data = output.data() + row * shape_.c.stride * bytes;
      if (absl::Status status = VerifyRow(row, data); !status.ok()) return status;
      if (row + 1 < rows && std::any_of(data + shape_.n * bytes, data + shape_.c.stride * bytes,
                                        [](std::byte byte) { return byte != kPoison; })) {
        return absl::DataLossError(absl::StrFormat("the gap after row %d of C was written", row));
      }
    }
    return absl::OkStatus();
  }

 private:
  bool integer() const { return shape_.a.dtype == v1::DTYPE_I8; }

  // Fills `products_` for every pattern of A and every variant of B.
  void MultiplyPatterns() {
    const int64_t p_count = rows_.patterns();
    const int64_t q_count = columns_.patterns();
    std::vector<double> sums(p_count * q_count);
    std::vector<double> squares(p_count * q_count);
    std::vector<double> b(q_count);
    for (int64_t k = 0; k < shape_.k; ++k) {
      for (int64_t q = 0; q < q_count; ++q) b[q] = columns_.PatternValue(q, k);
      for (int64_t p = 0; p < p_count; ++p) {
        const double a = rows_.PatternValue(p, k);
        for (int64_t q = 0; q < q_count; ++q) {
          const double term = a * b[q];
          sums[p * q_count + q] += term;
          squares[p * q_count + q] += term * term;
        }
      }
    }
    const double margin = integer() ? 0 : kErrorMargin * std::sqrt(shape_.k);
    products_.reserve(p_count * columns_.variants());
    for (int64_t p = 0; p < p_count; ++p) {
      for (int64_t variant = 0; variant < columns_.variants(); ++variant) {
        const int64_t pair = p * q_count + columns_.PatternOf(variant);
        const double factor = columns_.FactorOf(variant);
        products_.push_back({.value = factor * sums[pair],
                             .tolerance = std::abs(factor) * margin * std::sqrt(squares[pair])});
      }
    }
  }

  // An element of a W8A8 result before its activation. A kernel rounds to f32 four times at most:
  // in converting the product, at each scale, and in adding a float bias.
  Expectation Scaled(double product, double bias, int64_t row, int64_t column) const {
    const bool bias_first = shape_.bias.dtype == v1::DTYPE_I32;
    const double scaled = (product + (bias_first ? bias : 0)) * channel_scales_[column] *
                          (token_scales_.empty() ? 1 : token_scales_[row]);
    const double added = bias_first ? 0 : bias;
    return {.value = scaled + added,
            .tolerance = kErrorMargin * (std::abs(scaled) + std::abs(added))};
  }

  absl::Status VerifyRow(int64_t row, const std::byte* data) const {
    const int64_t item = row / shape_.m;
    const int64_t variant = rows_.VariantsOf(item)[row % shape_.m];
    const double factor = rows_.FactorOf(variant);
    const Expectation* products = &products_[rows_.PatternOf(variant) * columns_.variants()];
    const uint16_t* column_variants = columns_.VariantsOf(item);
    const Rounding rounding(shape_.c.dtype);
    // A kernel may start its sum from the bias, which exposes the bias to rounding at every step.
    const double bias_margin = integer() ? 0 : kErrorMargin * std::sqrt(shape_.k) / 2;
    for (int64_t n = 0; n < shape_.n; ++n) {
      const Expectation& product = products[column_variants[n]];
      const double bias = bias_.empty() ? 0 : bias_[n];
      const Expectation sum = shape_.scaled()
                                  ? Scaled(factor * product.value, bias, row, n)
                                  : Expectation{.value = factor * product.value + bias,
                                                .tolerance = std::abs(factor) * product.tolerance +
                                                             bias_margin * std::abs(bias)};
      const auto [expected, error] = Activated(shape_.activation, sum);
      const double tolerance = error + rounding.At(expected);
      const double actual = ReadElement(shape_.c.dtype, data, n);
      if (std::abs(actual - expected) <= tolerance) continue;
      return absl::DataLossError(
          absl::StrFormat("C%s[%d,%d] is %.9g, but should be %.9g within %.2g",
                          shape_.batch > 1 ? absl::StrFormat("[%d]", item) : "", row % shape_.m, n,
                          actual, expected, tolerance));
    }
    return absl::OkStatus();
  }

  MatmulShape shape_;
  Vectors rows_;
  Vectors columns_;
  std::vector<float> bias_, channel_scales_, token_scales_;
  std::vector<Expectation> products_;
};

}  // namespace

std::unique_ptr<TestCase> MakeMatmulCase(const v1::Matmul& matmul, uint64_t seed, int largest_a) {
  return std::make_unique<MatmulCase>(MatmulShape(matmul), seed, largest_a);
}

}  // namespace tiletune::check
