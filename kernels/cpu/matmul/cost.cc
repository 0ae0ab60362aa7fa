// The figures are cycles, fitted to timings of random shapes and tilings with AVX2 and AVX-512.
#include <algorithm>
#include <array>

#include "kernels/cpu/cost_model.h"
#include "kernels/cpu/layout.h"
#include "ops/matmul/block_schedule.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"
#include "base/arithmetic.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

// For a cache line, as one core streams.
constexpr double kL2Line = 1.3;
constexpr double kL3Line = 6.4;
constexpr double kMemoryLine = 8.9;
// The hardware prefetcher starts afresh on each contiguous run, which costs this many lines.
constexpr double kRunStart = 2;
constexpr double kPrefetchedRunStart = 1.1;
// Data starts to fall out of a cache at the first share of its size, and has at the second.
constexpr double kL1Fits = 0.31;
constexpr double kL1Spills = 0.86;
constexpr double kL2Fits = 0.36;
constexpr double kL2Spills = 1.2;

// The share of the shorter of two overlapped activities that still shows.
constexpr double kExposedInPlace = 0.84;
constexpr double kExposedPacking = 0.96;
constexpr double kExposedPrefetch = 0.64;
constexpr double kExposedReload = 0.2;

// For a vector.
constexpr double kCopy = 2.3;
constexpr double kTranspose = 3.6;
constexpr double kWiden = 0.67;
constexpr double kLoad = 0.88;
constexpr double kPrefetch = 2.3;
constexpr double kStoreSum = 1.1;
constexpr double kReduceLanes = 6.2;

constexpr double kStep = 0.34;
constexpr double kRow = 0.077;
constexpr double kCall = 37;
constexpr double kRaggedCall = 120;
constexpr double kBaseTile = 530;
constexpr double kForkJoin = 2600;
constexpr double kSumsTraffic = 0.92;
constexpr double kPanelTraffic = 1.9;
constexpr double kStraddling = 3.7;
constexpr double kManyStreams = 0.13;
constexpr double kRereading = 0.6;
constexpr double kFewStreams = 0.25;
constexpr double kSetCrowding = 1;
constexpr double kNextLevelPrefetch = 1.2;

