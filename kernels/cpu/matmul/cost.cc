// The CPU matmul prior: a count of the cycles spent on arithmetic, packing and cache misses.
#include "kernels/cpu/matmul/cost.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "kernels/cpu/cost_model.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/cycles.h"
#include "kernels/cpu/matmul/stream_cost.h"
#include "kernels/cpu/matmul/strip_cost.h"
#include "kernels/cpu/matmul/strip_proposals.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

// The constants here are estimates, and are not among those that fit_prior fits.

// The number of streams that a hardware prefetcher is taken to follow.
constexpr int64_t kPrefetcherStreams = 32;
// Packing B into strips reads this many rows at a time; see CutStrips in simd/copy_ops.cc.
constexpr int64_t kPackingStreams = 8;
// A step of K takes at least the latency of a multiply-add, as it needs the previous step's sums.
constexpr double kFmaLatency = 4;
// Cache sets are taken to repeat within this many bytes, so a longer stride crowds them no more.
constexpr double kLongestSetPeriod = 64 * 1024;

// `count` register tiles, each of `size` rows or columns.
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

// How one block uses an operand, A or B.
struct Side {
  const OperandLayout& stored;
  int64_t block, base, tile;  // The block, base tile and register tile, along M or N.
  bool packed;
  bool k_is_minor;  // The operand's stored rows run along K.
  bool transposes;  // Packing the operand transposes it.
  bool cold;        // The operand is in no cache when a launch starts.
  bool fast;        // The traversal varies the operand's axis, M or N, fastest.
};

// The bytes of an element in a packed panel, and in the micro-kernel's vectors.
double LaneBytes(const InstructionSet& isa, const OrientedMatmul& matmul) {
  const v1::Dtype dtype = matmul.shape.a.dtype;
  if (!MultipliesIntegers(matmul.tiling.cpu().micro_kernel(), dtype)) return kFloatBytes;
  const bool has_dots = (isa.extensions & kByteDots) != 0;
  return BytesOfLoadedA(has_dots ? v1::CPU_MICRO_KERNEL_STRIP_DOT : v1::CPU_MICRO_KERNEL_STRIP,
                        dtype, isa);
}

