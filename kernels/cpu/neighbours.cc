#include "kernels/cpu/neighbours.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {
namespace {

// PyTorch gives each thread of an elementwise operator at least 32,768 elements.
constexpr int64_t kBytesForACore = 32768 * kFloatBytes;

// Calls visit(first, count) for a core's share of some bytes, if it has one.
void OnShare(int64_t bytes, int core, int cores, absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const int64_t share = std::max(RoundUp(CeilDiv(bytes, cores), kLineBytes), kBytesForACore);
  if (core * share < bytes) visit(core * share, std::min(share, bytes - core * share));
}

}  // namespace

absl::StatusOr<Neighbours> Neighbours::Create(int64_t input_bytes, int64_t output_bytes,
                                              int cores) {
  Neighbours neighbours;
  TT_ASSIGN_OR_RETURN(neighbours.input_, GuardedBuffer::Allocate(input_bytes));
  neighbours.output_bytes_ = output_bytes;
  neighbours.cores_ = static_cast<int>(
      std::min<int64_t>(cores, CeilDiv(std::max(input_bytes, output_bytes), kBytesForACore)));
  return neighbours;
}

Operands Neighbours::Run(Operands operands, ThreadPool& pool) const {
  const std::span<std::byte> copy = input_.data();
  pool.Run(cores_, [&](int core) {
    OnShare(output_bytes_, core, cores_, [&](int64_t first, int64_t count) {
      auto* const output = static_cast<volatile std::byte*>(operands.output);
      for (int64_t i = first; i < first + count; i += kLineBytes) output[i] = output[i];
    });
    OnShare(std::ssize(copy), core, cores_, [&](int64_t first, int64_t count) {
      std::memcpy(copy.data() + first, static_cast<const std::byte*>(operands.input) + first,
                  count);
    });
  });
  operands.input = copy.data();
  return operands;
}

}  // namespace tiletune::cpu
