#include "kernels/cpu/cost_model.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/layout.h"
#include "kernels/tiling_rules.h"
#include "proto/block_schedule.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

constexpr double kCyclesPerMicrosecond = 3000;
constexpr double kFmaLatency = 4;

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

struct Piece {
  int64_t size;
  int64_t count;
};

// The register tiles along an axis: whole ones, and the tails of whole and last base tiles.
std::array<Piece, 3> Pieces(int64_t extent, int64_t base, int64_t tile) {
  const int64_t bases = extent / base;
  const int64_t rest = extent % base;
  return {{{.size = tile, .count = bases * (base / tile) + rest / tile},
           {.size = base % tile, .count = base % tile == 0 ? 0 : bases},
           {.size = rest % tile, .count = rest % tile == 0 ? 0 : 1}}};
}

class MatmulModel {
 public:
  MatmulModel(const Target& target, const OrientedMatmul& matmul, bool cold)
      : target_(target),
        shape_(matmul.shape),
        tiling_(matmul.tiling),
        cpu_(tiling_.cpu()),
        layout_(matmul),
        dot_(cpu_.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT),
        m_first_(tiling_.traversal() == v1::TRAVERSAL_M_FIRST),
        element_bytes_(ElementBytes(shape_.a.dtype)),
        b_rate_(cold ? kMemoryRate : std::min(kL2Rate, RateFor(target, shape_.b.Bytes()))) {}

  double Cycles() const {
    const BlockSchedule blocks(shape_, tiling_);
    const int cores = tiling_.used_cores();
    double cycles = ForkJoinCycles(cores);
    if (blocks.whole_tiles() > 0)
      cycles += CeilDiv(blocks.whole_tiles(), cores) * BlockCycles(shape_.k);
    if (blocks.split_tiles() > 0) {
      cycles += CeilDiv(blocks.split_tiles() * blocks.slices(), cores) *
                BlockCycles(tiling_.single_core_k());
      cycles += ForkJoinCycles(cores) + 3.0 * layout_.partials * kFloatBytes / kL3Rate / cores;
    }
    return cycles;
  }

 private:
  double BlockCycles(int64_t k) const {
    const int64_t m = tiling_.single_core_m();
    const int64_t n = tiling_.single_core_n();
    const double steps_m = CeilDiv(m, layout_.base_m);
    const double steps_n = CeilDiv(n, layout_.base_n);
    const double steps_k = CeilDiv(k, layout_.base_k);
    // The operand on the fast axis goes by once for each panel of the other.
    const double a_passes = m_first_ && steps_m * steps_k > 1 ? steps_n : 1;
    const double b_passes = !m_first_ && steps_n * steps_k > 1 ? steps_m : 1;
    const double a_vectors = a_passes * m * k / target_.isa.lanes;
    const double b_vectors = b_passes * n * k / target_.isa.lanes;

    double compute = MicroKernelCycles(k, steps_k) + 150 * steps_m * steps_n * steps_k;
    if (cpu_.pack_a()) compute += a_vectors * (shape_.trans_a ? 4 : 2);
    if (cpu_.pack_b()) compute += b_vectors * (shape_.trans_b ? 4 : 2.5);
    if (tiling_.double_buffer()) compute = 1.03 * compute + b_vectors / 2;

    const double a_rate = std::min(kL2Rate, RateFor(target_, shape_.a.Bytes()));
    const double a_load =
        a_passes * m * k * element_bytes_ / a_rate *
        RunPenalty(RunBytes(shape_.a, shape_.trans_a ? layout_.base_m : layout_.base_k));
    const double b_bytes = 1.0 * n * k * element_bytes_;
    const double b_load =
        (b_bytes / b_rate_ + (b_passes - 1) * b_bytes / RateFor(target_, b_bytes)) * PenaltyOfB();
    const bool streams = !cpu_.pack_b() && layout_.base_m <= 2 * int64_t{cpu_.register_m()};
    const bool pipelined = tiling_.double_buffer() && steps_m * steps_n * steps_k > 2;
    return Overlapped(compute, b_load,
                      streams     ? 0.3
                      : pipelined ? 0.6
                                  : 0.9) +
           a_load * (cpu_.pack_a() ? 1 : 0.6);
  }

  // Panels that span whole stored rows are one long run.
  double RunBytes(const OperandLayout& operand, int64_t columns) const {
    return columns >= operand.stride ? operand.Bytes() : columns * element_bytes_;
  }

