#include "kernels/ascend/model/cube_tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/ascend/model/matmul_rules.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "tiletune/ascend_apply.h"
#include "tiletune/words.h"

namespace tiletune::ascend {
namespace {

// A TCubeTiling's bytes are copied as they lie in the host's memory, and the NPU is little-endian.
static_assert(std::endian::native == std::endian::little);

// A TCubeTiling is 50 int32 fields without padding. v1::CubeTiling declares them in the same order.
using Fields = std::array<int32_t, 50>;

std::string Serialise(const v1::CubeTiling& cube) {
  Fields fields{};
  for (int i = 0; i < std::ssize(fields); ++i) {
    fields[i] =
        v1::CubeTiling::GetReflection()->GetInt32(cube, v1::CubeTiling::descriptor()->field(i));
  }
  return {reinterpret_cast<const char*>(fields.data()), sizeof(fields)};
}

v1::CubeTiling Deserialise(const std::string& bytes) {
  Fields fields{};
  std::memcpy(fields.data(), bytes.data(), sizeof(fields));
  v1::CubeTiling cube;
  for (int i = 0; i < std::ssize(fields); ++i) {
    v1::CubeTiling::GetReflection()->SetInt32(&cube, v1::CubeTiling::descriptor()->field(i),
                                              fields[i]);
  }
  return cube;
}

// The TCubeTiling fields that follow from the problem: M, N, Ka and Kb. The vendor's API reads an
// operand's leading dimension from the size that runs along a stored row.
v1::CubeTiling OriginalShape(const MatmulShape& shape) {
  v1::CubeTiling cube;
  cube.set_m(static_cast<int32_t>(shape.trans_a ? shape.a.stride : shape.m));
  cube.set_n(static_cast<int32_t>(shape.trans_b ? shape.n : shape.b.stride));
  cube.set_ka(static_cast<int32_t>(shape.trans_a ? shape.k : shape.a.stride));
  cube.set_kb(static_cast<int32_t>(shape.trans_b ? shape.b.stride : shape.k));
  return cube;
}

// The value of shareL1Size as the vendor's tiler computes it: base tiles without padding, and the
// bias only on the 910B.
int64_t SharedL1Bytes(const MatmulFacts& facts, const Soc& soc, const v1::CubeTiling& cube) {
  const int64_t rows =
      int64_t{cube.deptha1()} * cube.basem() + int64_t{cube.depthb1()} * cube.basen();
  const bool counts_bias = cube.isbias() == 1 && soc.arch == kArch910B;
  return rows * cube.basek() * facts.element_bytes +
         (counts_bias ? cube.basen() * ElementBytes(facts.cube_bias) : 0);
}

// Checks a two-valued field of TCubeTiling, which is either `off` or `off` + 1.
void CheckSwitch(const char* name, int value, int off, Violations& violations) {
  violations.Require(value == off || value == off + 1, "%s must be %d or %d, not %d", name, off,
                     off + 1, value);
}

void CheckOriginalShape(const MatmulShape& shape, const v1::CubeTiling& cube,
                        Violations& violations) {
  const v1::CubeTiling expected = OriginalShape(shape);
  const auto check = [&](const char* name, bool given, int value, int wanted) {
    violations.Require(!given || value == wanted,
                       "%s is %d, but the problem's sizes and leading dimensions make it %d", name,
                       value, wanted);
  };
  check("M", cube.has_m(), cube.m(), expected.m());
  check("N", cube.has_n(), cube.n(), expected.n());
  check("Ka", cube.has_ka(), cube.ka(), expected.ka());
  check("Kb", cube.has_kb(), cube.kb(), expected.kb());
}

void CheckBias(const MatmulShape& shape, const v1::CubeTiling& cube, v1::Schedule schedule,
               bool schedule_implied, Violations& violations) {
  const bool has_bias = shape.bias.count > 0 && !shape.scaled();
  const bool cube_adds = cube.has_isbias() ? cube.isbias() == 1 : has_bias && schedule_implied;
  if (schedule == v1::SCHEDULE_SPLIT_K && has_bias) {
    violations.Require(!cube_adds,
                       "isBias must be 0 when singleCoreK %d splits K %d, or every slice adds the "
                       "bias",
                       cube.singlecorek(), shape.k);
  } else if (cube.has_isbias()) {
    violations.Require(cube_adds == has_bias,
                       "isBias is %d, but the problem has %s bias for the cube to add",
                       cube.isbias(), has_bias ? "a" : "no");
  }
}

// Checks a TCubeTiling's core count, shareMode and shared sizes. CheckRules must have returned true
// for the tiling, or the arithmetic on its sizes is unsafe.
void CheckBookkeeping(const MatmulFacts& facts, const Soc& soc, const v1::CubeTiling& cube,
                      const v1::MatmulTiling& tiling, bool schedule_implied, bool is_whole,
                      Violations& violations) {
  if (schedule_implied && tiling.schedule() == v1::SCHEDULE_SPLIT_K) {
    const BlockSchedule blocks(facts.shape, tiling);
    const int64_t count = blocks.tiles_per_product() * blocks.slices();
    violations.Require(
        cube.usedcorenum() % count == 0,
        "one block per core needs a core for each of the %d blocks, but used_cores is %d", count,
        cube.usedcorenum());
  }
  // shareMode 1 leaves a kernel half of L0A, L0B and L0C.
  if (cube.sharemode() == 1) {
    Soc halved = soc;
    for (int64_t* bytes : {&halved.l0a_bytes, &halved.l0b_bytes, &halved.l0c_bytes}) *bytes /= 2;
    CheckRules(facts, halved, tiling, violations);
  }
  const auto check_shared = [&](const char* name, int64_t given, int64_t used, int64_t capacity) {
    // A tiling that is written field by field may leave these sizes to the vendor's tiler.
    if (given == 0 && !is_whole) {
      violations.Advise(false, "%s is not given; it must be at least %d", name, used);
      return;
    }
    violations.Require(given >= used,
                       "%s %d is below the %d bytes in use, so a later buffer may overlap them",
                       name, given, used);
    violations.Require(given <= std::max(capacity, used), "%s %d is above the buffer's %d bytes",
                       name, given, capacity);
  };
  check_shared("shareL1Size", cube.sharel1size(), SharedL1Bytes(facts, soc, cube), soc.l1_bytes);
  check_shared("shareL0CSize", cube.sharel0csize(), kSumBytes * cube.basem() * cube.basen(),
               soc.l0c_bytes);
}

// A kernel is given the bytes and a reader looks at the fields, so the two must agree.
void CheckBytesMatch(const v1::CubeTiling& cube, const std::string& bytes, Violations& violations) {
  const v1::CubeTiling copied = Deserialise(bytes);
  for (int i = 0; i < v1::CubeTiling::descriptor()->field_count(); ++i) {
    const auto* field = v1::CubeTiling::descriptor()->field(i);
    const int32_t shown = v1::CubeTiling::GetReflection()->GetInt32(cube, field);
    const int32_t given = v1::CubeTiling::GetReflection()->GetInt32(copied, field);
    violations.Require(given == shown, "%s is %d in cube_tiling_bytes, but %d in cube_tiling",
                       field->name(), given, shown);
  }
}

v1::MatmulTiling TilingOf(const v1::CubeTiling& cube, v1::Schedule schedule,
                          const v1::MatmulTiling& rest) {
  v1::MatmulTiling tiling;
  tiling.set_schedule(schedule);
  tiling.set_group_m(rest.group_m());
  tiling.set_used_cores(cube.usedcorenum());
  tiling.set_single_core_m(cube.singlecorem());
  tiling.set_single_core_n(cube.singlecoren());
  tiling.set_single_core_k(schedule == v1::SCHEDULE_STREAM_K ? rest.single_core_k()
                                                             : cube.singlecorek());
  tiling.set_base_m(cube.basem());
  tiling.set_base_n(cube.basen());
  tiling.set_base_k(cube.basek());
  tiling.set_traversal(cube.iterateorder() == 0 ? v1::TRAVERSAL_M_FIRST : v1::TRAVERSAL_N_FIRST);
  tiling.set_double_buffer(cube.dbl0a() == 2 && cube.dbl0b() == 2);
  v1::AscendMatmulTiling& ascend = *tiling.mutable_ascend();
  ascend.set_step_m(cube.stepm());
  ascend.set_step_n(cube.stepn());
  ascend.set_step_ka(cube.stepka());
  ascend.set_step_kb(cube.stepkb());
  ascend.set_depth_a1(cube.deptha1());
  ascend.set_depth_b1(cube.depthb1());
  ascend.set_double_buffer_l0c(cube.dbl0c() == 2);
  ascend.set_ring_depth(rest.ascend().ring_depth());
  if (rest.ascend().deterministic_split_k()) ascend.set_deterministic_split_k(true);
  return tiling;
}

}  // namespace

v1::AscendLaunch LaunchOf(const MatmulFacts& facts, const Soc& soc,
                          const v1::MatmulTiling& tiling) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  v1::CubeTiling cube = OriginalShape(facts.shape);
  cube.set_usedcorenum(tiling.used_cores());
  cube.set_singlecorem(tiling.single_core_m());
  cube.set_singlecoren(tiling.single_core_n());
  cube.set_singlecorek(tiling.schedule() == v1::SCHEDULE_STREAM_K
                           ? static_cast<int32_t>(facts.shape.k)
                           : tiling.single_core_k());
  cube.set_basem(tiling.base_m());
  cube.set_basen(tiling.base_n());
  cube.set_basek(tiling.base_k());
  cube.set_deptha1(ascend.depth_a1());
  cube.set_depthb1(ascend.depth_b1());
  cube.set_stepm(ascend.step_m());
  cube.set_stepn(ascend.step_n());
  cube.set_stepka(ascend.step_ka());
  cube.set_stepkb(ascend.step_kb());
  cube.set_isbias(facts.CubeAddsBias(tiling.schedule()) ? 1 : 0);
  cube.set_iterateorder(tiling.traversal() == v1::TRAVERSAL_M_FIRST ? 0 : 1);
  cube.set_dbl0a(tiling.double_buffer() ? 2 : 1);
  cube.set_dbl0b(cube.dbl0a());
  cube.set_dbl0c(ascend.double_buffer_l0c() ? 2 : 1);
  cube.set_sharel1size(static_cast<int32_t>(SharedL1Bytes(facts, soc, cube)));
  cube.set_sharel0csize(static_cast<int32_t>(kSumBytes * cube.basem() * cube.basen()));
  cube.set_batchm(1);
  cube.set_batchn(1);
  cube.set_singlebatchm(1);
  cube.set_singlebatchn(1);

