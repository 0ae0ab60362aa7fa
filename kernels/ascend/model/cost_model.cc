#include "kernels/ascend/model/cost_model.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

// Sizes become doubles throughout; a prior needs no more precision.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::ascend {
namespace {

// Fixed costs, in cycles. Each is a judgement and not a measurement, and weighs against one kind of
// excess in a tiling.
//
// One kernel launch. It weighs against schedules that need a second launch, such as split-K.
constexpr double kLaunchCycles = 3000;
// Starting one core, which weighs against spreading a small problem over many cores.
constexpr double kCoreStartCycles = 40;
// A copy from global memory that the core waits for, which weighs against single buffering.
constexpr double kCopyLatencyCycles = 300;
// Issuing a copy that overlaps other work, which weighs against many small copies.
constexpr double kCopyIssueCycles = 60;
// The scalar unit's work for each multiply instruction under MDL and under Norm, which weighs
// against small base tiles.
constexpr double kMdlStepCycles = 80;
constexpr double kNormStepCycles = 120;
// Setting the Matmul API up for a block, which weighs against many small blocks.
constexpr double kBlockSetUpCycles = 400;
// Handing a slot from a cube core to its vector cores, which weighs against fusing small blocks.
constexpr double kCrossCoreFlagCycles = 200;
// Cycles to issue one vector instruction. This cost weighs against small softmax tiles.
constexpr double kVectorIssueCycles = 25;

// An estimate of the most bytes that one core reads from memory in a cycle. A core keeps only so
// many reads in flight, so a few cores cannot use all of the chip's bandwidth.
constexpr double kMostMemoryRatePerCore = 64;
// An estimate of the bytes that one core writes out of L0C in a cycle.
constexpr double kResultRate = 128;
// Floats in one repeat of a vector instruction, which takes 256 bytes.
constexpr double kVectorLanes = 64;

// The share of L2 that can keep reused data, which competes with whatever streams past. The value
// is a judgement: a larger share credits more tilings with hits in L2.
constexpr double kUsableL2 = 0.6;

// The factor by which contiguous runs of `run_bytes` slow a copy. Memory is read in lines of 512
// bytes, so a shorter run wastes part of each line. Half of the waste is charged, as a judgement,
// and no run counts as shorter than a 32-byte block.
double RunPenalty(double run_bytes) {
  constexpr double kLineBytes = 512;
  return run_bytes >= kLineBytes ? 1 : 0.5 + 0.5 * kLineBytes / std::max(run_bytes, 32.0);
}

// Bytes in a cycle from memory for each of `cores` cores that share the chip's bandwidth.
double MemoryRate(const Soc& soc, double cores) {
  return std::min(kMostMemoryRatePerCore, 1.0 * soc.memory_rate * soc.cube_cores / cores);
}

// Bytes in a cycle from L2 for each of `cores` cores. Using more vector cores than the chip has
// cube cores adds no bandwidth.
double L2Rate(const Soc& soc, double cores) {
  return soc.l2_rate * std::min(1.0, soc.cube_cores / cores);
}

// How one operand of a block gets into L1.
struct Feed {
  double passes;   // How often each element of the operand is copied.
  double bytes;    // Bytes copied in one pass over the operand.
  double copies;   // Copy instructions in one pass over the operand.
  double penalty;  // The slowdown from short contiguous runs, as RunPenalty gives.
  bool overlaps;   // Whether the copies overlap the cube's work.
};

class MatmulModel {
 public:
  MatmulModel(const Soc& soc, const MatmulFacts& facts, bool cold, const v1::MatmulTiling& tiling)
      : soc_(soc),
        facts_(facts),
        shape_(facts.shape),
        tiling_(tiling),
        ascend_(tiling.ascend()),
        blocks_(shape_, tiling),
        cold_(cold),
        mdl_(ascend_.template_() == v1::ASCEND_TEMPLATE_MDL),
        cores_(tiling.used_cores()),
        m_(std::min<int64_t>(tiling.single_core_m(), shape_.m)),
        n_(std::min<int64_t>(tiling.single_core_n(), shape_.n)),
        steps_m_(CeilDiv(m_, tiling.base_m())),
        steps_n_(CeilDiv(n_, tiling.base_n())) {}

