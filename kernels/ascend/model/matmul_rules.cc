#include "kernels/ascend/model/matmul_rules.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/operands.h"

namespace tiletune::ascend {
namespace {

// The bound on a tiling's base sizes, steps and depths: far beyond what any buffer holds, and small
// enough that products of the fields stay within 64 bits.
constexpr int64_t kLargestField = 65536;

// The longest stride, in elements, that one copy instruction takes on the 910B.
constexpr int64_t kLongestStride = 65535;

// The largest baseK that one cube instruction takes. Only an int8 base tile can be deeper and still
// fit L0.
constexpr int64_t kDeepestBase = 4095;

bool CheckField(const char* name, int64_t value, Violations& violations) {
  return violations.Require(value >= 1 && value <= kLargestField, "%s must be from 1 to %d, not %d",
                            name, kLargestField, value);
}

bool CheckFields(const v1::MatmulTiling& tiling, Violations& violations) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const int before = violations.count();
  violations.Require(ascend.template_() > 0 && v1::AscendTemplate_IsValid(ascend.template_()),
                     "template is missing or unknown; it must be Norm or MDL");
  // CheckCommonRules reports a base size below 1, so only the upper bound is checked here.
  CheckField("baseM", std::max(tiling.base_m(), 1), violations);
  CheckField("baseN", std::max(tiling.base_n(), 1), violations);
  CheckField("baseK", std::max(tiling.base_k(), 1), violations);
  CheckField("stepM", ascend.step_m(), violations);
  CheckField("stepN", ascend.step_n(), violations);
  CheckField("stepKa", ascend.step_ka(), violations);
  CheckField("stepKb", ascend.step_kb(), violations);
  CheckField("depthA1", ascend.depth_a1(), violations);
  CheckField("depthB1", ascend.depth_b1(), violations);
  violations.Require(ascend.ring_depth() >= 0 && ascend.ring_depth() <= kMaxRingDepth,
                     "ring_depth must be from 0 to %d, not %d", kMaxRingDepth, ascend.ring_depth());
  return violations.count() == before;
}

void CheckMultiple(const char* name, int64_t size, int64_t unit, const char* reason,
                   Violations& violations) {
  violations.Require(size % unit == 0, "%s %d is not a multiple of %d%s", name, size, unit, reason);
}

void CheckAlignment(const MatmulFacts& facts, const v1::MatmulTiling& tiling,
                    Violations& violations) {
  const MatmulShape& shape = facts.shape;
  CheckMultiple("baseM", tiling.base_m(), kFractalRows, "", violations);
  CheckMultiple("baseN", tiling.base_n(), kFractalRows, "", violations);
  CheckMultiple("baseK", tiling.base_k(), facts.c0, "", violations);
  if (facts.c0 < kFractalRows && (shape.trans_a || !shape.trans_b)) {
    CheckMultiple("baseK", tiling.base_k(), kFractalRows,
                  ", as f32 needs unless A is plain and B transposed", violations);
  }
  // The vendor's manual does not state that f32 with baseK 8 needs stepKb 1, but its tiler enforces
  // the rule.
  violations.Require(facts.c0 != tiling.base_k() || shape.a.dtype != v1::DTYPE_F32 ||
                         tiling.ascend().step_kb() == 1,
                     "f32 with baseK 8 needs stepKb 1, not %d", tiling.ascend().step_kb());
  if (tiling.single_core_k() != shape.k) {
    CheckMultiple("singleCoreK", tiling.single_core_k(), facts.nz ? facts.unit_k : facts.c0,
                  ", and is not K", violations);
  }
  if (!facts.nz) return;
  CheckMultiple("baseN", tiling.base_n(), facts.unit_n, ", as NZ weights need", violations);
  if (tiling.single_core_n() < shape.n) {
    CheckMultiple("singleCoreN", tiling.single_core_n(), facts.unit_n, ", as NZ weights need",
                  violations);
  }
}

void CheckCapacity(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                   Violations& violations) {
  const int64_t m = tiling.base_m();
  const int64_t n = tiling.base_n();
  const int64_t k = tiling.base_k();
  const int64_t copies = tiling.double_buffer() ? 2 : 1;
  const auto check_l0 = [&](char operand, char axis, int64_t size, int64_t capacity) {
    const int64_t bytes = size * k * facts.element_bytes * copies;
    violations.Require(
        bytes <= capacity,
        "L0%c overflows: base%c %d x baseK %d x %d bytes x %d buffers is %d, above %d", operand,
        axis, size, k, facts.element_bytes, copies, bytes, capacity);
  };
  check_l0('A', 'M', m, soc.l0a_bytes);
  check_l0('B', 'N', n, soc.l0b_bytes);
  violations.Require(k <= kDeepestBase, "baseK %d is above the cube's limit, %d", k, kDeepestBase);

  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const BufferUse use = BuffersOf(facts, tiling);
  violations.Require(use.l0c <= soc.l0c_bytes,
                     "L0C overflows: baseM %d x baseN %d x 4 bytes x dbL0C %d is %d, above %d", m,
                     n, ascend.double_buffer_l0c() ? 2 : 1, use.l0c, soc.l0c_bytes);
  violations.Require(use.l1 <= soc.l1_bytes,
                     "L1 overflows: depthA1 %d x %d bytes, depthB1 %d x %d bytes and any bias are "
                     "%d, above %d",
                     ascend.depth_a1(), facts.TileBytesOfA(m, k), ascend.depth_b1(),
                     facts.TileBytesOfB(n, k), use.l1, soc.l1_bytes);
  violations.Require(
      !facts.CubeAddsBias(tiling.schedule()) || n * kSumBytes <= soc.bias_table_bytes,
      "the bias table (BT) overflows: baseN %d x 4 bytes is %d, above %d", n, n * kSumBytes,
      soc.bias_table_bytes);
}

bool OneDividesTheOther(int64_t a, int64_t b) { return a % b == 0 || b % a == 0; }

// Checks the MDL template's loops over a depth of `k`. The vendor's kernel derives its loops anew
// for each depth that it is given, so the last slice of a split K must pass too.
void CheckMdlLoops(const v1::MatmulTiling& tiling, int64_t k, Violations& violations) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const int64_t tiles = CeilDiv(k, tiling.base_k());
  const int64_t trips_a = CeilDiv(tiles, ascend.step_ka());
  const int64_t trips_b = CeilDiv(tiles, ascend.step_kb());
  violations.Require(ascend.step_m() == 1 || trips_a == 1,
                     "MDL needs stepM 1, not %d, when stepKa %d is below the %d base tiles of K %d",
                     ascend.step_m(), ascend.step_ka(), tiles, k);
  violations.Require(ascend.step_n() == 1 || trips_b == 1,
                     "MDL needs stepN 1, not %d, when stepKb %d is below the %d base tiles of K %d",
                     ascend.step_n(), ascend.step_kb(), tiles, k);
  // The vendor's kernel asserts this only when it runs on a host. Real chips compute correctly.
  violations.Advise(OneDividesTheOther(trips_a, trips_b),
                    "the vendor's CPU debugger wants one trip count to divide the other, but K %d "
                    "takes %d steps of stepKa %d and %d of stepKb %d; a device does not mind",
                    k, trips_a, ascend.step_ka(), trips_b, ascend.step_kb());
}

