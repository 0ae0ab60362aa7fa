#include "kernels/ascend/stock/matmul_v3/deterministic_split_k.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cost_model.h"
#include "ops/sizes.h"

namespace tiletune::ascend {
namespace {

// The kernel is compiled for a base tile of 128 by 128 by 256 bytes, and for steps of three.
constexpr int32_t kBaseSide = 128;
constexpr int32_t kBaseBytes = 256;
constexpr int32_t kStep = 3;
// The kernel pads the rows of the last block along N to 256 bytes of sums.
constexpr int64_t kPaddedColumns = 64;
// The vendor's tiler cuts the streamed axis until all cores' operands and sums fit this share of
// L2.
constexpr double kL2ForSplitK = 0.7;

// The one tiling of this template that keeps A (or else B) in L1, with a block of `streamed` along
// the other operand's axis.
v1::MatmulTiling TilingOf(const MatmulFacts& facts, bool holds_a, int64_t streamed, int64_t cores) {
  v1::MatmulTiling t;
  t.set_schedule(v1::SCHEDULE_SPLIT_K);
  t.set_used_cores(static_cast<int32_t>(cores));
  t.set_base_m(kBaseSide);
  t.set_base_n(kBaseSide);
  t.set_base_k(static_cast<int32_t>(kBaseBytes / facts.element_bytes));
  t.set_single_core_m(holds_a ? kStep * kBaseSide : static_cast<int32_t>(streamed));
  t.set_single_core_n(holds_a ? static_cast<int32_t>(streamed) : kStep * kBaseSide);
  t.set_single_core_k(kStep * t.base_k());
  t.set_traversal(holds_a ? v1::TRAVERSAL_N_FIRST : v1::TRAVERSAL_M_FIRST);
  t.set_double_buffer(true);
  v1::AscendMatmulTiling& ascend = *t.mutable_ascend();
  ascend.set_template_(v1::ASCEND_TEMPLATE_MDL);
  ascend.set_step_m(holds_a ? kStep : 1);
  ascend.set_step_n(holds_a ? 1 : kStep);
  ascend.set_step_ka(kStep);
  ascend.set_step_kb(kStep);
  ascend.set_depth_a1(holds_a ? kStep * kStep : 2 * kStep);
  ascend.set_depth_b1(holds_a ? 2 * kStep : kStep * kStep);
  ascend.set_double_buffer_l0c(true);
  ascend.set_deterministic_split_k(true);
  return t;
}

bool HoldsA(const v1::MatmulTiling& tiling) { return tiling.traversal() == v1::TRAVERSAL_N_FIRST; }

int64_t SliceCount(const MatmulFacts& facts) {
  return CeilDiv(facts.shape.k * facts.element_bytes, int64_t{kStep} * kBaseBytes);
}

}  // namespace

bool CheckDeterministicSplitK(const StockProblem& problem, const Soc& soc,
                              const v1::MatmulTiling& tiling, Violations& violations) {
  const MatmulFacts& facts = problem.facts;
  const bool holds_a = HoldsA(tiling);
  const int64_t streamed = holds_a ? tiling.single_core_n() : tiling.single_core_m();
  const int64_t extent = holds_a ? facts.shape.n : facts.shape.m;
  v1::MatmulTiling fixed = TilingOf(facts, holds_a, streamed, tiling.used_cores());
  fixed.mutable_ascend()->set_double_buffer_l0c(tiling.ascend().double_buffer_l0c());
  if (!violations.Require(tiling.SerializeAsString() == fixed.SerializeAsString(),
                          "deterministic split-K with iterateOrder %d needs the base tile "
                          "%dx%dx%d, singleCore%c %d, singleCoreK %d, stepM %d, stepN %d, stepKa "
                          "and stepKb 3, depths %d and %d, and dbL0A and dbL0B 2",
                          holds_a ? 1 : 0, kBaseSide, kBaseSide, fixed.base_k(),
                          holds_a ? 'M' : 'N', kStep * kBaseSide, fixed.single_core_k(),
                          fixed.ascend().step_m(), fixed.ascend().step_n(),
                          fixed.ascend().depth_a1(), fixed.ascend().depth_b1()) ||
      !violations.Require(
          streamed > 0 && streamed % kFractalRows == 0 && streamed <= RoundUp(extent, kBaseSide),
          "singleCore%c %d must be a multiple of 16, and at most %d", holds_a ? 'N' : 'M', streamed,
          RoundUp(extent, kBaseSide))) {
    return false;
  }
  // The vector cores add every core's slot, written or not. They wait for a slot's copy only in
  // the loop over the second and later slots, so with one core they race with it.
  const int64_t most_cores = std::min<int64_t>(soc.cube_cores, SliceCount(facts));
  const bool has_cores =
      violations.Require(tiling.used_cores() >= 2 && tiling.used_cores() <= most_cores,
                         "deterministic split-K needs from 2 cores to %d, the target's cores or "
                         "the slices of K, not %d",
                         most_cores, tiling.used_cores());
  // Only a block that is exactly N wide is not padded.
  const int64_t n = tiling.single_core_n();
  const int64_t padded = RoundUp((facts.shape.n - 1) % n + 1, kPaddedColumns);
  violations.Require(padded <= n || (problem.key.n_aligned && n == facts.shape.n),
                     "deterministic split-K pads the last block to %d columns, which overruns "
                     "singleCoreN %d",
                     padded, n);
  return has_cores;
}

void ProposeDeterministicSplitK(const StockProblem& problem, const Soc& soc, int cores, bool all,
                                absl::FunctionRef<void(const v1::Tiling&)> visit) {
  const MatmulFacts& facts = problem.facts;
  const int64_t slices = SliceCount(facts);
  const int64_t most = std::min<int64_t>(cores, slices);
  // The fewest cores for each length of run, since a further core only adds a slot to reduce.
  Sizes counts;
  for (int64_t count = most; count >= std::max<int64_t>(all ? most / 3 : most, 2); --count)
    AddOnce(counts, CeilDiv(slices, CeilDiv(slices, count)));
  if (most >= 2) AddOnce(counts, most);
  for (const bool holds_a : {false, true}) {
    const int64_t extent = holds_a ? facts.shape.n : facts.shape.m;
    const int64_t held =
        std::min<int64_t>(holds_a ? facts.shape.m : facts.shape.n, int64_t{kStep} * kBaseSide);
    const int64_t slice_bytes = int64_t{kStep} * kBaseBytes;
    const auto room =
        static_cast<int64_t>(kL2ForSplitK * static_cast<double>(soc.l2_bytes)) / soc.cube_cores;
    const int64_t fitting = (room - held * slice_bytes) / (slice_bytes + held * kSumBytes);
    const bool is_whole = extent <= fitting && (!holds_a || problem.key.n_aligned);
    const int64_t streamed =
        is_whole ? extent : RoundUp(Balanced(extent, fitting, kBaseSide), kBaseSide);
    for (const int64_t count : counts) {
      v1::Tiling tiling;
      *tiling.mutable_matmul() = TilingOf(facts, holds_a, streamed, count);
      visit(tiling);
    }
  }
}

// NOLINTBEGIN(bugprone-narrowing-conversions): sizes become doubles; a prior needs no more.
double DeterministicSplitKCost(const StockProblem& problem, const Soc& soc,
                               const v1::MatmulTiling& tiling, const SplitKWeights& weights) {
  const MatmulFacts& facts = problem.facts;
  const MatmulShape& shape = facts.shape;
  const double cores = tiling.used_cores();
  const double blocks_m = CeilDiv(shape.m, tiling.single_core_m());
  const double blocks_n = CeilDiv(shape.n, tiling.single_core_n());
  const double elements = 1.0 * shape.m * shape.n;

  // What one slice of K costs a core, over all of C.
  const double cube =
      weights.cube_slowdown * MultiplyCycles(soc, facts, shape.m, shape.n, tiling.single_core_k());
  const double write = elements * kSumBytes / weights.write_rate;
  const double slice_bytes = 1.0 * tiling.single_core_k() * facts.element_bytes;
  const double first_reads = slice_bytes * (shape.m + shape.n);
  const double further_reads = slice_bytes * (shape.m * (blocks_n - 1) + shape.n * (blocks_m - 1));
  const double memory_rate =
      std::min(weights.core_read_rate, 1.0 * soc.memory_rate * soc.cube_cores / cores);
  const double read = first_reads / memory_rate + further_reads / soc.l2_rate;
  const double compute =
      tiling.ascend().double_buffer_l0c() ? Overlapped(cube, write) : cube + write;
  const double slice = Overlapped(compute, read);

  // Each of the two vector cores of a cube core adds up as many sums as half a slot has. That
  // overlaps the cube's work on the next block, except for the last block.
  const double reduce = elements * kSumBytes / 2 / weights.reduce_rate;
  const double sums = CeilDiv(SliceCount(facts), tiling.used_cores()) * slice;
  const double last_block = reduce / (blocks_m * blocks_n);
  return (weights.fixed_cycles + weights.core_cycles * cores + std::max(sums, reduce) +
          last_block) /
         soc.mhz;
}
// NOLINTEND(bugprone-narrowing-conversions)

}  // namespace tiletune::ascend
