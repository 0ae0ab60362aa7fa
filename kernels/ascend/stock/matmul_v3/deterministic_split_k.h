// MatMulV3's deterministic split-K, tilingEnable 3. K is cut into slices of three base tiles, and
// each core takes a run of them. For each block of C in turn, every core sums its slices into a
// slot of its own, and the vector cores then add the slots. Three by three base tiles of one
// operand stay in L1 while the other operand streams past.
#pragma once

#include "absl/functional/function_ref.h"
#include "kernels/ascend/stock/matmul_v3/rules.h"

namespace tiletune::ascend {

// Adds each rule of this template that a tiling breaks. Returns false if the tiling is too
// malformed for further rules to be evaluated.
bool CheckDeterministicSplitK(const StockProblem& problem, const Soc& soc,
                              const v1::MatmulTiling& tiling, Violations& violations);

// Visits this template's tilings on at most `cores` cores. Unless `all`, only those with the fewest
// slices for a core are visited.
void ProposeDeterministicSplitK(const StockProblem& problem, const Soc& soc, int cores, bool all,
                                absl::FunctionRef<void(const v1::Tiling&)> visit);

// The constants of this template's prior. They are fitted to the times that a real 910B3 took, by
// tests/bench/ascend_log_bench.cc.
struct SplitKWeights {
  double fixed_cycles = 27000;   // The launch, and the barriers between cube and vector cores.
  double core_cycles = 122;      // Starting one core.
  double cube_slowdown = 1.024;  // The cube's real cycles over its ideal ones.
  double write_rate = 60.8;      // Bytes of sums that a core adds to its slot in a cycle.
  double core_read_rate = 58;    // Bytes that one core reads from memory in a cycle, at most.
  double reduce_rate = 64;       // Bytes of sums that a vector core adds up in a cycle.
};

// The prior of a legal tiling of this template, on the scale of microseconds.
double DeterministicSplitKCost(const StockProblem& problem, const Soc& soc,
                               const v1::MatmulTiling& tiling, const SplitKWeights& weights = {});

}  // namespace tiletune::ascend