  double Cycles() const {
    const double out_bytes = ElementBytes(shape_.c.dtype);
    double cycles = 0;
    if (blocks_.whole_tiles() > 0) {
      const bool fused = ascend_.ring_depth() > 0;
      const double block = BlockCycles(shape_.k, fused || shape_.scaled() ? kSumBytes : out_bytes);
      const double waves = CeilDiv(blocks_.whole_tiles(), cores_);
      cycles += Launch() + (fused ? FusedCycles(block, waves) : waves * block);
      if (!fused && facts_.HasEpilogue()) {
        cycles += EpilogueCycles(blocks_.whole_tiles(), 1, shape_.scaled() ? kSumBytes : out_bytes);
      }
      if (facts_.CubeAddsBias(tiling_.schedule()) && facts_.cube_bias != shape_.bias.dtype) {
        cycles += kLaunchCycles;
      }
    }
    if (blocks_.split_tiles() > 0) {
      cycles += Launch() + CeilDiv(blocks_.split_tiles() * blocks_.slices(), cores_) *
                               BlockCycles(tiling_.single_core_k(), kSumBytes);
      cycles += EpilogueCycles(blocks_.split_tiles(), blocks_.slices(), kSumBytes);
    }
    return cycles;
  }

 private:
  double Launch() const { return kLaunchCycles + kCoreStartCycles * cores_; }

  Feed FeedOf(bool is_a, int64_t k) const {
    const int64_t extent = is_a ? m_ : n_;
    const int64_t base = is_a ? tiling_.base_m() : tiling_.base_n();
    const int64_t step = is_a ? ascend_.step_m() : ascend_.step_n();
    const int64_t step_k = is_a ? ascend_.step_ka() : ascend_.step_kb();
    const int64_t depth = is_a ? ascend_.depth_a1() : ascend_.depth_b1();
    const int64_t steps_k = CeilDiv(k, tiling_.base_k());
    const bool holds_k = (mdl_ ? step_k : depth) >= steps_k;
    const bool stays_while_other_moves = (tiling_.traversal() == v1::TRAVERSAL_N_FIRST) == is_a;
    // An operand is copied once if L1 holds it over all of K for as long as it is needed, and
    // otherwise once for each base tile across the other operand.
    const double passes = holds_k && (stays_while_other_moves || step * base >= extent) ? 1
                          : is_a                                                        ? steps_n_
                                                                                        : steps_m_;

    const int64_t copy_across = std::min(extent, base * (mdl_ ? step : 1));
    const int64_t copy_k = std::min(k, tiling_.base_k() * (mdl_ ? step_k : 1));
    const bool k_contiguous = is_a ? !shape_.trans_a : shape_.trans_b;
    const int64_t run = k_contiguous ? copy_k : copy_across;
    const OperandLayout& layout = is_a ? shape_.a : shape_.b;
    const bool dense = (!is_a && facts_.nz) || run >= layout.stride;
    return {.passes = passes,
            .bytes = 1.0 * extent * k * facts_.element_bytes,
            .copies = 1.0 * CeilDiv(extent, copy_across) * CeilDiv(k, copy_k),
            .penalty = dense ? 1 : RunPenalty(run * facts_.element_bytes),
            .overlaps = mdl_ ? depth > step * step_k || holds_k : depth > 1};
  }

  // The share of an operand's reads that miss L2. All blocks in a row of the grid read the same
  // part of A, and all blocks in a column the same part of B.
  double MissRate(bool is_a, const Feed& feed) const {
    const double l2 = kUsableL2 * soc_.l2_bytes;
    const double a_bytes = 1.0 * shape_.m * shape_.k * facts_.element_bytes;
    const double b_bytes = 1.0 * shape_.n * shape_.k * facts_.element_bytes;
    const double sharers = is_a ? blocks_.grid_n() : blocks_.grid_m();
    const double reads = feed.passes * sharers * (!is_a && shape_.b.count == 1 ? shape_.batch : 1);
    if (shape_.batch * a_bytes + shape_.b.count * b_bytes <= l2)
      return !is_a && cold_ ? 1 / reads : 0;
    if (a_bytes + b_bytes <= l2) return 1 / reads;

    // When one product's operands exceed L2, L2 may still keep a band of A while the waves move
    // along B. Failing that, only the blocks of one wave share their reads.
    const double band = blocks_.band_rows();
    const double wave_rows = std::min<double>(band, cores_);
    const double wave_columns = std::min<double>(cores_ / wave_rows, blocks_.grid_n());
    const double held =
        a_bytes * band / blocks_.grid_m() + b_bytes * wave_columns / blocks_.grid_n();
    if (held <= l2) return is_a ? 1 / reads : 1 / (feed.passes * band);
    return 1 / (is_a ? wave_columns : wave_rows);
  }

