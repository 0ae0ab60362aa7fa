#include "kernels/cpu/matmul/base_tiles.h"

#include <algorithm>

namespace tiletune::cpu {
namespace {

Region StoredRegion(const void* data, const OperandLayout& operand, int64_t batch_item, int64_t row,
                    int64_t column, int64_t rows, int64_t columns) {
  return {
      .data = static_cast<const std::byte*>(data) + ByteOffset(operand, batch_item, row, column),
      .stride = operand.stride,
      .rows = rows,
      .columns = columns};
}

}  // namespace

BaseTiles::BaseTiles(const MatmulPlan& plan, const Operands& operands, const Block& block,
                     float* buffer, float* partial)
    : plan_(plan),
      operands_(operands),
      block_(block),
      m_first_(plan.tiling.traversal() == v1::TRAVERSAL_M_FIRST),
      buffer_(buffer),
      partial_(partial) {}

Block BaseTiles::At(int64_t m0, int64_t n0, int64_t k0) const {
  return {.batch_item = block_.batch_item,
          .m0 = m0,
          .n0 = n0,
          .k0 = k0,
          .m = std::min(plan_.layout.base_m, block_.m0 + block_.m - m0),
          .n = std::min(plan_.layout.base_n, block_.n0 + block_.n - n0),
          .k = std::min(plan_.layout.base_k, block_.k0 + block_.k - k0)};
}

// Base tiles advance fastest along the traversal's first axis, then along K, then along the
// remaining axis.
std::optional<Block> BaseTiles::After(const Block& tile) const {
  const bool more_m = tile.m0 + tile.m < block_.m0 + block_.m;
  const bool more_n = tile.n0 + tile.n < block_.n0 + block_.n;
  if (m_first_ && more_m) return At(tile.m0 + tile.m, tile.n0, tile.k0);
  if (!m_first_ && more_n) return At(tile.m0, tile.n0 + tile.n, tile.k0);
  if (tile.k0 + tile.k < block_.k0 + block_.k) {
    return At(m_first_ ? block_.m0 : tile.m0, m_first_ ? tile.n0 : block_.n0, tile.k0 + tile.k);
  }
  if (more_n) return At(block_.m0, tile.n0 + tile.n, block_.k0);
  if (more_m) return At(tile.m0 + tile.m, block_.n0, block_.k0);
  return std::nullopt;
}

Region BaseTiles::RegionOfA(const Block& tile) const {
  const OperandLayout& a = plan_.shape.a;
  return plan_.shape.trans_a
             ? StoredRegion(operands_.input, a, tile.batch_item, tile.k0, tile.m0, tile.k, tile.m)
             : StoredRegion(operands_.input, a, tile.batch_item, tile.m0, tile.k0, tile.m, tile.k);
}

Region BaseTiles::RegionOfB(const Block& tile) const {
  const OperandLayout& b = plan_.shape.b;
  return plan_.shape.trans_b
             ? StoredRegion(operands_.weights, b, tile.batch_item, tile.n0, tile.k0, tile.n, tile.k)
             : StoredRegion(operands_.weights, b, tile.batch_item, tile.k0, tile.n0, tile.k,
                            tile.n);
}

Sums BaseTiles::SumsOf(const Block& tile) const {
  const int64_t row = tile.m0 - block_.m0;
  const int64_t column = tile.n0 - block_.n0;
  if (partial_ != nullptr) {
    const int64_t stride = plan_.tiling.single_core_n();
    return {.data = partial_ + row * stride + column, .stride = stride};
  }
  if (plan_.layout.sums > 0) {
    const int64_t stride = plan_.layout.sums_stride;
    if (plan_.layout.sums_of_one_tile) return {.data = buffer_, .stride = stride};
    return {.data = buffer_ + (m_first_ ? row * stride : column), .stride = stride};
  }
  return {.data = reinterpret_cast<float*>(OutputAt(plan_.shape, operands_, tile)),
          .stride = plan_.shape.c.stride};
}

void BaseTiles::Finish(const Block& tile) const {
  if (partial_ != nullptr || tile.k0 + tile.k < block_.k) return;
  const Sums sums = SumsOf(tile);
  plan_.WriteOutput(operands_, tile, sums.data, sums.stride, 1);
}

}  // namespace tiletune::cpu
