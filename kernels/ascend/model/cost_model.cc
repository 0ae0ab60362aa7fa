#include "kernels/ascend/model/cost_model.h"

#include <algorithm>

#include "ops/matmul/block_schedule.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"
#include "base/arithmetic.h"

// Sizes become doubles throughout; a prior needs no more precision.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::ascend {
namespace {

// All in cycles.
constexpr double kLaunch = 3000;
constexpr double kStartOfACore = 40;
constexpr double kCopyLatency = 300;  // From global memory.
constexpr double kCopyIssue = 60;
constexpr double kMdlStep = 80;  // The scalar unit's work for each multiply instruction.
constexpr double kNormStep = 120;
constexpr double kBlockSetUp = 400;
constexpr double kCrossCoreFlag = 200;
constexpr double kVectorIssue = 25;

// Bytes in a cycle: what one core can keep in flight, and what it writes from L0C.
constexpr double kMostRateFromMemory = 64;
constexpr double kResultRate = 128;
constexpr double kVectorLanes = 64;

// Data shares L2 with whatever streams past it.
constexpr double kUsableL2 = 0.6;

// Memory is read in lines of 512 bytes, so shorter runs waste part of each.
double RunPenalty(double run_bytes) {
  constexpr double kLineBytes = 512;
  return run_bytes >= kLineBytes ? 1 : 0.5 + 0.5 * kLineBytes / std::max(run_bytes, 32.0);
}

// Two units that work at once still get in each other's way.
double Overlapped(double a, double b) { return std::max(a, b) + 0.1 * std::min(a, b); }

// For each of `cores` that share the chip's bandwidth.
double MemoryRate(const Soc& soc, double cores) {
  return std::min(kMostRateFromMemory, 1.0 * soc.memory_rate * soc.cube_cores / cores);
}

double L2Rate(const Soc& soc, double cores) {
  return soc.l2_rate * std::min(1.0, soc.cube_cores / cores);
}

// How one operand of a block gets into L1.
struct Feed {
  double passes;   // Times that each element is copied.
  double bytes;    // In one pass.
  double copies;   // Instructions in one pass.
  double penalty;  // For short runs.
  bool overlaps;   // With the cube's work.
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
      const double block = BlockCycles(shape_.k, fused ? kSumBytes : out_bytes);
      const double waves = CeilDiv(blocks_.whole_tiles(), cores_);
      cycles += Launch() + (fused ? FusedCycles(block, waves) : waves * block);
      if (!fused && shape_.activation != v1::ACTIVATION_NONE) {
        cycles += EpilogueCycles(blocks_.whole_tiles(), 1, out_bytes);
      }
      if (facts_.CubeAddsBias(tiling_.schedule()) && facts_.cube_bias != shape_.bias.dtype) {
        cycles += kLaunch;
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
  double Launch() const { return kLaunch + kStartOfACore * cores_; }

  Feed FeedOf(bool is_a, int64_t k) const {
    const int64_t extent = is_a ? m_ : n_;
    const int64_t base = is_a ? tiling_.base_m() : tiling_.base_n();
    const int64_t step = is_a ? ascend_.step_m() : ascend_.step_n();
    const int64_t step_k = is_a ? ascend_.step_ka() : ascend_.step_kb();
    const int64_t depth = is_a ? ascend_.depth_a1() : ascend_.depth_b1();
    const int64_t steps_k = CeilDiv(k, tiling_.base_k());
    const bool holds_k = (mdl_ ? step_k : depth) >= steps_k;
    const bool stays = (tiling_.traversal() == v1::TRAVERSAL_N_FIRST) == is_a;
    const double passes = holds_k && (stays || step * base >= extent) ? 1
                          : is_a                                      ? steps_n_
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

  // The share of an operand's reads that miss L2. `sharers` blocks read the same data.
  double MissRate(bool is_a, const Feed& feed) const {
    const double l2 = kUsableL2 * soc_.l2_bytes;
    const double a_bytes = 1.0 * shape_.m * shape_.k * facts_.element_bytes;
    const double b_bytes = 1.0 * shape_.n * shape_.k * facts_.element_bytes;
    const double sharers = is_a ? blocks_.grid_n() : blocks_.grid_m();
    const double reads = feed.passes * sharers * (!is_a && shape_.b.count == 1 ? shape_.batch : 1);
    if (shape_.batch * a_bytes + shape_.b.count * b_bytes <= l2)
      return !is_a && cold_ ? 1 / reads : 0;
    if (a_bytes + b_bytes <= l2) return 1 / reads;

    // Otherwise L2 can keep a band of A while the waves move along B.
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
                          feed.copies * (feed.overlaps ? kCopyIssue : kCopyLatency));
  }

  // From L1 through L0 into L0C.
  double CubeCycles(int64_t k) const {
    const double f32_slowdown = soc_.arch == kArch950 ? 8 : 2;
    const double multiply = 1.0 * CeilDiv(m_, kFractalRows) * CeilDiv(n_, kFractalRows) *
                            CeilDiv(k, facts_.c0) *
                            (shape_.a.dtype == v1::DTYPE_F32 ? f32_slowdown : 1);
    const double to_l0 = 1.0 * k * facts_.element_bytes *
                         (steps_n_ * RoundUp(m_, kFractalRows) / soc_.l0a_rate +
                          steps_m_ * RoundUp(n_, kFractalRows) / soc_.l0b_rate);
    const double scalar =
        steps_m_ * steps_n_ * CeilDiv(k, tiling_.base_k()) * (mdl_ ? kMdlStep : kNormStep);
    return Overlapped(tiling_.double_buffer() ? Overlapped(multiply, to_l0) : multiply + to_l0,
                      scalar);
  }

  double BlockCycles(int64_t k, double result_bytes) const {
    double hidden = 0;
    double exposed = kBlockSetUp + kCopyLatency;
    for (const bool is_a : {true, false}) {
      const Feed feed = FeedOf(is_a, k);
      const double cycles = CopyCycles(is_a, feed);
      // The cube waits for the first copy.
      const double waited = feed.overlaps ? cycles / (feed.passes * feed.copies) : cycles;
      exposed += waited;
      hidden += cycles - waited;
    }
    // Norm writes a result out while it is still being summed, and MDL only from a second buffer.
    const double results = m_ * n_ * std::max(kSumBytes / kResultRate, result_bytes / soc_.l2_rate);
    const double tiles = steps_m_ * steps_n_;
    const double waited = !mdl_                         ? results / 2
                          : ascend_.double_buffer_l0c() ? results / tiles
                                                        : results;
    return exposed + waited + Overlapped(std::max(CubeCycles(k), results - waited), hidden);
  }

  // A vector core's time for some elements, which it reads `slices` times over.
  double VectorCycles(double elements, double slices, double source_bytes, double cores) const {
    const double bytes = slices * source_bytes + ElementBytes(shape_.c.dtype);
    const bool in_l2 =
        bytes * elements * cores <= kUsableL2 * soc_.l2_bytes || ascend_.ring_depth() > 0;
    const double rate = in_l2 ? L2Rate(soc_, cores) : MemoryRate(soc_, cores);
    return Overlapped(elements * bytes / rate, elements * (slices + 2) / kVectorLanes) +
           slices * kCopyIssue + 2 * kCopyLatency;
  }

  double EpilogueCycles(double tiles, double slices, double source_bytes) const {
    const double cores = 1.0 * cores_ * soc_.vector_cores / soc_.cube_cores;
    return kLaunch + VectorCycles(tiles * m_ * n_ / cores, slices, source_bytes, cores);
  }

  // With one slot the cube and the vectors take turns. Further slots absorb their jitter.
  double FusedCycles(double block, double waves) const {
    const double drain = kCrossCoreFlag + VectorCycles(m_ * n_ / 2.0, 1, kSumBytes, 2.0 * cores_);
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
  int64_t m_, n_;  // Of a block.
  double steps_m_, steps_n_;
};

}  // namespace

double MatmulCost(const Soc& soc, const MatmulFacts& facts, bool cold,
                  const v1::MatmulTiling& tiling) {
  return MatmulModel(soc, facts, cold, tiling).Cycles() / soc.mhz;
}

double SoftmaxCost(const Soc& soc, const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  const v1::SoftmaxTemplate algorithm = tiling.template_();
  const bool small_r = algorithm == v1::SOFTMAX_TEMPLATE_AR_SMALL_R;
  const bool columns = WorksOnColumns(algorithm);
  const bool across = columns || small_r;
  const double reads = LoadsWholeAxis(algorithm)                      ? 1
                       : algorithm == v1::SOFTMAX_TEMPLATE_ARA_ONLINE ? 2
                                                                      : 3;
  const int64_t rows = across ? tiling.tile_r() : tiling.tile_a();
  const int64_t length = across ? tiling.tile_a() : tiling.tile_r();

  // For each chunk: passes over its repeats, of which an exponential counts as 2, a reduction along
  // a row as 7 and a gather as 16; and the instructions of reductions and broadcasts.
  const double repeats = rows * CeilDiv(length, kVectorLanes);
  const double passes = (reads == 1 ? 6 : 7 + reads) + (across ? 2 : 14) + (small_r ? 32 : 0);
  const double instructions = 20 * reads + 4 * std::min<double>(rows, repeats / rows);
  const double compute = repeats * passes + instructions * kVectorIssue;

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
  const double alone = compute + copy + (reads + 1) * kCopyLatency;
  // With one buffer, only the input's and the output's copies overlap.
  const double steady = tiling.double_buffer()
                            ? Overlapped(compute, copy + (reads + 1) * kCopyIssue)
                            : Overlapped(compute + copy / 2 + reads * kCopyLatency, copy);
  const double tables = small_r ? 12 * repeats : 0;
  return (kLaunch + kStartOfACore * cores + tables + alone + (chunks - 1) * steady) / soc.mhz;
}

}  // namespace tiletune::ascend
// NOLINTEND(bugprone-narrowing-conversions)
