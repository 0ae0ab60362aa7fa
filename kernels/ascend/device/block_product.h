// One box of a matmul on a cube core, by the vendor's high-level API.
#pragma once

// Keeps the API on the cube core, where it needs no system workspace.
#define ASCENDC_CUBE_ONLY

// clang-format off
#include "kernel_tiling/kernel_tiling.h"
#include "kernel_operator.h"
#include "lib/matmul_intf.h"
// clang-format on
#include "scheduler.h"

namespace tiletune::npu {

// What a matmul library is compiled for. The cube adds a bias of type `kCubeBias`; where that
// differs from `kBias`, it is f32 and the bias is widened first.
template <int32_t kInputDtype, int32_t kOutputDtype, int32_t kBiasDtype, int32_t kCubeBiasDtype,
          bool kTransposeA, bool kTransposeB, bool kNzWeights>
struct MatmulVariant {
  static constexpr int32_t kInput = kInputDtype;
  static constexpr int32_t kOutput = kOutputDtype;
  static constexpr int32_t kBias = kBiasDtype;
  static constexpr int32_t kCubeBias = kCubeBiasDtype;
  static constexpr int32_t kSum = kInputDtype == TILETUNE_I8 ? TILETUNE_I32 : TILETUNE_F32;
  static constexpr bool kTransA = kTransposeA;
  static constexpr bool kTransB = kTransposeB;
  static constexpr bool kNz = kNzWeights;
};

// The templates' defaults, plus the check that rows of 65535 elements and more need.
constexpr MatmulConfig kNormConfig = GetNormalConfig(/*intrinsicsLimit=*/true);
constexpr MatmulConfig kMdlConfig = GetMDLConfig(/*intrinsicsLimit=*/true);

template <typename Variant, int32_t kResult, const auto& kConfig>
class BlockProduct {
 public:
  using Result = TypeOf<kResult>;

  // The plan must outlive this object.
  __aicore__ inline BlockProduct(TPipe& pipe, const TiletuneMatmul& plan, GM_ADDR a, GM_ADDR b,
                                 GM_ADDR bias, int32_t result_stride)
      : plan_(plan), a_(a), b_(b), bias_(bias) {
    static_assert(sizeof(tiling_) == sizeof(plan.cube_tiling));
    auto* fields = reinterpret_cast<int32_t*>(&tiling_);
    for (const int32_t value : plan.cube_tiling) *fields++ = value;
    matmul_.SetSubBlockIdx(0);
    matmul_.Init(&tiling_, &pipe);
    // The API reads each stride from the size that runs along a stored row, or down an NZ column.
    constexpr bool kStrideIsN = Variant::kTransB == Variant::kNz;
    matmul_.SetOrgShape(Variant::kTransA ? plan.lda : plan.m, kStrideIsN ? plan.ldb : plan.n,
                        Variant::kTransA ? plan.k : plan.lda, kStrideIsN ? plan.k : plan.ldb,
                        result_stride);
  }

  __aicore__ inline void Compute(const Box& box, bool add_bias, const GlobalTensor<Result>& to) {
    matmul_.SetSingleShape(box.m, box.n, box.k);
    matmul_.SetTensorA(At<Input>(a_, OffsetInA(box)), Variant::kTransA);
    matmul_.SetTensorB(At<Input>(b_, OffsetInB(box)), Variant::kTransB);
    if (add_bias) {
      matmul_.SetBias(At<Bias>(bias_, box.n0));
    } else {
      matmul_.DisableBias();
    }
    matmul_.IterateAll(to);
    matmul_.End();
  }

 private:
  using Input = TypeOf<Variant::kInput>;
  using Bias = TypeOf<Variant::kCubeBias>;

  template <typename T, bool kTransposed = false, CubeFormat kFormat = CubeFormat::ND>
  using Operand = AscendC::MatmulType<TPosition::GM, kFormat, T, kTransposed>;

  __aicore__ inline int64_t OffsetInA(const Box& box) const {
    const int64_t row = Variant::kTransA ? box.k0 : box.m0;
    const int64_t column = Variant::kTransA ? box.m0 : box.k0;
    return box.batch_item * plan_.a_batch_step + row * plan_.lda + column;
  }

  // NZ stores strips of 32 bytes a row, one after another, and a box starts on a strip.
  __aicore__ inline int64_t OffsetInB(const Box& box) const {
    constexpr int64_t kStrip = 32 / sizeof(Input);
    const int64_t row = Variant::kTransB ? box.n0 : box.k0;
    const int64_t column = Variant::kTransB ? box.k0 : box.n0;
    return box.batch_item * plan_.b_batch_step +
           (Variant::kNz ? column * plan_.ldb + row * kStrip : row * plan_.ldb + column);
  }

  const TiletuneMatmul& plan_;
  GM_ADDR a_;
  GM_ADDR b_;
  GM_ADDR bias_;
  TCubeTiling tiling_;  // The API keeps a pointer to it.
  AscendC::MatmulImpl<
      Operand<Input, Variant::kTransA>,
      Operand<Input, Variant::kTransB, (Variant::kNz ? CubeFormat::NZ : CubeFormat::ND)>,
      Operand<Result>, Operand<Bias>, kConfig>
      matmul_;
};

// One type, since the launch macro cannot take a kernel's name with a comma in it.
template <typename Variant, bool kIsMdl>
struct CubeVariant : Variant {
  static constexpr bool kMdl = kIsMdl;
};

template <typename OnCube, int32_t kResult>
using ProductOf = BlockProduct<OnCube, kResult, (OnCube::kMdl ? kMdlConfig : kNormConfig)>;

}  // namespace tiletune::npu
