// The prior of the CPU softmax. Its constants are round estimates from the work in each template's
// passes, and fit_prior does not fit them.
#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/cpu/cost_model.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

// Bytes that one core streams in a cycle from L1, L2, L3 and memory.
constexpr double kL1Rate = 64;
constexpr double kL2Rate = 24;
constexpr double kL3Rate = 12;
constexpr double kMemoryRate = 5;

// The share of a cache that a tile can count on, since other data streams through the cache too.
constexpr double kUsableShare = 0.6;

// The hardware prefetcher starts afresh on each contiguous run, which costs as much as reading this
// many more bytes.
constexpr double kRunStartBytes = 768;

// Cycles to start the other cores and wait for them: a fixed part, and a part for each core.
constexpr double kForkJoin = 1500;
constexpr double kForkJoinPerCore = 200;

// Cycles of overhead for each chunk of the softmax axis in a tile.
constexpr double kChunk = 100;
// Cycles of overhead when vectors run across lines: for each vector of statistics in a chunk, and
// for each step along the softmax axis. A step that ends in a partial vector needs a padded copy.
constexpr double kStatisticsVector = 10;
constexpr double kAxisStep = 10;
constexpr double kRaggedAxisStep = 70;
// Cycles of overhead for each chunk of a row when vectors run along rows, whose lanes must then be
// reduced. A row shorter than one vector needs padded copies too.
constexpr double kRow = 40;
constexpr double kShortRow = 130;

// When arithmetic and loading overlap, the share of the shorter one that still adds to the time,
// without and with the prefetching that double buffering turns on.
constexpr double kExposed = 0.8;
constexpr double kExposedPrefetching = 0.6;

// Bytes in a cycle from the nearest cache that holds `bytes` bytes.
double RateFor(const Target& target, double bytes) {
  if (bytes <= kUsableShare * target.l1_bytes) return kL1Rate;
  if (bytes <= kUsableShare * target.l2_bytes) return kL2Rate;
  return bytes <= kUsableShare * target.l3_bytes ? kL3Rate : kMemoryRate;
}

double RunPenalty(double run_bytes) { return 1 + kRunStartBytes / run_bytes; }

double ForkJoinCycles(int cores) { return cores == 1 ? 0 : kForkJoin + kForkJoinPerCore * cores; }

// Cycles of arithmetic for each vector of input: the exponential, twice if a template recomputes
// it, and the template's other passes. Rows of under four elements are transposed without vectors.
double SoftmaxVectorCycles(const SoftmaxShape& shape, v1::SoftmaxTemplate algorithm) {
  // Cycles for one vector's exponential: about twelve vector instructions, on two pipes.
  constexpr double kExp = 6;
  switch (algorithm) {
    case v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD:
      return kExp + 2;
    case v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW:
      return kExp + 2 + (shape.out_dtype == v1::DTYPE_F32 ? 0 : kExp);
    case v1::SOFTMAX_TEMPLATE_AR_SMALL_R:
      return kExp + 8 + (shape.r < 4 ? 30 : 0);
    case v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD:
      return kExp + 4;
    default:
      return 2 * kExp + 3;
  }
}

}  // namespace

double SoftmaxCost(const Target& target, const SoftmaxShape& shape,
                   const v1::SoftmaxTiling& tiling) {
  const v1::SoftmaxTemplate algorithm = tiling.template_();
  const bool splits = algorithm == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW;
  const bool across = WorksOnColumns(algorithm) || algorithm == v1::SOFTMAX_TEMPLATE_AR_SMALL_R;
  const int64_t lanes = target.isa.lanes;
  const int cores = tiling.used_cores();
  const int64_t a = tiling.tile_a();
  const int64_t r = splits ? tiling.tile_r() : shape.r;
  const double chunks = CeilDiv(r, tiling.tile_r());

  const double vectors = across ? r * CeilDiv(a, lanes) : a * CeilDiv(r, lanes);
  double compute = vectors * SoftmaxVectorCycles(shape, algorithm) + kChunk * chunks;
  if (across) {
    compute += kStatisticsVector * chunks * CeilDiv(a, lanes) +
               r * (a % lanes == 0 ? kAxisStep : kRaggedAxisStep);
  } else {
    compute += a * chunks * (r < lanes ? kShortRow : kRow);
  }

  const double element_bytes = ElementBytes(shape.dtype) + ElementBytes(shape.out_dtype);
  const double bytes = element_bytes * a * r;
  const double tiles = CeilDiv(TileCount(shape, tiling), cores);
  double load = bytes / RateFor(target, element_bytes * shape.elements());
  if (a < shape.a0) load *= RunPenalty(a * element_bytes / 2);
  // The passes after the first read a tile from the nearest cache that is large enough for it.
  compute += bytes / RateFor(target, bytes) / 2 +
             bytes / RateFor(target, splits ? bytes * tiles : bytes / chunks) / 2;
  const double tile =
      Overlapped(compute, load, tiling.double_buffer() ? kExposedPrefetching : kExposed);
  return (tiles * tile + ForkJoinCycles(cores) * (splits ? 2 : 1)) / kCyclesPerMicrosecond;
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
