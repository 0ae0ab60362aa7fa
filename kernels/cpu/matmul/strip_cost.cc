// The prior of the strip micro-kernels: a count of cycles, on the scale of cost.cc's.
#include "kernels/cpu/matmul/strip_cost.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/cycles.h"
#include "kernels/cpu/matmul/strip_proposals.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {
namespace {

// These constants are estimates. The fitted ones are in cost.h.

// A multiply-add waits this long for the one before it on the same sums.
constexpr double kLatency = 4;
// Cycles to copy one element on its own, where no vector instruction can.
constexpr double kScalarCopy = 1.5;

// AMX's constants are estimates too, and no measurement has checked them.

// Cycles until a product of tiles can add to the same sums again. One can start every 16.
constexpr double kAmxLatency = 52;
// Cycles to load a tile from L1, and to store one.
constexpr double kAmxLoad = 8;
constexpr double kAmxStore = 16;
// Cycles for the last product and its store to finish. Tiles are not renamed, so the next register
// tile waits for both.
constexpr double kAmxDrain = 200;
// For the same reason, this large share of the wait for a tile from beyond L1 adds to the time.
constexpr double kAmxExposedReload = 0.5;

class StripModel {
 public:
  StripModel(const MatmulCostConstants& constants, const Target& target, const MatmulShape& shape,
             bool cold, const v1::MatmulTiling& tiling)
      : constants_(constants),
        target_(target),
        shape_(shape),
        cold_(cold),
        tiling_(tiling),
        cpu_(tiling.cpu()),
        layout_({shape, tiling}),
        element_(ElementOf(shape.a.dtype)),
        a_bytes_(BytesOfLoadedA(cpu_.micro_kernel(), shape.a.dtype, target.isa)),
        b_bytes_(ElementBytes(shape.b.dtype)),
        m_first_(tiling.traversal() == v1::TRAVERSAL_M_FIRST) {}

  double Cycles() const {
    return ScheduleCycles(constants_, shape_, tiling_, layout_,
                          [&](int64_t k) { return BlockCycles(k); });
  }

 private:
  double Line(double bytes_since) const { return LineCycles(constants_, target_, bytes_since); }

  double StepCycles(double rows, double strips) const {
    const double vectors = strips * kStripColumns / target_.isa.lanes;
    const double parts = 1.0 * a_bytes_ * StepDepth(element_) / kFloatBytes;
    const bool widens = ArithmeticOf(cpu_.micro_kernel()) == kWidening && element_ != kF32;
    // Widened bytes take a multiplication and an addition, on up to four ports.
    const double each = ArithmeticOf(cpu_.micro_kernel()) == kMatrixProducts ? 0.3
                        : widens && element_ == kI8 ? constants_.strip_byte_product
                                                    : 0.5;
    const double issue =
        std::max({rows * vectors * each + (widens ? constants_.strip_widen * vectors : 0),
                  (rows + vectors + strips) * 0.5, widens && element_ == kI8 ? 1 : kLatency});
    const double b_step = strips * StepBytes(element_);
    const double a_step = rows * parts * kFloatBytes;
    const double steps = 1.0 * layout_.base_k / StepDepth(element_);
    const double a_panel = 1.0 * layout_.base_m * layout_.base_k * a_bytes_;
    const double copies = tiling_.double_buffer() ? 2 : 1;
    const double reload = (b_step * Line(steps * (copies * b_step + a_step)) +
                           a_step * Line(a_panel + copies * steps * b_step)) /
                          kLineBytes;
    return Overlapped(parts * issue + constants_.strip_step, reload,
                      constants_.strip_exposed_reload);
  }

  // The cycles of one register tile over all of `k`, without those that every micro-kernel has.
  double AmxCycles(double rows, double strips, int64_t k) const {
    const double height = std::ceil(rows / kAmxSide);
    const double issue =
        std::max({height * strips * kAmxSide, (rows / kAmxSide + strips) * kAmxLoad, kAmxLatency});
    const double a_panel = 1.0 * layout_.base_m * layout_.base_k * a_bytes_;
    const double b_strips = strips * kStripColumns * layout_.base_k * b_bytes_;
    const double a_rows = rows * layout_.base_k * a_bytes_;
    // Streamed strips come from L2 on every pass, but do not push A out of L1.
    const double b_line =
        std::max(Line(b_strips + a_rows), cpu_.stream_b() ? constants_.l2_line : 0);
    const bool straddles = !cpu_.pack_a() && shape_.a.stride * a_bytes_ % kLineBytes != 0;
    const double a_line = Line(a_panel + (cpu_.stream_b() ? 0 : b_strips)) + (straddles ? 1 : 0);
    const double product =
        Overlapped(issue, strips * kAmxSide * b_line + rows * a_line, kAmxExposedReload);
    // A base tile that ends within a tile of K copies that end of A's rows.
    const auto base_tile = [&](int64_t depth) {
      return CeilDiv(depth, AmxDepth(element_)) * product + kAmxDrain +
             height * strips * kAmxStore +
             (depth % AmxDepth(element_) != 0 ? 4 * constants_.copy * rows : 0);
    };
    const int64_t whole = k / layout_.base_k;
    const int64_t rest = k % layout_.base_k;
    return whole * base_tile(layout_.base_k) + (rest > 0 ? base_tile(rest) : 0);
  }