// The vendor's copy into L1 and its load from L1 disagree on padding int8 base tiles to 32, so a
// step of several unaligned base tiles gives wrong output or overruns its buffer.
void CheckInt8Steps(const MatmulShape& shape, const v1::MatmulTiling& tiling,
                    Violations& violations) {
  if (shape.trans_a && tiling.ascend().step_m() > 1) {
    CheckMultiple("baseM", tiling.base_m(), kBlockBytes,
                  ", as a transposed int8 A needs with stepM above 1", violations);
  }
  if (tiling.ascend().step_n() > 1) {
    CheckMultiple("baseN", tiling.base_n(), kBlockBytes, ", as int8 needs with stepN above 1",
                  violations);
  }
}

void CheckSteps(const MatmulShape& shape, const v1::MatmulTiling& tiling, Violations& violations) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const int64_t step_a = int64_t{ascend.step_m()} * ascend.step_ka();
  const int64_t step_b = int64_t{ascend.step_n()} * ascend.step_kb();
  violations.Require(ascend.depth_a1() == step_a || ascend.depth_a1() == 2 * step_a,
                     "depthA1 %d is not 1 or 2 times stepM %d x stepKa %d", ascend.depth_a1(),
                     ascend.step_m(), ascend.step_ka());
  violations.Require(ascend.depth_b1() == step_b || ascend.depth_b1() == 2 * step_b,
                     "depthB1 %d is not 1 or 2 times stepN %d x stepKb %d", ascend.depth_b1(),
                     ascend.step_n(), ascend.step_kb());
  if (shape.a.dtype == v1::DTYPE_I8) CheckInt8Steps(shape, tiling, violations);
  if (ascend.template_() != v1::ASCEND_TEMPLATE_MDL) return;
  violations.Require(OneDividesTheOther(ascend.step_ka(), ascend.step_kb()),
                     "MDL needs one of stepKa %d and stepKb %d to divide the other",
                     ascend.step_ka(), ascend.step_kb());
  const int64_t slice = std::min<int64_t>(tiling.single_core_k(), shape.k);
  CheckMdlLoops(tiling, slice, violations);
  if (shape.k % slice != 0) CheckMdlLoops(tiling, shape.k % slice, violations);
  if (tiling.schedule() == v1::SCHEDULE_STREAM_K) CheckMdlLoops(tiling, shape.k, violations);
}

