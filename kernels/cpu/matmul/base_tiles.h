#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cpu/matmul/plan.h"

namespace tiletune::cpu {

// Where a base tile's sums are kept.
struct Sums {
  float* data;
  int64_t stride;
};

// The base tiles of one block: their order, their operands and the place of their sums.
class BaseTiles {
 public:
  // `buffer` is the core's buffer for sums. `partial` is null if the block covers all of K, and
  // otherwise takes its sums, in rows that are single_core_n floats apart.
  BaseTiles(const MatmulPlan& plan, const Operands& operands, const Block& block, float* buffer,
            float* partial);

  Block First() const { return At(block_.m0, block_.n0, block_.k0); }
  std::optional<Block> After(const Block& tile) const;

  Region RegionOfA(const Block& tile) const;
  Region RegionOfB(const Block& tile) const;
  Sums SumsOf(const Block& tile) const;

  // Whether earlier base tiles have begun this one's sums.
  bool Accumulates(const Block& tile) const { return tile.k0 > block_.k0; }
  // Writes a multiplied base tile to C, if its sums are complete.
  void Finish(const Block& tile) const;

 private:
  Block At(int64_t m0, int64_t n0, int64_t k0) const;

  const MatmulPlan& plan_;
  const Operands& operands_;
  const Block block_;
  const bool m_first_;
  float* buffer_;
  float* partial_;
};

}  // namespace tiletune::cpu
