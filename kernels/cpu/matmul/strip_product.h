#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/matmul/base_tiles.h"
#include "kernels/cpu/matmul/plan.h"
#include "kernels/cpu/simd/strip_ops.h"

namespace tiletune::cpu {

// One core's loop nest for a strip micro-kernel, with the same methods as BlockProduct.
//
// Within a base tile, a register tile's strips stay in a near cache while all rows of A go by. With
// double buffering, the strips that come next are prefetched meanwhile, evenly over those rows.
class StripProduct {
 public:
  StripProduct(const MatmulPlan& plan, const Operands& operands, float* scratch);

  void ComputeWhole(const Block& block) { Compute(block, nullptr); }
  void ComputeSlice(const Block& block, float* partial) { Compute(block, partial); }

 private:
  void Compute(const Block& block, float* partial);
  void LoadA(const Region& rows);
  void LoadPanels(const BaseTiles& tiles, const Block& tile);
  const std::byte* StripsOf(const Block& tile) const;
  StripArgs ArgsOf(const BaseTiles& tiles, const Block& tile) const;
  const std::byte* LookAhead(const BaseTiles& tiles, const Block& tile, const Block& next,
                             StripArgs& args);
  void FetchPlainWeights(const Region& next, const Block& tile, StripArgs& args);
  void Multiply(const Block& tile, const std::byte* after, StripArgs args);
  void MultiplyRows(StripArgs args, int64_t rows, int64_t columns) const;
  void MultiplyEdge(StripArgs args, int64_t rows, int64_t columns) const;

  const MatmulPlan& plan_;
  const Operands& operands_;
  const Element element_;
  const Arithmetic arithmetic_;
  const bool pack_a_, pack_b_, double_buffer_;
  const int64_t register_m_, register_n_, strip_bytes_;
  // How A's panel is multiplied, which for i8 depends on its values.
  const StripTiles* kernels_;
  int64_t height_;
  float* a_panel_;
  int32_t* row_starts_;
  std::byte* b_panel_;
  float* sums_;
  // The base tile that the panels were last loaded for. The next block may find them ready.
  std::optional<Block> loaded_;
  Lookahead lookahead_;
  std::optional<AmxScope> amx_;  // Only for the AMX micro-kernel.
};

}  // namespace tiletune::cpu