  double PenaltyOfB() const {
    // Read in place, every step of K is a stream of its own, and prefetchers follow only so many.
    constexpr int64_t kStreams = 16;
    const bool strided = !cpu_.pack_b() && !dot_ && layout_.base_k > kStreams &&
                         shape_.b.stride > 4 * int64_t{cpu_.register_n()};
    return RunPenalty(strided
                          ? cpu_.register_n() * element_bytes_ * 2
                          : RunBytes(shape_.b, shape_.trans_b ? layout_.base_k : layout_.base_n));
  }

  // Bytes that a step of K brings into L1 for each row and each column, as cycles.
  std::array<double, 2> StreamCycles() const {
    const double b_size = cpu_.pack_b() ? kFloatBytes : element_bytes_;
    const double k = layout_.base_k;
    const double a_held = (m_first_ ? layout_.base_m : cpu_.register_m()) * k * kFloatBytes;
    double b_held = (m_first_ ? cpu_.register_n() : layout_.base_n) * k * b_size;
    // Rows that are a multiple of a page apart share a few cache sets.
    if (!cpu_.pack_b() && !dot_ && layout_.base_m > cpu_.register_m()) {
      b_held *= std::clamp<int64_t>((shape_.b.stride & -shape_.b.stride) / 32, 1, 64);
    }
    return {kFloatBytes / RateFor(target_, a_held), b_size / RateFor(target_, b_held)};
  }

  double MicroKernelCycles(int64_t k, double steps_k) const {
    const int64_t lanes = target_.isa.lanes;
    const double widening = !cpu_.pack_b() && element_bytes_ < kFloatBytes ? 1 : 0;
    const auto [row_stream, column_stream] = StreamCycles();
    const double sums_rate =
        RateFor(target_, kFloatBytes * (m_first_ ? tiling_.single_core_m() * layout_.base_n
                                                 : layout_.base_m * tiling_.single_core_n()));
    double cycles = 0;
    for (const Piece& rows : Pieces(tiling_.single_core_m(), layout_.base_m, cpu_.register_m())) {
      for (const Piece& columns :
           Pieces(tiling_.single_core_n(), layout_.base_n, cpu_.register_n())) {
        if (rows.count == 0 || columns.count == 0) continue;
        const double width = dot_ ? columns.size : CeilDiv(columns.size, lanes);
        const double sums = rows.size * width;
        const double issue =
            std::max({(sums + widening * width) / 2, (rows.size + width) / 2, kFmaLatency});
        const double stream = rows.size * row_stream + columns.size * column_stream;
        const double step = Overlapped(dot_ ? issue / lanes : issue, stream, 0.15);
        const bool ragged = dot_ ? k % lanes != 0 : columns.size % lanes != 0;
        const double call = 20 + sums * (dot_ ? 5 : 1) + (ragged ? 100 : 0) +
                            rows.size * columns.size * kFloatBytes / sums_rate;
        cycles += (k * step + steps_k * call) * rows.count * columns.count;
      }
    }
    return cycles;
  }

  const Target& target_;
  const MatmulShape& shape_;
  const v1::MatmulTiling& tiling_;
  const v1::CpuMatmulTiling& cpu_;
  MatmulLayout layout_;
  bool dot_;
  bool m_first_;
  double element_bytes_;
  double b_rate_;
};

// Vector operations in the passes of a template, as cycles for each vector of input.
double SoftmaxVectorCycles(const SoftmaxShape& shape, v1::SoftmaxTemplate algorithm) {
  constexpr double kExp = 6;
  switch (algorithm) {
    case v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD:
      return kExp + 2;
    case v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW:
      return kExp + 2 + (shape.out_dtype == v1::DTYPE_F32 ? 0 : kExp);
    case v1::SOFTMAX_TEMPLATE_AR_SMALL_R:
      return kExp + 10 + (shape.r < 4 ? 30 : 0);
    case v1::SOFTMAX_TEMPLATE_ARA_FULL_LOAD:
      return kExp + 4;
    default:
      return 2 * kExp + 3;
  }
}

}  // namespace

double MatmulCost(const Target& target, const MatmulShape& shape, bool cold,
                  const v1::MatmulTiling& tiling) {
  return MatmulModel(target, {shape, tiling}, cold).Cycles() / kCyclesPerMicrosecond;
}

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