int64_t LongestStrideOf(const MatmulFacts& facts) {
  return std::max(facts.shape.a.stride, facts.nz ? facts.b_rows : facts.shape.b.stride);
}

}  // namespace

bool NeedsIntrinsicsCheck(const MatmulFacts& facts, const Soc& soc) {
  return soc.arch != kArch950 && LongestStrideOf(facts) > kLongestStride;
}

bool CheckRules(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                Violations& violations) {
  const MatmulShape& shape = facts.shape;
  const bool sizes_ok =
      CheckCommonRules(shape, tiling, soc.cube_cores,
                       {.m = kFractalRows, .n = kFractalRows, .k = facts.unit_k}, violations);
  if (!CheckFields(tiling, violations) || !sizes_ok) return false;
  CheckAlignment(facts, tiling, violations);
  CheckCapacity(facts, soc, tiling, violations);
  CheckSteps(shape, tiling, violations);
  if (tiling.ascend().ring_depth() > 0) {
    violations.Require(facts.HasEpilogue(), "ring_depth %d needs an activation or scales to fuse",
                       tiling.ascend().ring_depth());
    violations.Require(!SplitsK(tiling.schedule()), "ring_depth %d cannot be used with %s",
                       tiling.ascend().ring_depth(), v1::Schedule_Name(tiling.schedule()));
  }
  violations.Advise(!NeedsIntrinsicsCheck(facts, soc),
                    "a contiguous dimension of %d is above %d, so the kernel must enable "
                    "intrinsicsCheck, as the built-in ones do",
                    LongestStrideOf(facts), kLongestStride);
  return true;
}

void RefuseMatMulV3Fields(const v1::AscendMatmulTiling& ascend, Violations& violations) {
  violations.Require(
      !ascend.has_group_n() && !ascend.has_group_order() && !ascend.has_deterministic_split_k(),
      "group_n, group_order and deterministic_split_k are only for the kernel MatMulV3");
}

BufferUse BuffersOf(const MatmulFacts& facts, const v1::MatmulTiling& tiling) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const int64_t n = tiling.base_n();
  return {.l1 = ascend.depth_a1() * facts.TileBytesOfA(tiling.base_m(), tiling.base_k()) +
                ascend.depth_b1() * facts.TileBytesOfB(n, tiling.base_k()) +
                (facts.CubeAddsBias(tiling.schedule()) ? n * ElementBytes(facts.cube_bias) : 0),
          .l0c = tiling.base_m() * n * kSumBytes * (ascend.double_buffer_l0c() ? 2 : 1)};
}

}  // namespace tiletune::ascend