  double MultiplyCycles(int64_t k) const {
    const int64_t m = tiling_.single_core_m();
    const int64_t passes = m / layout_.base_m * CeilDiv(layout_.base_m, cpu_.register_m()) +
                           CeilDiv(m % layout_.base_m, cpu_.register_m());
    const int64_t n = RoundUp(tiling_.single_core_n(), kStripColumns);
    const int64_t groups =
        n / RoundUp(layout_.base_n, kStripColumns) * CeilDiv(layout_.base_n, cpu_.register_n()) +
        CeilDiv(n % RoundUp(layout_.base_n, kStripColumns), cpu_.register_n());
    const double rows = static_cast<double>(m) / passes;
    const double strips = static_cast<double>(n) / groups / kStripColumns;
    const double depths = CeilDiv(k, layout_.base_k);
    const double revisited = kFloatBytes * (m_first_ ? m * layout_.base_n : layout_.base_m * n);
    const double call =
        constants_.strip_call + rows * strips *
                                    (constants_.store_sum * kStripColumns / target_.isa.lanes +
                                     (depths > 1 ? 0.5 * Line(revisited) : 0));
    const double products = UsesAmx(cpu_.micro_kernel())
                                ? AmxCycles(rows, strips, k)
                                : CeilDiv(k, StepDepth(element_)) * StepCycles(rows, strips);
    return passes * groups * (products + depths * call);
  }

  double PackingOfB(double elements) const {
    if (shape_.trans_b && element_ == kF16) return kScalarCopy * elements;
    const double vectors = elements * b_bytes_ / kFloatBytes / target_.isa.lanes;
    return vectors * (shape_.trans_b ? constants_.strip_transpose
                                     : constants_.strip_interleave * StepDepth(element_)) +
           constants_.strip_panel_traffic * elements * b_bytes_ / kLineBytes *
               Line(2.0 * layout_.base_n * layout_.base_k * b_bytes_);
  }

  // Cycles to read a block's B from where it is stored, once for each of `heights` panels of A.
  double LoadOfB(int64_t k, double heights) const {
    const double b_lines = 1.0 * tiling_.single_core_n() * k * b_bytes_ / kLineBytes;
    const double first =
        cold_ ? constants_.memory_line : Line(1.0 * shape_.b.Bytes() / tiling_.used_cores());
    const double again =
        Line(m_first_ ? 1.0 * layout_.base_n * layout_.base_k * b_bytes_ : b_lines * kLineBytes);
    // The hardware prefetcher starts afresh on each run of B.
    const double run = b_bytes_ * (!cpu_.pack_b()   ? layout_.base_k * kStripColumns
                                   : shape_.trans_b ? layout_.base_k
                                                    : layout_.base_n);
    const bool is_one_run = !cpu_.pack_b() && layout_.base_k == shape_.k;
    const double start = !cpu_.pack_b()   ? constants_.strip_run_start
                         : shape_.trans_b ? constants_.strip_column_start
                                          : constants_.strip_row_start;
    const double starts = is_one_run ? 0 : start * kLineBytes / run;
    const double streams = cpu_.pack_b() ? kStripColumns : 1.0 * cpu_.register_n() / kStripColumns;
    return b_lines *
           (first * (1 + starts + constants_.strip_one_stream / streams) + (heights - 1) * again);
  }

  double BlockCycles(int64_t k) const {
    const int64_t m = tiling_.single_core_m();
    const int64_t n = tiling_.single_core_n();
    const double heights = CeilDiv(m, layout_.base_m);
    const double widths = CeilDiv(n, layout_.base_n);
    const double depths = CeilDiv(k, layout_.base_k);
    const double a_reads = m_first_ && heights * depths > 1 ? widths : 1;
    const double a_elements = a_reads * m * k;
    const double outputs = 1.0 * m * n;
    double cycles = MultiplyCycles(k) + constants_.base_tile / 3 * heights * widths * depths +
                    a_elements * b_bytes_ / kLineBytes * Line(1.0 * m * k * b_bytes_) *
                        (cpu_.pack_a() ? 1 : 0.3) +
                    constants_.sums_traffic * outputs / kLineFloats * Line(outputs * kFloatBytes);
    if (cpu_.pack_a()) {
      const bool is_scalar = shape_.trans_a && a_bytes_ != kFloatBytes;
      cycles += a_elements *
                (is_scalar ? kScalarCopy
                           : constants_.strip_copy_a * a_bytes_ / kFloatBytes / target_.isa.lanes);
    }

    const double load = LoadOfB(k, heights);
    const double b_reads = m_first_ ? 1 : heights;
    if (cpu_.pack_b()) cycles += PackingOfB(b_reads * n * k);
    const bool is_one_pass = !cpu_.pack_b() && m <= cpu_.register_m();
    // With one pass, prefetching the next strips only makes a second stream to no purpose.
    if (is_one_pass)
      return Overlapped(cycles, load, constants_.strip_exposed) *
             (tiling_.double_buffer() ? 1.02 : 1);
    if (!tiling_.double_buffer())
      return Overlapped(cycles, load, constants_.strip_exposed_unfetched);
    const bool lies_as_strips =
        !cpu_.pack_b() || (shape_.trans_b && layout_.base_k == shape_.b.stride);
    return Overlapped(cycles, load,
                      lies_as_strips ? constants_.strip_exposed : constants_.strip_exposed_plain);
  }

  const MatmulCostConstants& constants_;
  const Target& target_;
  const MatmulShape& shape_;
  bool cold_;
  const v1::MatmulTiling& tiling_;
  const v1::CpuMatmulTiling& cpu_;
  MatmulLayout layout_;
  Element element_;
  int64_t a_bytes_, b_bytes_;
  bool m_first_;
};

}  // namespace

double StripCycles(const MatmulCostConstants& constants, const Target& target,
                   const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling) {
  return StripModel(constants, target, shape, cold, tiling).Cycles();
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
