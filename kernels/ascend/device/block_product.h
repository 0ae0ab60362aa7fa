// Multiplies one box of a matmul (a block of C over a range of K) on a cube core, with the vendor's
// high-level Matmul API.
#pragma once

// ASCENDC_CUBE_ONLY keeps the Matmul API on the cube core, where the API needs no system workspace.
#define ASCENDC_CUBE_ONLY

// clang-format off
#include "kernel_tiling/kernel_tiling.h"
#include "kernel_operator.h"
#include "lib/matmul_intf.h"
// clang-format on
#include "scheduler.h"

namespace tiletune::npu {

// The types and layouts that a matmul library is compiled for. The cube adds a bias of type
// `kCubeBias`. Where `kCubeBias` differs from `kBias`, `kCubeBias` is f32 and the bias is widened
// first.
template <int32_t kInputDtype, int32_t kOutputDtype, int32_t kBiasDtype, int32_t kCubeBiasDtype,
          bool kTransposeA, bool kTransposeB, bool kNzWeights>
struct MatmulVariant {
  static constexpr int32_t kInput = kInputDtype;
  static constexpr int32_t kOutput = kOutputDtype;
  static constexpr int32_t kBias = kBiasDtype;
  static constexpr int32_t kCubeBias = kCubeBiasDtype;
  static constexpr int32_t kSum = kInputDtype == TILETUNE_I8 ? TILETUNE_I32 : TILETUNE_F32;
  // Whether the variant is W8A8, whose i32 sums are scaled into a float output.
  static constexpr bool kScaled = kInputDtype == TILETUNE_I8 && kOutputDtype != TILETUNE_I32;
  static constexpr bool kTransA = kTransposeA;
  static constexpr bool kTransB = kTransposeB;
  static constexpr bool kNz = kNzWeights;
};

// The vendor's default configurations of Norm and MDL, with intrinsicsCheck on. Without that check,
// a contiguous dimension above 65535 silently gives wrong output on the 910B. MDL also gets the
// unit flag, which Norm has by default, so that a result is written out while it is still being
// summed.
constexpr MatmulConfig kNormConfig = GetNormalConfig(/*intrinsicsLimit=*/true);
constexpr MatmulConfig kMdlConfig = GetMDLConfig(
    /*intrinsicsLimit=*/true, /*batchLoop=*/false, /*doMTE2Preload=*/0, /*isVecND2NZ=*/false,
    /*isPerTensor=*/false, /*hasAntiQuantOffset=*/false, /*enUnitFlag=*/true);

template <typename Variant, int32_t kResult, const auto& kConfig>
class BlockProduct {
 public:
  using Result = TypeOf<kResult>;

  // A BlockProduct keeps a reference to `plan`, so the plan must outlive the BlockProduct.
  __aicore__ inline BlockProduct(TPipe& pipe, const TiletuneMatmul& plan, GM_ADDR a, GM_ADDR b,
                                 GM_ADDR bias, int32_t result_stride)
      : plan_(plan), a_(a), b_(b), bias_(bias) {
    static_assert(sizeof(tiling_) == sizeof(plan.cube_tiling));
    auto* fields = reinterpret_cast<int32_t*>(&tiling_);
    for (const int32_t value : plan.cube_tiling) *fields++ = value;
    matmul_.SetSubBlockIdx(0);
    matmul_.Init(&tiling_, &pipe);
    // The Matmul API reads each operand's stride from the size that runs along a stored row, or
    // down a column for NZ.
    constexpr bool kStrideIsN = Variant::kTransB == Variant::kNz;
    matmul_.SetOrgShape(Variant::kTransA ? plan.lda : plan.m, kStrideIsN ? plan.ldb : plan.n,
                        Variant::kTransA ? plan.k : plan.lda, kStrideIsN ? plan.k : plan.ldb,
                        result_stride);
  }

  // End runs once, not after each box. It makes the cube wait for the last write-out, and it undoes
  // the order of summing that Init chose to suit the unit flag.
  __aicore__ inline ~BlockProduct() { matmul_.End(); }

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

  // The offset of a box's first element in B. NZ stores B as strips 32 bytes wide, one after
  // another, and a box always starts on a strip.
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
  TCubeTiling tiling_;  // A member, because matmul_ keeps a pointer to the tiling.
  AscendC::MatmulImpl<
      Operand<Input, Variant::kTransA>,
      Operand<Input, Variant::kTransB, (Variant::kNz ? CubeFormat::NZ : CubeFormat::ND)>,
      Operand<Result>, Operand<Bias>, kConfig>
      matmul_;
};

// Joins a variant and the choice of Norm or MDL in one type, since TILETUNE_LAUNCH cannot take a
// kernel's name that has a comma between template arguments.
template <typename Variant, bool kIsMdl>
struct CubeVariant : Variant {
  static constexpr bool kMdl = kIsMdl;
};

template <typename OnCube, int32_t kResult>
using ProductOf = BlockProduct<OnCube, kResult, (OnCube::kMdl ? kMdlConfig : kNormConfig)>;

}  // namespace tiletune::npu
