#include "kernels/ascend/model/matmul_layout.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/arithmetic.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"

namespace tiletune::ascend {
namespace {

// The workspace's slots start at a multiple of 512 bytes, since copies run fastest from such
// addresses.
constexpr int64_t kSlotsAlignment = 512;

// Whether the cube can add the bias in the bias's own type, by the table of types in the vendor's
// manual for the Matmul API.
bool CubeTakesBias(const MatmulShape& shape, const Soc& soc) {
  if (shape.bias.dtype == v1::DTYPE_BF16) return soc.arch == kArch950;
  if (shape.bias.dtype != v1::DTYPE_F16) return true;
  if (shape.a.dtype == v1::DTYPE_BF16) return shape.c.dtype != v1::DTYPE_BF16;
  return shape.a.dtype != v1::DTYPE_F16 || shape.c.dtype != v1::DTYPE_F16 ||
         !absl::StartsWith(soc.name, "Ascend910B");
}

}  // namespace

MatmulFacts::MatmulFacts(const v1::Matmul& matmul, const Soc& soc)
    : shape(matmul),
      nz(matmul.b_format() == v1::WEIGHT_FORMAT_NZ),
      element_bytes(ElementBytes(shape.a.dtype)),
      c0(kBlockBytes / element_bytes),
      cube_bias(shape.scaled()              ? v1::DTYPE_I32
                : CubeTakesBias(shape, soc) ? shape.bias.dtype
                                            : v1::DTYPE_F32),
      unit_m(std::max(kFractalRows, shape.trans_a ? c0 : 0)),
      unit_n(std::max(kFractalRows, shape.trans_b ? 0 : c0)),
      unit_k(std::max(kFractalRows, c0)),
      b_rows(nz ? RoundUp(shape.b.rows, kFractalRows) : shape.b.rows),
      b_elements(b_rows * (nz ? RoundUp(shape.b.columns, c0) : shape.b.stride)) {}

int64_t MatmulFacts::TileBytesOfA(int64_t base_m, int64_t base_k) const {
  return RoundUp(base_m, unit_m) * RoundUp(base_k, shape.trans_a ? unit_k : c0) * element_bytes;
}

int64_t MatmulFacts::TileBytesOfB(int64_t base_n, int64_t base_k) const {
  return RoundUp(base_n, unit_n) * RoundUp(base_k, shape.trans_b ? c0 : unit_k) * element_bytes;
}

MatmulWorkspace::MatmulWorkspace(const MatmulFacts& facts, const v1::MatmulTiling& tiling)
    : slot_stride(RoundUp(tiling.single_core_n(), kFractalRows)) {
  if (facts.CubeAddsBias(tiling.schedule()) && facts.cube_bias != facts.shape.bias.dtype) {
    slots_offset_bytes = RoundUp(facts.shape.n * kSumBytes, kSlotsAlignment);
  }
  const BlockSchedule blocks(facts.shape, tiling);
  // Without a ring, the whole tiles of a W8A8 product pass through the slots before the slices do.
  const int64_t ring = int64_t{tiling.used_cores()} * tiling.ascend().ring_depth();
  const int64_t whole = facts.shape.scaled() && ring == 0 ? blocks.whole_tiles() : 0;
  const int64_t slots = std::max(whole, blocks.split_tiles() * blocks.slices()) + ring;
  bytes = slots_offset_bytes + slots * tiling.single_core_m() * slot_stride * kSumBytes;
}

}  // namespace tiletune::ascend
