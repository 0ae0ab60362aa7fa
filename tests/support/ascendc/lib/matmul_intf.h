// A stand-in for the high-level Matmul API on a cube core: a plain product, behind the API's rules.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"

enum class CubeFormat { ND, NZ };

struct MatmulConfig {
  bool mdl;
  bool checks_strides;
  bool has_unit_flag;
};

// NOLINTBEGIN(readability-identifier-naming): the vendor's name, which callers quote.
constexpr MatmulConfig GetNormalConfig(bool intrinsicsLimit) {
  return {.mdl = false, .checks_strides = intrinsicsLimit, .has_unit_flag = true};
}
constexpr MatmulConfig GetMDLConfig(bool intrinsicsLimit, bool /*batchLoop*/,
                                    uint32_t /*doMTE2Preload*/, bool /*isVecND2NZ*/,
                                    bool /*isPerTensor*/, bool /*hasAntiQuantOffset*/,
                                    bool enUnitFlag) {
  return {.mdl = true, .checks_strides = intrinsicsLimit, .has_unit_flag = enUnitFlag};
}
// NOLINTEND(readability-identifier-naming)

namespace AscendC {

template <TPosition kPosition, CubeFormat kLayout, typename Element, bool kMayTranspose>
struct MatmulType {
  using T = Element;
  static constexpr CubeFormat kFormat = kLayout;
  static constexpr bool kTransposes = kMayTranspose;
};

template <typename A, typename B, typename C, typename Bias, const MatmulConfig& kConfig>
class MatmulImpl {
 public:
  using Input = typename A::T;
  using Sum = std::conditional_t<std::is_integral_v<Input>, int32_t, float>;

  static_assert(!std::is_same_v<typename Bias::T, bfloat16_t>, "the 910B takes no bf16 bias");

  void SetSubBlockIdx(uint8_t /*index*/) {}

  void Init(const TCubeTiling* tiling, TPipe* /*pipe*/) {
    Require(standin::this_core.is_cube, "a vector core has no cube");
    tiling_ = tiling;
    const int64_t tile_a = kBytes * tiling->baseM * tiling->baseK;
    const int64_t tile_b = kBytes * tiling->baseN * tiling->baseK;
    const int64_t bias = int64_t{4} * tiling->isBias * tiling->baseN;
    Require(tiling->baseM % 16 == 0 && tiling->baseN % 16 == 0 && tiling->baseK % kC0 == 0,
            "a base tile is not whole fractals");
    Require(tile_a * tiling->dbL0A <= standin::kL0abBytes, "L0A overflows");
    Require(tile_b * tiling->dbL0B <= standin::kL0abBytes, "L0B overflows");
    Require(int64_t{4} * tiling->baseM * tiling->baseN * tiling->dbL0C <= standin::kL0cBytes,
            "L0C overflows");
    Require(bias <= standin::kBiasTableBytes, "the bias table overflows");
    Require(tile_a * tiling->depthA1 + tile_b * tiling->depthB1 +
                    bias / 4 * int64_t{sizeof(typename Bias::T)} <=
                standin::kL1Bytes,
            "L1 overflows");
  }

  void SetOrgShape(int m, int n, int ka, int kb, int c_stride) {
    original_ = {m, n, ka, kb, c_stride};
  }

  void SetSingleShape(int m, int n, int k) {
    Require(m > 0 && m <= tiling_->singleCoreM && n > 0 && n <= tiling_->singleCoreN && k > 0 &&
                k <= tiling_->singleCoreK,
            "a block is larger than the tiling's");
    shape_ = {m, n, k};
  }

  void SetTensorA(const GlobalTensor<Input>& a, bool transposed) {
    Require(transposed == A::kTransposes, "A's type declares another transposition");
    a_ = a.data();
  }

  void SetTensorB(const GlobalTensor<Input>& b, bool transposed) {
    Require(transposed == B::kTransposes, "B's type declares another transposition");
    b_ = b.data();
  }

  void SetBias(const GlobalTensor<typename Bias::T>& bias) {
    Require(tiling_->isBias == 1, "the tiling has no room for a bias");
    bias_ = bias.data();
  }

  void DisableBias() { bias_ = nullptr; }

  void IterateAll(const GlobalTensor<typename C::T>& c) {
    const auto [rows, columns, depth] = shape_;
    std::vector<Sum> a(rows * depth);
    for (int64_t i = 0; i < rows * depth; ++i) a[i] = ElementOfA(i / depth, i % depth);
    std::vector<Sum> b(depth);
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t k = 0; k < depth; ++k) b[k] = ElementOfB(k, n);
      for (int64_t m = 0; m < rows; ++m) {
        Sum sum = bias_ == nullptr ? 0 : static_cast<Sum>(bias_[n]);
        for (int64_t k = 0; k < depth; ++k) sum += a[m * depth + k] * b[k];
        c.data()[m * original_[4] + n] = static_cast<typename C::T>(sum);
      }
    }
  }

  void End() {}

 private:
  static constexpr int64_t kBytes = sizeof(Input);
  static constexpr int64_t kC0 = standin::kBlockBytes / kBytes;

  static Sum At(const Input* data, int64_t row, int64_t column, int64_t stride) {
    Require(stride < 65535 || kConfig.checks_strides, "a stride needs intrinsicsCheck");
    return static_cast<Sum>(data[row * stride + column]);
  }

  Sum ElementOfA(int64_t m, int64_t k) const {
    return A::kTransposes ? At(a_, k, m, original_[0]) : At(a_, m, k, original_[2]);
  }

  Sum ElementOfB(int64_t k, int64_t n) const {
    const int64_t row = B::kTransposes ? n : k;
    const int64_t column = B::kTransposes ? k : n;
    if (B::kFormat == CubeFormat::ND) return At(b_, row, column, original_[B::kTransposes ? 3 : 1]);
    const int64_t rows = original_[B::kTransposes ? 1 : 3];
    return At(b_ + column / kC0 * rows * kC0, row, column % kC0, kC0);
  }

  const TCubeTiling* tiling_ = nullptr;
  std::array<int64_t, 5> original_{};
  std::array<int64_t, 3> shape_{};
  const Input* a_ = nullptr;
  const Input* b_ = nullptr;
  const typename Bias::T* bias_ = nullptr;
};

}  // namespace AscendC
