#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/cpu/matmul/base_tiles.h"
#include "kernels/cpu/matmul/panel_loader.h"
#include "kernels/cpu/matmul/plan.h"

namespace tiletune::cpu {

// One core's loop nest: a block, its base tiles, and their register tiles.
//
// With M first, a panel of B is kept while panels of A go by, and within a base tile a strip of B
// stays in L1 while A streams from L2. With N first, A and B exchange roles.
class BlockProduct {
 public:
  BlockProduct(const MatmulPlan& plan, const Operands& operands, float* scratch);

  // Computes a block that covers all of K, into C.
  void ComputeWhole(const Block& block) { Compute(block, nullptr); }

  // Computes a block's slice of K into `partial`, whose rows are single_core_n floats apart.
  void ComputeSlice(const Block& block, float* partial) { Compute(block, partial); }

 private:
  void Compute(const Block& block, float* partial);
  void PaceLookahead(const Block& tile, TileArgs& args) const;
  void PackEdgeOfB(const BaseTiles& tiles, const Block& tile);
  TileArgs ArgsOf(const Block& tile, const Sums& sums, bool accumulate) const;
  Lookahead* AdvanceLookahead();
  std::pair<int64_t, int64_t> RowsOfPass(const Block& tile, int64_t pass, int64_t passes) const;
  int64_t NextColumns(const Block& tile, int64_t passes, int64_t column_spread) const;
  // Calls `call(pass along M, first strip, strips)` for a base tile's register tiles, in the
  // tiling's order.
  template <typename Call>
  void WalkRegisterTiles(const Block& tile, int64_t column_spread, Call call) const;
  void Multiply(const Block& tile, const Sums& sums, bool accumulate);
  void MultiplyEdge(TileArgs args, int64_t rows, int64_t columns) const;

  const MatmulPlan& plan_;
  const Operands& operands_;
  const bool m_first_, double_buffer_, dot_, pack_a_, pack_b_;
  const int64_t register_m_, register_n_;
  // The columns in one unit of a register tile's width: a vector's lanes, or 1 for a dot product.
  const int64_t columns_per_width_;
  const TileKernels& kernels_;
  PanelLoader a_, b_;
  float* b_edge_;
  float* sums_;
};

}  // namespace tiletune::cpu
