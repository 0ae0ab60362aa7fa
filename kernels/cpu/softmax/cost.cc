#include <algorithm>

#include "kernels/cpu/cost_model.h"
#include "ops/operands.h"
#include "ops/softmax/shape.h"
#include "ops/softmax/tiling_rules.h"
#include "base/arithmetic.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

// Bytes that one core streams in a cycle.
constexpr double kL1Rate = 64;
constexpr double kL2Rate = 24;
constexpr double kL3Rate = 12;
constexpr double kMemoryRate = 5;

// Data shares a cache with whatever streams past it, so it cannot count on all of it.
constexpr double kUsableShare = 0.6;

double RateFor(const Target& target, double bytes) {
  if (bytes <= kUsableShare * target.l1_bytes) return kL1Rate;
  if (bytes <= kUsableShare * target.l2_bytes) return kL2Rate;
  return bytes <= kUsableShare * target.l3_bytes ? kL3Rate : kMemoryRate;
}

// The hardware prefetcher starts afresh on each contiguous run.
double RunPenalty(double run_bytes) { return 1 + 768 / run_bytes; }

double Overlapped(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

double ForkJoinCycles(int cores) { return cores == 1 ? 0 : 1500 + 200.0 * cores; }

// Vector operations in the passes of a template, as cycles for each vector of input.
double SoftmaxVectorCycles(const SoftmaxShape& shape, v1::SoftmaxTemplate algorithm) {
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
  double compute = vectors * SoftmaxVectorCycles(shape, algorithm) + 100 * chunks;
  if (across) {
    compute += 10 * chunks * CeilDiv(a, lanes) + r * (a % lanes == 0 ? 10 : 70);
  } else {
    compute += a * chunks * (r < lanes ? 130 : 40);
  }

  const double element_bytes = ElementBytes(shape.dtype) + ElementBytes(shape.out_dtype);
  const double bytes = element_bytes * a * r;
  const double tiles = CeilDiv(TileCount(shape, tiling), cores);
  double load = bytes / RateFor(target, element_bytes * shape.elements());
  if (a < shape.a0) load *= RunPenalty(a * element_bytes / 2);
  // Later passes find the tile in whichever cache holds it.
  compute += bytes / RateFor(target, bytes) / 2 +
             bytes / RateFor(target, splits ? bytes * tiles : bytes / chunks) / 2;
  const double tile = Overlapped(compute, load, tiling.double_buffer() ? 0.6 : 0.8);
  return (tiles * tile + ForkJoinCycles(cores) * (splits ? 2 : 1)) / kCyclesPerMicrosecond;
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