  v1::AscendLaunch launch;
  launch.set_template_(ascend.template_() == v1::ASCEND_TEMPLATE_MDL ? "MDL" : "Norm");
  launch.set_block_dim(tiling.used_cores());
  launch.set_cube_tiling_bytes(Serialise(cube));
  *launch.mutable_cube_tiling() = std::move(cube);
  const bool needs_check = NeedsIntrinsicsCheck(facts, soc);
  if (needs_check || IsSilentOnLongStrides(launch)) launch.set_needs_intrinsics_check(needs_check);
  return launch;
}

bool IsSilentOnLongStrides(const v1::AscendLaunch& launch) {
  const v1::CubeTiling& cube = launch.cube_tiling();
  return !launch.has_needs_intrinsics_check() &&
         std::max({cube.m(), cube.n(), cube.ka(), cube.kb()}) > apply::kLongestSafeSize;
}

std::optional<v1::MatmulTiling> ReadLaunch(const MatmulFacts& facts, const Soc& soc,
                                           const v1::AscendLaunch& launch,
                                           const v1::MatmulTiling& rest, Violations& violations) {
  const std::string& bytes = launch.cube_tiling_bytes();
  if (!violations.Require(bytes.empty() ? launch.has_cube_tiling() : bytes.size() == sizeof(Fields),
                          "ascend needs cube_tiling, or cube_tiling_bytes of %d bytes, not %d",
                          sizeof(Fields), bytes.size())) {
    return std::nullopt;
  }
  const v1::CubeTiling cube = bytes.empty() ? launch.cube_tiling() : Deserialise(bytes);
  if (!bytes.empty() && launch.has_cube_tiling())
    CheckBytesMatch(launch.cube_tiling(), bytes, violations);
  violations.Require(launch.block_dim() == 0 || launch.block_dim() == cube.usedcorenum(),
                     "block_dim %d is not usedCoreNum %d", launch.block_dim(), cube.usedcorenum());
  violations.Require(launch.needs_intrinsics_check() || !NeedsIntrinsicsCheck(facts, soc),
                     "the output is wrong unless the kernel enables intrinsicsCheck; if it does, "
                     "say so with ascend.needs_intrinsics_check");
  violations.Require(rest.schedule() != v1::SCHEDULE_SPLIT_K || rest.single_core_k() == 0 ||
                         rest.single_core_k() == cube.singlecorek(),
                     "singleCoreK %d is not the tiling's single_core_k, %d", cube.singlecorek(),
                     rest.single_core_k());
  CheckSwitch("isBias", cube.isbias(), 0, violations);
  CheckSwitch("iterateOrder", cube.iterateorder(), 0, violations);
  CheckSwitch("shareMode", cube.sharemode(), 0, violations);
  CheckSwitch("dbL0A", cube.dbl0a(), 1, violations);
  CheckSwitch("dbL0B", cube.dbl0b(), 1, violations);
  CheckSwitch("dbL0C", cube.dbl0c(), 1, violations);
  CheckOriginalShape(facts.shape, cube, violations);

  // A TCubeTiling without a schedule means one block to a core, as in the vendor's samples. The
  // vendor's grid may cut K too, which counts as split-K.
  const bool schedule_implied = rest.schedule() == v1::SCHEDULE_UNSPECIFIED;
  const v1::Schedule implied =
      cube.singlecorek() < facts.shape.k ? v1::SCHEDULE_SPLIT_K : v1::SCHEDULE_ONE_BLOCK_PER_CORE;
  v1::MatmulTiling tiling = TilingOf(cube, schedule_implied ? implied : rest.schedule(), rest);
  tiling.mutable_ascend()->set_template_(
      ParseWord<v1::AscendTemplate>(launch.template_()).value_or(v1::ASCEND_TEMPLATE_UNSPECIFIED));
  CheckBias(facts.shape, cube, tiling.schedule(), schedule_implied, violations);
  violations.Require(
      tiling.schedule() != v1::SCHEDULE_STREAM_K || cube.singlecorek() == facts.shape.k,
      "singleCoreK must be K (%d) under stream-K, whose whole blocks are that deep, not %d",
      facts.shape.k, cube.singlecorek());
  if (Violations ignored(Violations::Mode::kCount); CheckRules(facts, soc, tiling, ignored)) {
    CheckBookkeeping(facts, soc, cube, tiling, schedule_implied, /*is_whole=*/!bytes.empty(),
                     violations);
  }
  return tiling;
}

}  // namespace tiletune::ascend