  double CopyCycles(bool is_a, const Feed& feed) const {
    const double miss = MissRate(is_a, feed);
    const double per_byte = miss / MemoryRate(soc_, cores_) + (1 - miss) / L2Rate(soc_, cores_);
    return feed.passes * (feed.bytes * per_byte * feed.penalty +
                          feed.copies * (feed.overlaps ? kCopyIssueCycles : kCopyLatencyCycles));
  }

  // The cycles to move one block's operands from L1 into L0 and multiply them into L0C.
  double CubeCycles(int64_t k) const {
    const double multiply = MultiplyCycles(soc_, facts_, m_, n_, k);
    const double to_l0 = 1.0 * k * facts_.element_bytes *
                         (steps_n_ * RoundUp(m_, kFractalRows) / soc_.l0a_rate +
                          steps_m_ * RoundUp(n_, kFractalRows) / soc_.l0b_rate);
    const double scalar = steps_m_ * steps_n_ * CeilDiv(k, tiling_.base_k()) *
                          (mdl_ ? kMdlStepCycles : kNormStepCycles);
    return Overlapped(tiling_.double_buffer() ? Overlapped(multiply, to_l0) : multiply + to_l0,
                      scalar);
  }

  double BlockCycles(int64_t k, double result_bytes) const {
    double hidden = 0;
    double exposed = kBlockSetUpCycles + kCopyLatencyCycles;
    for (const bool is_a : {true, false}) {
      const Feed feed = FeedOf(is_a, k);
      const double cycles = CopyCycles(is_a, feed);
      // Even where copies overlap the cube's work, the cube waits for an operand's first copy.
      const double waited = feed.overlaps ? cycles / (feed.passes * feed.copies) : cycles;
      exposed += waited;
      hidden += cycles - waited;
    }
    // The built-in kernels and MatMulV3 have the unit flag on, so they write a result out while it
    // is still being summed, which is taken to hide half the write.
    const double results = m_ * n_ * std::max(kSumBytes / kResultRate, result_bytes / soc_.l2_rate);
    const double waited = results / 2;
    return exposed + waited + Overlapped(std::max(CubeCycles(k), results - waited), hidden);
  }

  // The cycles for one vector core to finish `elements` elements of C, each the sum of `slices`
  // partial results. Two further passes stand for the activation and the cast.
  double VectorCycles(double elements, double slices, double source_bytes, double cores) const {
    const double bytes = slices * source_bytes + ElementBytes(shape_.c.dtype);
    const bool in_l2 =
        bytes * elements * cores <= kUsableL2 * soc_.l2_bytes || ascend_.ring_depth() > 0;
    const double rate = in_l2 ? L2Rate(soc_, cores) : MemoryRate(soc_, cores);
    return Overlapped(elements * bytes / rate, elements * (slices + 2) / kVectorLanes) +
           slices * kCopyIssueCycles + 2 * kCopyLatencyCycles;
  }

  double EpilogueCycles(double tiles, double slices, double source_bytes) const {
    const double cores = 1.0 * cores_ * soc_.vector_cores / soc_.cube_cores;
    return kLaunchCycles + VectorCycles(tiles * m_ * n_ / cores, slices, source_bytes, cores);
  }

  // The cycles of the fused kernel. With one slot in the ring, the cube and the vector cores take
  // turns. Further slots absorb their jitter; by judgement, the shorter side's exposed time falls
  // with the third power of the ring's depth.
  double FusedCycles(double block, double waves) const {
    const double drain =
        kCrossCoreFlagCycles + VectorCycles(m_ * n_ / 2.0, 1, kSumBytes, 2.0 * cores_);
    const double depth = ascend_.ring_depth();
    const double turn = std::max(block, drain) + std::min(block, drain) / (depth * depth * depth);
    return block + drain + (waves - 1) * turn;
  }

