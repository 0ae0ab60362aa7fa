// What the CPU kernels can run.
#pragma once

#include "absl/status/status.h"
#include "kernels/cpu/simd/strip_ops.h"
#include "kernels/cpu/target.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"
#include "ops/violations.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::cpu {

// A register tile's rows are unit_m times 1 to most_m, and its columns unit_n times 1 to most_n.
struct RegisterLimits {
  int unit_m = 1, unit_n = 1;
  int most_m = 1, most_n = 1;
};
RegisterLimits LimitsOf(v1::CpuMicroKernel kind, const InstructionSet& isa);

bool FitsRegisters(const v1::CpuMatmulTiling& cpu, const InstructionSet& isa);

// Whether a processor can run a strip micro-kernel on a type. AMX is legal on every target whose
// name a processor with AMX could have; MayLaunch has the last word.
bool HasInstructionsFor(v1::CpuMicroKernel kind, v1::Dtype dtype, const InstructionSet& isa);

// False for an AMX tiling, if this process cannot get the use of the tiles.
bool MayLaunch(const v1::Tiling& tiling);

// Replaces the AMX micro-kernel with the best other one that is legal with the same blocks.
void ReplaceAmx(const MatmulShape& shape, const InstructionSet& isa, v1::CpuMatmulTiling& cpu);

// Whether a strip micro-kernel can read A as it is stored.
bool ReadsAInPlace(v1::CpuMicroKernel kind, const MatmulShape& shape);

// Whether one instruction multiplies and adds pairs of widened bytes, as in AVX2 and AVX-512.
inline bool MultipliesBytePairs(const InstructionSet& isa) {
  return isa.name.substr(0, 3) == "avx";
}

// Whether tiletune's own quantiser bounds a matmul's rows, as in simd/strip_ops.h. Such a matmul is
// tuned on bounded rows. Other rows are multiplied as exactly, but more slowly.
bool ExpectsBoundedRows(const MatmulShape& shape, const InstructionSet& isa);

// The outer and column products sum i8 products in f32 within a base tile, which is exact up to
// 128 * 128 * 1024 = 2^24.
constexpr int64_t kMaxIntegerBaseK = 1024;

absl::Status RequireSupported(const v1::Problem& problem);

// Adds the rules that a tiling breaks to `violations`. Returns false if the tiling is too malformed
// to have a layout.
bool CheckRules(const MatmulShape& shape, const v1::Tiling& tiling, const InstructionSet& isa,
                int cores, Violations& violations);
bool CheckRules(const SoftmaxShape& shape, const v1::Tiling& tiling, int cores,
                Violations& violations);

}  // namespace tiletune::cpu
