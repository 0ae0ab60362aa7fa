#include "kernels/cpu/matmul/row_quantiser.h"

#include <algorithm>
#include <memory>

#include "base/arithmetic.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/simd/quantise_ops.h"

namespace tiletune::cpu {
namespace {

// Rounding this many elements takes about as long as waking another core.
constexpr int64_t kElementsForACore = 8192;

}  // namespace

std::optional<RowQuantiser> RowQuantiser::For(const v1::Problem& problem,
                                              const v1::Tiling& tiling) {
  if (problem.matmul().scales() != v1::SCALES_CHANNEL_TOKEN) return std::nullopt;
  const MatmulShape shape(problem.matmul());
  if (shape.trans_a || shape.a.stride != shape.k) return std::nullopt;
  return RowQuantiser(shape, tiling.matmul().used_cores());
}

RowQuantiser::RowQuantiser(const MatmulShape& shape, int cores)
    : rows_(shape.batch * shape.m),
      columns_(shape.k),
      cores_(static_cast<int>(std::clamp<int64_t>(rows_ * columns_ / kElementsForACore, 1,
                                                  std::min<int64_t>(rows_, cores)))),
      bounds_(ExpectsBoundedRows(shape, HostInstructionSet())) {}

int64_t RowQuantiser::buffer_bytes() const {
  return kLineBytes + RoundUp(rows_ * kFloatBytes, kLineBytes) + rows_ * columns_;
}

Operands RowQuantiser::Run(Operands operands, Element element, bool full_range, std::byte* buffer,
                           ThreadPool& pool) const {
  void* start = buffer;
  size_t room = kLineBytes;
  auto* const scales = static_cast<float*>(std::align(kLineBytes, 0, start, room));
  auto* const values = reinterpret_cast<int8_t*>(scales + RoundUp(rows_, kLineFloats));
  const int64_t row_bytes = columns_ * (element == kF32 ? kFloatBytes : 2);
  pool.Run(cores_, [&](int core) {
    const int64_t first = rows_ * core / cores_;
    QuantiseOpsForHost()[element](
        {.data = static_cast<const std::byte*>(operands.input) + first * row_bytes,
         .stride = columns_,
         .rows = rows_ * (core + 1) / cores_ - first,
         .columns = columns_},
        bounds_ && !full_range, values + first * columns_, scales + first);
  });
  operands.input = values;
  operands.token_scales = scales;
  return operands;
}

}  // namespace tiletune::cpu