  const Soc& soc_;
  const MatmulFacts& facts_;
  const MatmulShape& shape_;
  const v1::MatmulTiling& tiling_;
  const v1::AscendMatmulTiling& ascend_;
  BlockSchedule blocks_;
  bool cold_;
  bool mdl_;
  int64_t cores_;
  int64_t m_, n_;             // The height and width of a block.
  double steps_m_, steps_n_;  // Base tiles along a block's height and width.
};

}  // namespace

double MultiplyCycles(const Soc& soc, const MatmulFacts& facts, int64_t m, int64_t n, int64_t k) {
  // The cube multiplies one pair of fractals in a cycle, and needs several in f32.
  const double f32_slowdown = soc.arch == kArch950 ? 8 : 2;
  return 1.0 * CeilDiv(m, kFractalRows) * CeilDiv(n, kFractalRows) * CeilDiv(k, facts.c0) *
         (facts.shape.a.dtype == v1::DTYPE_F32 ? f32_slowdown : 1);
}

double MatmulCost(const Soc& soc, const MatmulFacts& facts, bool cold,
                  const v1::MatmulTiling& tiling) {
  return MatmulModel(soc, facts, cold, tiling).Cycles() / soc.mhz;
}

double SoftmaxCost(const Soc& soc, const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  const v1::SoftmaxTemplate algorithm = tiling.template_();
  const bool small_r = algorithm == v1::SOFTMAX_TEMPLATE_AR_SMALL_R;
  const bool columns = WorksOnColumns(algorithm);
  const bool across = columns || small_r;
  // The input is read once if the whole axis fits UB, twice with a running maximum, and otherwise
  // three times: for the maximum, the sum and the output.
  const double reads = LoadsWholeAxis(algorithm)                      ? 1
                       : algorithm == v1::SOFTMAX_TEMPLATE_ARA_ONLINE ? 2
                                                                      : 3;
  const int64_t rows = across ? tiling.tile_r() : tiling.tile_a();
  const int64_t length = across ? tiling.tile_a() : tiling.tile_r();

  // A chunk's arithmetic is estimated as passes over the chunk's repeats, plus the issue of the
  // instructions for reductions and broadcasts. An exponential counts as 2 passes, a reduction
  // along a row as 7 and a gather as 16.
  const double repeats = rows * CeilDiv(length, kVectorLanes);
  const double passes = (reads == 1 ? 6 : 7 + reads) + (across ? 2 : 14) + (small_r ? 32 : 0);
  const double instructions = 20 * reads + 4 * std::min<double>(rows, repeats / rows);
  const double compute = repeats * passes + instructions * kVectorIssueCycles;

  const double cores = tiling.used_cores();
  const double in_bytes = ElementBytes(shape.dtype);
  const double out_bytes = ElementBytes(shape.out_dtype);
  const bool in_l2 = shape.elements() * (in_bytes + out_bytes) <= kUsableL2 * soc.l2_bytes;
  const double rate = in_l2 ? L2Rate(soc, cores) : MemoryRate(soc, cores);
  const double run = small_r ? 1.0 * rows * length : length;
  const double copy = rows * length * RunPenalty(run * in_bytes) *
                      ((in_bytes + out_bytes) / rate + (reads - 1) * in_bytes / L2Rate(soc, cores));

  const double chunks = 1.0 * CeilDiv(TileCount(shape, tiling), tiling.used_cores()) *
                        CeilDiv(shape.r, tiling.tile_r());
  const double alone = compute + copy + (reads + 1) * kCopyLatencyCycles;
  // With single buffering, only the copies of the input and the output overlap each other.
  const double steady = tiling.double_buffer()
                            ? Overlapped(compute, copy + (reads + 1) * kCopyIssueCycles)
                            : Overlapped(compute + copy / 2 + reads * kCopyLatencyCycles, copy);
  // Small-R first builds its two tables of offsets, at about six passes for each.
  const double tables = small_r ? 12 * repeats : 0;
  return (kLaunchCycles + kCoreStartCycles * cores + tables + alone + (chunks - 1) * steady) /
         soc.mhz;
}

}  // namespace tiletune::ascend
// NOLINTEND(bugprone-narrowing-conversions)