double Overlapped(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

// From 0 while data fits a cache, to 1.
double Missing(double share, double fits, double spills) {
  return std::clamp((share - fits) / (spills - fits), 0.0, 1.0);
}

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

// A or B, as one block meets it.
struct Side {
  const OperandLayout& stored;
  int64_t block, base, tile;  // Its extents along M or N.
  bool packed;
  bool k_is_minor;  // Its stored rows run along K.
  bool transposes;  // When it is packed.
  bool cold;
  bool fast;  // Its axis varies fastest.
};

class MatmulModel {
 public:
  MatmulModel(const Target& target, const OrientedMatmul& matmul, bool cold)
      : target_(target),
        matmul_(matmul),
        tiling_(matmul.tiling),
        layout_(matmul),
        dot_(tiling_.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT),
        element_bytes_(ElementBytes(matmul.shape.a.dtype)),
        a_({.stored = matmul.shape.a,
            .block = tiling_.single_core_m(),
            .base = layout_.base_m,
            .tile = tiling_.cpu().register_m(),
            .packed = tiling_.cpu().pack_a(),
            .k_is_minor = !matmul.shape.trans_a,
            .transposes = matmul.shape.trans_a,
            .cold = cold && matmul.mirrored,
            .fast = tiling_.traversal() == v1::TRAVERSAL_M_FIRST}),
        b_({.stored = matmul.shape.b,
            .block = tiling_.single_core_n(),
            .base = layout_.base_n,
            .tile = tiling_.cpu().register_n(),
            .packed = tiling_.cpu().pack_b(),
            .k_is_minor = matmul.shape.trans_b,
            .transposes = matmul.shape.trans_b,
            .cold = cold && !matmul.mirrored,
            .fast = !a_.fast}) {}

  double Cycles() const {
    const BlockSchedule blocks(matmul_.shape, tiling_);
    const int cores = tiling_.used_cores();
    const double fork_join = cores == 1 ? 0 : kForkJoin + 200.0 * cores;
    double cycles = fork_join;
    if (blocks.whole_tiles() > 0) {
      cycles += CeilDiv(blocks.whole_tiles(), cores) * BlockCycles(matmul_.shape.k);
    }
    if (blocks.split_tiles() > 0) {
      cycles += CeilDiv(blocks.split_tiles() * blocks.slices(), cores) *
                BlockCycles(tiling_.single_core_k());
      cycles += fork_join + 3 * kL3Line * layout_.partials / kLineFloats / cores;
    }
    return cycles;
  }

 private:
  double BlockCycles(int64_t k) const {
    const double steps_k = CeilDiv(k, layout_.base_k);
    const double steps = CeilDiv(a_.block, a_.base) * steps_k * CeilDiv(b_.block, b_.base);
    const double compute = MicroKernelCycles(k, steps_k) + kBaseTile * steps;
    const double sums = 1.0 * a_.block * b_.block;
    double cycles = compute + kSumsTraffic * sums / kLineFloats * LineCycles(sums * kFloatBytes);
    if (layout_.sums > 0)
      cycles += sums / target_.isa.lanes * (kCopy + (matmul_.mirrored ? kTranspose : 0));
    double prefetched = 0;
    for (const auto& [side, other] : {std::pair(&a_, &b_), std::pair(&b_, &a_)}) {
      const double panels = CeilDiv(side->block, side->base) * steps_k;
      // The operand on the fast axis goes by once for each panel of the other.
      const double passes = side->fast && panels > 1 ? CeilDiv(other->block, other->base) : 1;
      const double vectors = passes * side->block * k / target_.isa.lanes;
      // A large panel is written to a far cache, and read back from it.
      const double far = kPanelTraffic *
                         LineCycles(layout_.copies * side->base * layout_.base_k * kFloatBytes) *
                         target_.isa.lanes / kLineFloats;
      const double packing =
          !side->packed ? 0 : vectors * (far + (side->transposes ? kTranspose : kCopy));
      double load = LoadCycles(*side, k, passes, /*prefetched=*/false);
      if (tiling_.double_buffer()) {
        // The first panel has nothing to hide behind, and a large one is evicted before its use.
        const double panel_bytes = side->base * layout_.base_k * element_bytes_;
        const double later = (1 - 1 / (passes * panels)) *
                             (1 - Missing(2 * panel_bytes / target_.l2_bytes, kL2Fits, kL2Spills));
        prefetched += later * LoadCycles(*side, k, passes, /*prefetched=*/true);
        cycles += (1 - 1 / (passes * panels)) * vectors * kPrefetch * element_bytes_ *
                  target_.isa.lanes / kLineBytes;
        load *= 1 - later;
      }
      // The other panel is read again for each of the fast axis's.
      if (!side->fast) {
        const double size = side->packed ? kFloatBytes : element_bytes_;
        cycles += kRereading * (CeilDiv(other->block, other->base) - 1) * side->block * k * size /
                  kLineBytes * LineCycles(side->base * layout_.base_k * size);
      }
      // In place, it is loaded during the first of the register tiles that use it.
      const double first_use = compute / CeilDiv(other->block, other->tile) * passes;
      cycles += side->packed ? Overlapped(packing, load, kExposedPacking)
                             : Overlapped(first_use, load, kExposedInPlace) - first_use;
    }
    return Overlapped(cycles, prefetched, kExposedPrefetch);
  }

  // For a line of data that is read again after this many bytes.
  double LineCycles(double bytes) const {
    return kL2Line * Missing(bytes / target_.l1_bytes, kL1Fits, kL1Spills) +
           (kL3Line - kL2Line) * Missing(bytes / target_.l2_bytes, kL2Fits, kL2Spills) +
           (kMemoryLine - kL3Line) * Missing(bytes / target_.l3_bytes, 0.3, 1);
  }

  double LoadCycles(const Side& side, int64_t k, double passes, bool prefetched) const {
    const double bytes = 1.0 * side.block * k * element_bytes_;
    const double warm =
        LineCycles(1.0 * (a_.stored.Bytes() + b_.stored.Bytes()) / tiling_.used_cores());
    const double lines =
        bytes / kLineBytes * ((side.cold ? kMemoryLine : warm) + (passes - 1) * LineCycles(bytes));
    // Read in place, every step of K is a stream of its own, and prefetchers follow only so many.
    constexpr int64_t kStreams = 32;
    const bool strided =
        !side.packed && !prefetched && !side.k_is_minor && layout_.base_k > kStreams;
    const int64_t run = side.k_is_minor ? layout_.base_k : strided ? side.tile : side.base;
    const double starts = run >= side.stored.stride ? 0 : 1.0 * kLineBytes / (run * element_bytes_);
    if (prefetched) return kNextLevelPrefetch * lines * (1 + kPrefetchedRunStart * starts);
    const double streams = side.k_is_minor ? (side.packed && !side.transposes ? 1 : side.tile)
                           : side.packed   ? 8
                                           : std::min(layout_.base_k, kStreams);
    return lines * (1 + kRunStart * starts) *
           (1 + kFewStreams / streams + (2 * streams > kStreams ? kManyStreams : 0));
  }

  // What a step of K costs to bring into L1 again, for each of a side's rows or columns.
  double ReloadCycles(const Side& side, const Side& other) const {
    if (other.base <= other.tile && (side.fast || other.block <= other.base) && !side.packed)
      return 0;
    const double size = side.packed ? kFloatBytes : element_bytes_;
    const double copies = tiling_.double_buffer() && side.fast ? (side.packed ? 3 : 2) : 1;
    double held = ((side.fast ? copies * side.base : side.tile) * size + other.tile * kFloatBytes) *
                  layout_.base_k;
    // Rows that are a multiple of a page apart share a few cache sets.
    if (!side.packed && !side.k_is_minor) {
      const double apart =
          std::min<double>((side.stored.stride & -side.stored.stride) * size, 64 * 1024);
      held = std::max(held, kSetCrowding * apart * layout_.base_k);
    }
    const bool straddles =
        !side.packed && !side.k_is_minor && side.stored.stride % target_.isa.lanes != 0;
    return size / kLineBytes * (LineCycles(held) + (straddles ? kStraddling : 0));
  }

  double MicroKernelCycles(int64_t k, double steps_k) const {
    const int64_t lanes = target_.isa.lanes;
    const double widening = !b_.packed && element_bytes_ < kFloatBytes ? kWiden : 0;
    const double row_reload = ReloadCycles(a_, b_);
    const double column_reload = ReloadCycles(b_, a_);
    const double sums_line =
        steps_k == 1
            ? 0
            : kSumsTraffic *
                  LineCycles(kFloatBytes * (a_.fast ? a_.block * b_.base : a_.base * b_.block));
    const auto tile_cycles = [&](const Piece& rows, const Piece& columns) {
      const double width = dot_ ? columns.size : CeilDiv(columns.size, lanes);
      const double sums = rows.size * width;
      const double issue =
          kStep + kRow * rows.size +
          std::max({sums / 2 + widening * width, (rows.size + width) * kLoad, 4.0});
      const double step =
          Overlapped(dot_ ? issue / lanes : issue,
                     rows.size * row_reload + columns.size * column_reload, kExposedReload);
      const bool ragged = dot_ ? k % lanes != 0 : columns.size % lanes != 0;
      const double call = kCall + sums * (dot_ ? kReduceLanes : kStoreSum) +
                          (ragged ? kRaggedCall : 0) +
                          sums_line * rows.size * columns.size / kLineFloats;
      return k * step + steps_k * call;
    };
    double cycles = 0;
    for (const Piece& rows : Pieces(a_.block, a_.base, a_.tile)) {
      for (const Piece& columns : Pieces(b_.block, b_.base, b_.tile)) {
        if (rows.count == 0 || columns.count == 0) continue;
        cycles += tile_cycles(rows, columns) * rows.count * columns.count;
      }
    }
    return cycles;
  }

  const Target& target_;
  const OrientedMatmul& matmul_;
  const v1::MatmulTiling& tiling_;
  MatmulLayout layout_;
  bool dot_;
  double element_bytes_;
  Side a_, b_;
};

}  // namespace

double MatmulCost(const Target& target, const MatmulShape& shape, bool cold,
                  const v1::MatmulTiling& tiling) {
  return MatmulModel(target, {shape, tiling}, cold).Cycles() / kCyclesPerMicrosecond;
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
