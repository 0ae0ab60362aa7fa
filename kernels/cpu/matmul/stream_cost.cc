// The prior of the stream micro-kernel: a count of cycles, on the scale of cost.cc's.
#include "kernels/cpu/matmul/stream_cost.h"

#include <algorithm>

#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/cycles.h"
#include "kernels/cpu/rules.h"

// Sizes become doubles throughout; none is near 2^53.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::cpu {

double StreamCycles(const MatmulCostConstants& constants, const Target& target,
                    const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling) {
  // A step waits for the one before it, but overlaps those of the next register tiles.
  constexpr double kLeastStep = 1.5;
  const MatmulLayout layout({shape, tiling});
  const v1::CpuMatmulTiling& cpu = tiling.cpu();
  const auto line = [&](double bytes) { return LineCycles(constants, target, bytes); };
  const double bytes = ElementBytes(shape.b.dtype);
  const double m = tiling.single_core_m();
  const double widths = CeilDiv(tiling.single_core_n(), layout.base_n);
  const double tiles = widths * CeilDiv(layout.base_n, cpu.register_n());
  const double heights = CeilDiv(tiling.single_core_m(), layout.base_m);
  const double groups = heights * CeilDiv(layout.base_m, cpu.register_m());
  const double rows = m / groups;
  const double vectors = 1.0 * cpu.register_n() / target.isa.lanes;
  const double widening = bytes == 1   ? constants.stream_widen_bytes
                          : bytes == 2 ? constants.stream_widen_halves
                                       : 0;
  // Without pairs, each row of B takes a multiplication of 32 bits.
  const double byte_product =
      constants.stream_byte_product * (MultipliesBytePairs(target.isa) ? 1 : 5);
  const double step = std::max(rows * vectors * (bytes == 1 ? byte_product : 0.5), kLeastStep) +
                      widening + constants.stream_step +
                      (tiling.double_buffer() ? constants.stream_prefetch : 0);
  const double sums_line = line(1.0 * layout.base_m * layout.base_n * kFloatBytes);
  const double revisit = constants.stream_tile + rows * (vectors * constants.stream_sum +
                                                         constants.stream_sums_traffic * sums_line *
                                                             cpu.register_n() / kLineFloats);

  // The hardware prefetcher starts afresh on each row, unless the next one follows it in memory.
  const double row_bytes = layout.base_n * bytes;
  const double starts = layout.base_n >= shape.b.stride
                            ? 0
                            : constants.stream_broken_rows +
                                  (tiling.double_buffer() ? constants.stream_prefetched_row_start
                                                          : constants.stream_row_start) /
                                      row_bytes;
  const double each_line =
      (cold ? constants.memory_line : line(1.0 * shape.b.Bytes() / tiling.used_cores())) *
      (constants.stream_memory + starts + constants.stream_few / cpu.streams() +
       constants.stream_many * cpu.streams());
  return ScheduleCycles(constants, shape, tiling, layout, [&](int64_t k) {
    const double passes = CeilDiv(k, cpu.streams());
    const double outputs = m * tiling.single_core_n();
    const double base_tiles = heights * widths * CeilDiv(k, layout.base_k);
    const double work = groups * tiles * (k * step + passes * revisit) +
                        widths * (m * k * constants.stream_gather) +
                        base_tiles * constants.base_tile +
                        constants.stream_collect * outputs / kLineFloats *
                            (constants.copy + line(2 * outputs * kFloatBytes));
    const double load = heights * tiling.single_core_n() * k * bytes / kLineBytes * each_line;
    return Overlapped(
        work, load,
        tiling.double_buffer() ? constants.stream_exposed_prefetch : constants.stream_exposed);
  });
}

}  // namespace tiletune::cpu
// NOLINTEND(bugprone-narrowing-conversions)
