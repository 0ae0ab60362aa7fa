// The CPU matmul prior with its constants as an argument, so that they can be fitted to timings.
#pragma once

#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// The default values were fitted to timings of random problems and tilings on one Ice Lake machine,
// with AVX2 and AVX-512, so the prior may rank less well on other processors. They are results of a
// fit, and no one of them is a measured property of the hardware. deploy/fit-prior.sh fits them
// again on the machine where it runs, starting from the shipped values.
struct MatmulCostConstants {
  // Cycles for one core to stream one cache line from L2, from L3 and from memory.
  double l2_line = 1.3;
  double l3_line = 6.4;
  double memory_line = 8.9;
  // Extra cache lines charged for each contiguous run of an operand, because the hardware
  // prefetcher starts afresh on every run. The second is for runs that the kernel prefetches.
  double run_start = 2;
  double prefetched_run_start = 1.1;
  // Shares of a cache's size: data starts to miss above `fits`, and always misses above `spills`.
  double l1_fits = 0.31;
  double l1_spills = 0.86;
  double l2_fits = 0.36;
  double l2_spills = 1.2;

  // When two activities overlap, a share of the shorter one still adds to the time. Each `exposed_`
  // constant is that share for one pair of activities.

  // The overlap of arithmetic with loading an operand that is read in place.
  double exposed_in_place = 0.84;
  double exposed_packing = 0.96;  // The overlap of packing a panel with loading the panel.
  // The overlap of a block's work with prefetching the next panels.
  double exposed_prefetch = 0.64;
  // The overlap of a step of K with bringing the step's operands back into L1.
  double exposed_reload = 0.2;

  double copy = 2.3;          // Cycles to copy one vector into a panel, or from the sums to C.
  double transpose = 3.6;     // Cycles to copy one vector while transposing.
  double widen = 0.67;        // Cycles to widen one vector of a narrow B that is read in place.
  double load = 0.88;         // Cycles for a micro-kernel to load or broadcast one vector.
  double prefetch = 2.3;      // Cycles to issue the prefetch of one cache line.
  double store_sum = 1.1;     // Cycles to store one accumulator of an outer product.
  double reduce_lanes = 6.2;  // Cycles to add up the lanes of one accumulator of a dot product.

  double step = 0.34;        // Cycles of overhead in each pass of a micro-kernel's loop over K.
  double row = 0.077;        // Cycles of overhead for each row of a register tile, in each pass.
  double call = 37;          // Cycles to start and finish one register tile.
  double ragged_call = 120;  // Extra cycles for a register tile that ends in a partial vector.
  double base_tile = 530;    // Cycles to set up one base tile.
  double fork_join = 2600;   // Cycles to start the other cores and wait for them, once.

  // Factor on the cost of a cache line of sums, which is written as well as read.
  double sums_traffic = 0.92;
  // Factor on the cost of a cache line of a packed panel, which is written and then read back.
  double panel_traffic = 1.9;
  // Extra cycles for each cache line of an operand whose vectors straddle cache lines.
  double straddling = 3.7;
  // Share added to an operand's loading time when its streams take over half of the prefetcher's.
  double many_streams = 0.13;
  // Factor on the cost of a cache line of the slow axis's panel, each time the panel is reread.
  double rereading = 0.6;
  // Share added to the loading time of an operand read as one stream; n streams add 1/n as much.
  double few_streams = 0.25;
  // Factor on the bytes of cache that rows seem to fill when they compete for a few cache sets.
  double set_crowding = 1;
  // Factor on the cost of a cache line that the kernel prefetches into L2.
  double next_level_prefetch = 1.2;

  // The constants from here on were fitted on one Zen 3 machine, with those above held still.

  double dot_widen_halves = 0.25;   // Cycles for a dot product to widen one vector of bf16.
  double dot_step = 0.158;          // Like `step`, for a dot product.
  double dot_column = 0.032;        // Like `row`, for each column of a dot product's tile.
  double dot_ragged_call = 18.7;    // Like `ragged_call`.
  double dot_exposed = 0.785;       // Like `exposed_in_place`.
  double dot_reload = 1.56;         // Factor on the cost of reloading a dot product's A.
  double dot_byte_product = 0.792;  // Cycles to multiply and add one vector of widened bytes.
  // Factor on the time of loading cold weights into a panel, if nothing prefetches them.
  double cold_packing = 1.15;

  double strip_step = 1.53;           // Cycles of overhead in each step of a strip micro-kernel.
  double strip_call = 37.6;           // Cycles to start and finish one register tile.
  double strip_widen = 0.358;         // Cycles to widen one vector of a strip.
  double strip_byte_product = 0.793;  // Cycles to multiply and add one vector of widened bytes.
  double strip_transpose = 5.66;      // Cycles to pack one vector of a B whose rows run along K.
  double strip_interleave = 3.1;  // Cycles to pack one vector of another B, for each row in a word.
  double strip_panel_traffic = 0.641;  // Factor on the cost of a cache line of the panel of B.
  double strip_copy_a = 3.83;          // Cycles to copy one vector of A.
  // Extra cache lines charged for each contiguous run of a packed B, of a plain B whose rows run
  // along K, and of another plain B.
  double strip_run_start = 10.1;
  double strip_column_start = 4.66;
  double strip_row_start = 1.1;
  double strip_one_stream = 0.19;  // Like `few_streams`.
  // The overlap of a block's work with loading B: packed and prefetched or read only once, plain
  // and prefetched, or neither.
  double strip_exposed = 0.297;
  double strip_exposed_plain = 0.559;
  double strip_exposed_unfetched = 0.539;
  double strip_exposed_reload = 0.109;  // Like `exposed_reload`.

  double stream_step = 1.75;           // Cycles of overhead in each step of a stream micro-kernel.
  double stream_widen_halves = 0.36;   // Cycles to widen one step of f16 or bf16.
  double stream_widen_bytes = 2.43;    // Cycles to widen one row's share of a step of i8.
  double stream_byte_product = 0.184;  // Cycles to multiply one row's share of a vector of i8.
  double stream_prefetch = 0.14;       // Cycles that a distant prefetch adds to a step.
  double stream_tile = 6;              // Cycles to start and finish one register tile.
  double stream_sum = 0.815;           // Cycles to load and store one accumulator.
  double stream_sums_traffic = 0.418;  // Like `sums_traffic`.
  double stream_gather = 3.8;          // Cycles to copy and gather one element of A.
  double stream_collect = 2.12;        // Factor on the cost of copying a cache line of sums.
  // The time of loading B is a factor on `memory_line`. These are its constant term, and its terms
  // in one over the streams, in the streams, and for rows that no other follows, a further constant
  // and the terms in one over their bytes.
  double stream_memory = 0.349;
  double stream_few = 1.1;
  double stream_many = 0.0346;
  double stream_broken_rows = 0.553;
  double stream_row_start = 180;
  double stream_prefetched_row_start = 155;
  // The overlap of a block's work with loading B, without and with prefetches.
  double stream_exposed = 0.707;
  double stream_exposed_prefetch = 0.365;
};

// The constants that MatmulCost uses. fit_prior prints a replacement for this definition.
inline constexpr MatmulCostConstants kShippedMatmulConstants = {};

// MatmulCost, with other constants than the shipped ones.
double MatmulCostWith(const MatmulCostConstants& constants, const Target& target,
                      const MatmulShape& shape, bool cold, const v1::MatmulTiling& tiling);

}  // namespace tiletune::cpu