class MatmulModel {
 public:
  MatmulModel(const MatmulCostConstants& constants, const Target& target,
              const OrientedMatmul& matmul, bool cold)
      : constants_(constants),
        target_(target),
        matmul_(matmul),
        tiling_(matmul.tiling),
        layout_(matmul),
        dot_(tiling_.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT),
        element_bytes_(ElementBytes(matmul.shape.a.dtype)),
        lane_bytes_(LaneBytes(target.isa, matmul)),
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
    return ScheduleCycles(constants_, matmul_.shape, tiling_, layout_,
                          [&](int64_t k) { return BlockCycles(k); });
  }

 private:
  double BlockCycles(int64_t k) const {
    const double steps_k = CeilDiv(k, layout_.base_k);
    const double steps = CeilDiv(a_.block, a_.base) * steps_k * CeilDiv(b_.block, b_.base);
    const double compute = MicroKernelCycles(k, steps_k) + constants_.base_tile * steps;
    const double sums = 1.0 * a_.block * b_.block;
    double cycles =
        compute + constants_.sums_traffic * sums / kLineFloats * LineCycles(sums * kFloatBytes);
    if (layout_.sums > 0)
      cycles += sums / target_.isa.lanes *
                (constants_.copy + (matmul_.mirrored ? constants_.transpose : 0));
    double prefetched = 0;
    for (const auto& [side, other] : {std::pair(&a_, &b_), std::pair(&b_, &a_)}) {
      const double panels = CeilDiv(side->block, side->base) * steps_k;
      // The operand on the fast axis is read once for each panel of the operand on the slow axis.
      const double passes = side->fast && panels > 1 ? CeilDiv(other->block, other->base) : 1;
      const double vectors = passes * side->block * k / target_.isa.lanes;
      // A panel too large for L1 is written to an outer cache, and has to be read back.
      const double round_trip =
          constants_.panel_traffic *
          LineCycles(layout_.copies * side->base * layout_.base_k * kFloatBytes) *
          target_.isa.lanes / kLineFloats;
      const double packing = !side->packed
                                 ? 0
                                 : vectors * (round_trip + (side->transposes ? constants_.transpose
                                                                             : constants_.copy));
      double load = LoadCycles(*side, k, passes, /*prefetched=*/false);
      if (side->packed && side->cold && !tiling_.double_buffer()) load *= constants_.cold_packing;
      if (tiling_.double_buffer()) {
        // Prefetching cannot hide the load of the first panel, which no arithmetic precedes, nor of
        // a panel so large that it is evicted from L2 before it is used.
        const double panel_bytes = side->base * layout_.base_k * element_bytes_;
        const double prefetched_share =
            (1 - 1 / (passes * panels)) * (1 - MissRate(2 * panel_bytes / target_.l2_bytes,
                                                        constants_.l2_fits, constants_.l2_spills));
        prefetched += prefetched_share * LoadCycles(*side, k, passes, /*prefetched=*/true);
        cycles += (1 - 1 / (passes * panels)) * vectors * constants_.prefetch * element_bytes_ *
                  target_.isa.lanes / kLineBytes;
        load *= 1 - prefetched_share;
      }
      // The panel on the slow axis is read again for each panel on the fast axis.
      if (!side->fast) {
        const double size = side->packed ? lane_bytes_ : element_bytes_;
        cycles += constants_.rereading * (CeilDiv(other->block, other->base) - 1) * side->block *
                  k * size / kLineBytes * LineCycles(side->base * layout_.base_k * size);
      }
      cycles += side->packed ? Overlapped(packing, load, constants_.exposed_packing)
                             : StallInPlace(*side, *other, compute, passes, load);
    }
    return Overlapped(cycles, prefetched, constants_.exposed_prefetch);
  }

  // The load of an operand read in place overlaps only the first register tiles that use it, but a
  // dot product spreads its prefetches of B over all of them.
  double StallInPlace(const Side& side, const Side& other, double compute, double passes,
                      double load) const {
    const bool is_spread = dot_ && &side == &b_ && !tiling_.double_buffer();
    const double beside = is_spread ? compute : compute / CeilDiv(other.block, other.tile) * passes;
    return Overlapped(beside, load, dot_ ? constants_.dot_exposed : constants_.exposed_in_place) -
           beside;
  }

  double LineCycles(double bytes) const { return cpu::LineCycles(constants_, target_, bytes); }

  // Cycles to read a block's part of an operand, `passes` times, from where the operand is stored.
  double LoadCycles(const Side& side, int64_t k, double passes, bool prefetched) const {
    const double bytes = 1.0 * side.block * k * element_bytes_;
    const double warm =
        LineCycles(1.0 * (a_.stored.Bytes() + b_.stored.Bytes()) / tiling_.used_cores());
    const double lines =
        bytes / kLineBytes *
        ((side.cold ? constants_.memory_line : warm) + (passes - 1) * LineCycles(bytes));
    // An operand that is read in place across its stored rows makes a stream of every step of K.
    // With more streams than the hardware prefetcher follows, a run is one register tile wide.
    const bool strided =
        !side.packed && !prefetched && !side.k_is_minor && layout_.base_k > kPrefetcherStreams;
    const int64_t run = side.k_is_minor ? layout_.base_k : strided ? side.tile : side.base;
    const double starts = run >= side.stored.stride ? 0 : 1.0 * kLineBytes / (run * element_bytes_);
    if (prefetched)
      return constants_.next_level_prefetch * lines *
             (1 + constants_.prefetched_run_start * starts);
    const double streams = side.k_is_minor ? (side.packed && !side.transposes ? 1 : side.tile)
                           : side.packed   ? kPackingStreams
                                           : std::min(layout_.base_k, kPrefetcherStreams);
    return lines * (1 + constants_.run_start * starts) *
           (1 + constants_.few_streams / streams +
            (2 * streams > kPrefetcherStreams ? constants_.many_streams : 0));
  }

  // Cycles to bring one row of A, or one column of B, back into L1 for one step of K.
  double ReloadCycles(const Side& side, const Side& other) const {
    if (other.base <= other.tile && (side.fast || other.block <= other.base) && !side.packed)
      return 0;
    const double size = side.packed ? lane_bytes_ : element_bytes_;
    const double copies = tiling_.double_buffer() && side.fast ? (side.packed ? 3 : 2) : 1;
    double held = ((side.fast ? copies * side.base : side.tile) * size + other.tile * kFloatBytes) *
                  layout_.base_k;
    // Rows that are a multiple of a page apart share a few cache sets.
    if (!side.packed && !side.k_is_minor) {
      const double alignment =
          std::min<double>((side.stored.stride & -side.stored.stride) * size, kLongestSetPeriod);
      held = std::max(held, constants_.set_crowding * alignment * layout_.base_k);
    }
    const bool straddles =
        !side.packed && !side.k_is_minor && side.stored.stride % target_.isa.lanes != 0;
    return size / kLineBytes * (LineCycles(held) + (straddles ? constants_.straddling : 0));
  }

  // The cycles of one pass of a register tile's loop, on operands in L1.
  double IssueCycles(double rows, double width) const {
    const bool within_words = dot_ && matmul_.shape.b.dtype == v1::DTYPE_BF16;
    const double widening = b_.packed || element_bytes_ >= lane_bytes_ ? 0
                            : within_words                             ? constants_.dot_widen_halves
                                                                       : constants_.widen;
    const double product =
        dot_ && element_bytes_ == 1 && lane_bytes_ > 1 ? constants_.dot_byte_product : 0.5;
    return (dot_ ? constants_.dot_step + constants_.dot_column * width : constants_.step) +
           constants_.row * rows +
           std::max({rows * width * product + widening * width, (rows + width) * constants_.load,
                     kFmaLatency});
  }

  double MicroKernelCycles(int64_t k, double steps_k) const {
    const int64_t lanes = target_.isa.lanes;
    const double row_reload = ReloadCycles(a_, b_) * (dot_ ? constants_.dot_reload : 1);
    const double ragged_call = dot_ ? constants_.dot_ragged_call : constants_.ragged_call;
    const double column_reload = ReloadCycles(b_, a_);
    const double sums_line =
        steps_k == 1
            ? 0
            : constants_.sums_traffic *
                  LineCycles(kFloatBytes * (a_.fast ? a_.block * b_.base : a_.base * b_.block));
    const auto tile_cycles = [&](const Piece& rows, const Piece& columns) {
      const double width = dot_ ? columns.size : CeilDiv(columns.size, lanes);
      const double sums = rows.size * width;
      const double issue = IssueCycles(rows.size, width);
      const double step = Overlapped(dot_ ? issue * lane_bytes_ / kFloatBytes / lanes : issue,
                                     rows.size * row_reload + columns.size * column_reload,
                                     constants_.exposed_reload);
      const bool ragged = dot_ ? k % lanes != 0 : columns.size % lanes != 0;
      const double call =
          constants_.call + sums * (dot_ ? constants_.reduce_lanes : constants_.store_sum) +
          (ragged ? ragged_call : 0) + sums_line * rows.size * columns.size / kLineFloats;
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

  const MatmulCostConstants& constants_;
  const Target& target_;
  const OrientedMatmul& matmul_;
  const v1::MatmulTiling& tiling_;
  MatmulLayout layout_;
  bool dot_;
  double element_bytes_;
  double lane_bytes_;
  Side a_, b_;
};

}  // namespace

double MatmulCostWith(const MatmulCostConstants& constants, const Target& target,
                      const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling) {
  if (UsesStrips(tiling.cpu().micro_kernel()))
    return StripCycles(constants, target, shape, cold, tiling) / kCyclesPerMicrosecond;
  if (UsesStreams(tiling.cpu().micro_kernel()))
    return StreamCycles(constants, target, shape, cold, tiling) / kCyclesPerMicrosecond;
  return MatmulModel(constants, target, {shape, tiling}, cold).Cycles() / kCyclesPerMicrosecond;
}

double MatmulCost(const Target& target, const MatmulShape& shape, bool cold,
                  const v1::MatmulTiling& tiling) {
  return MatmulCostWith(kShippedMatmulConstants, target, shape, cold, tiling);
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
