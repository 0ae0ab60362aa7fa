#include "tests/support/naive.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "absl/strings/str_format.h"
#include "ops/matmul/reference.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/reference/elements.h"
#include "ops/reference/test_case.h"
#include "ops/softmax/shape.h"

namespace tiletune::test {
namespace {

using check::ReadElement;

std::vector<std::byte> RandomMatrix(const OperandLayout& layout, std::mt19937& random,
                                    float largest = 1) {
  std::vector<std::byte> data(layout.Bytes(), check::kPoison);
  const bool integer = layout.dtype == v1::DTYPE_I8 || layout.dtype == v1::DTYPE_I32;
  std::uniform_real_distribution<float> values(integer ? -128.9F : -largest,
                                               integer ? 127.9F : largest);
  for (int64_t row = 0; row < layout.count * layout.rows; ++row) {
    for (int64_t column = 0; column < layout.columns; ++column) {
      check::WriteElement(layout.dtype, data.data(), row * layout.stride + column, values(random));
    }
  }
  return data;
}

std::string Mismatch(int64_t index, double actual, double expected, double tolerance) {
  if (std::abs(actual - expected) <= tolerance) return "";
  return absl::StrFormat("element %d is %.9g, not %.9g", index, actual, expected);
}

double Activated(v1::Activation activation, double x) {
  switch (activation) {
    case v1::ACTIVATION_RELU:
      return x < 0 ? 0 : x;
    case v1::ACTIVATION_LEAKY_RELU:
      return x < 0 ? x * check::kLeakyReluSlope : x;
    case v1::ACTIVATION_GELU:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case v1::ACTIVATION_GELU_TANH:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case v1::ACTIVATION_SILU:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

std::string CompareElement(const MatmulShape& shape, const Buffers& buffers, int64_t item,
                           int64_t m, int64_t n) {
  const double bias =
      shape.bias.count > 0 ? ReadElement(shape.bias.dtype, buffers.bias.data(), n) : 0;
  const bool bias_is_last = shape.scaled() && IsFloat(shape.bias.dtype);
  double sum = bias_is_last ? 0 : bias;
  double magnitude = std::abs(sum);
  for (int64_t k = 0; k < shape.k; ++k) {
    const int64_t a = shape.trans_a ? k * shape.a.stride + m : m * shape.a.stride + k;
    const int64_t b = shape.trans_b ? n * shape.b.stride + k : k * shape.b.stride + n;
    const double term =
        ReadElement(shape.a.dtype, buffers.input.data(), shape.a.Offset(item) + a) *
        ReadElement(shape.b.dtype, buffers.weights.data(), shape.b.Offset(item) + b);
    sum += term;
    magnitude += std::abs(term);
  }
  if (shape.scaled()) {
    sum *= ReadElement(v1::DTYPE_F32, buffers.channel_scales.data(), n);
    if (shape.token_scales.count > 0)
      sum *= ReadElement(v1::DTYPE_F32, buffers.token_scales.data(), item * shape.m + m);
    magnitude = std::abs(sum) + (bias_is_last ? std::abs(bias) : 0);
    if (bias_is_last) sum += bias;
  }
  if (IsSmooth(shape.activation)) magnitude = 1.2 * magnitude + std::abs(sum);
  sum = Activated(shape.activation, sum);
  // The tolerance allows a few roundings of the f32 sum, and only half a unit in the output's last
  // place, because the output must be rounded to nearest.
  const double tolerance = shape.c.dtype == v1::DTYPE_I32
                               ? 0
                               : 5e-7 * magnitude + check::Rounding(shape.c.dtype).At(sum) / 2;
  const int64_t index = shape.c.Offset(item) + m * shape.c.stride + n;
  return Mismatch(index, ReadElement(shape.c.dtype, buffers.output.data(), index), sum, tolerance);
}

std::string CompareMatmul(const MatmulShape& shape, const Buffers& buffers) {
  for (int64_t row = 0; row < shape.batch * shape.m; ++row) {
    for (int64_t n = 0; n < shape.n; ++n) {
      std::string mismatch = CompareElement(shape, buffers, row / shape.m, row % shape.m, n);
      if (!mismatch.empty()) return mismatch;
    }
  }
  return "";
}

std::string CompareSoftmax(const SoftmaxShape& shape, const Buffers& buffers) {
  std::vector<double> line(shape.r);
  for (int64_t i = 0; i < shape.a1 * shape.a0; ++i) {
    const int64_t first = i / shape.a0 * shape.r * shape.a0 + i % shape.a0;
    for (int64_t r = 0; r < shape.r; ++r)
      line[r] = ReadElement(shape.dtype, buffers.input.data(), first + r * shape.a0);
    const double largest = std::ranges::max(line);
    double sum = 0;
    for (const double x : line) sum += std::exp(x - largest);
    for (int64_t r = 0; r < shape.r; ++r) {
      const bool masked = std::isinf(line[r]);
      const double expected = masked ? 0 : std::exp(line[r] - largest) / sum;
      const double tolerance =
          masked ? 0 : 1e-5 * expected + 1e-35 + check::Rounding(shape.out_dtype).At(expected) / 2;
      const int64_t index = first + r * shape.a0;
      std::string mismatch = Mismatch(
          index, ReadElement(shape.out_dtype, buffers.output.data(), index), expected, tolerance);
      if (!mismatch.empty()) return mismatch;
    }
  }
  return "";
}

}  // namespace

cpu::Operands Buffers::Operands() {
  return {.input = input.data(),
          .weights = packed.empty() ? weights.data() : packed.data(),
          .bias = bias.data(),
          .output = output.data(),
          .leaky_relu_slope = check::kLeakyReluSlope,
          .channel_scales = reinterpret_cast<const float*>(channel_scales.data()),
          .token_scales = reinterpret_cast<const float*>(token_scales.data())};
}

void PackWeights(const v1::Problem& problem, Buffers& buffers) {
  if (problem.matmul().b_format() != v1::WEIGHT_FORMAT_PACKED) return;
  const cpu::WeightPacker packer = cpu::WeightPacker::Create(problem).value();
  buffers.packed.assign(packer.packed_bytes(), check::kPoison);
  packer.Pack(buffers.weights.data(), buffers.packed.data());
}

Buffers RandomBuffers(const v1::Problem& problem, std::mt19937& random) {
  if (problem.has_matmul()) {
    const MatmulShape shape(problem.matmul());
    return {.input = RandomMatrix(shape.a, random),
            .weights = RandomMatrix(shape.b, random),
            .bias = RandomMatrix(shape.bias, random),
            .output = std::vector(shape.c.Bytes(), check::kPoison),
            // These scales keep the sums of i8 within the range of f16.
            .channel_scales = RandomMatrix(shape.channel_scales, random, 0x1p-12F),
            .token_scales = RandomMatrix(shape.token_scales, random)};
  }
  const SoftmaxShape shape(problem.softmax());
  Buffers buffers = {
      .input = std::vector<std::byte>(shape.elements() * ElementBytes(shape.dtype)),
      .output = std::vector(shape.elements() * ElementBytes(shape.out_dtype), check::kPoison)};
  const float offset = std::array{0.0F, 3e4F, -3e4F}[random() % 3];
  const float spread = std::array{1.0F, 10.0F, 200.0F}[random() % 3];
  std::bernoulli_distribution masked(std::array{0.0, 0.0, 0.3, 0.95}[random() % 4]);
  std::uniform_real_distribution<float> values(offset - spread, offset + spread);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    check::WriteElement(shape.dtype, buffers.input.data(), i,
                        masked(random) ? -std::numeric_limits<float>::infinity() : values(random));
  }
  return buffers;
}

std::string CompareWithNaive(const v1::Problem& problem, const Buffers& buffers) {
  return problem.has_matmul() ? CompareMatmul(MatmulShape(problem.matmul()), buffers)
                              : CompareSoftmax(SoftmaxShape(problem.softmax()), buffers);
}

}  // namespace tiletune::test
