#include "kernels/cpu/trial_data.h"

#include <algorithm>
#include <cstring>

#include "base/status_macros.h"
#include "ops/reference/elements.h"
#include "kernels/cpu/layout.h"
#include "ops/matmul/reference.h"
#include "ops/operator.h"
#include "base/arithmetic.h"

namespace tiletune::cpu {
namespace {

// Bounds set-up time on CPUs with very large caches.
constexpr int64_t kMostRotatedBytes = 512 * kMiB;

// Copies are visited this far apart, so that prefetching past the end of one does not warm the
// next. It is prime.
constexpr int64_t kRotationStep = 257;

// A line of poison follows each copy.
int64_t CopyStride(int64_t bytes) { return RoundUp(bytes, kLineBytes) + kLineBytes; }

}  // namespace

absl::StatusOr<TrialData> TrialData::Create(const v1::Query& key, const Target& target,
                                            uint32_t seed) {
  TrialData data;
  data.test_case_ = MakeTestCase(key.problem(), seed);
  TT_ASSIGN_OR_RETURN(data.input_, data.MakeInput(0, 1));
  if (key.problem().has_matmul()) {
    data.weight_stride_ = CopyStride(data.test_case_->InputBytes()[1]);
    if (key.cache_mode() == v1::CACHE_MODE_COLD) {
      const int64_t caches = target.l3_bytes + target.cores * target.l2_bytes;
      data.weight_copies_ = CeilDiv(std::min(3 * caches, kMostRotatedBytes), data.weight_stride_);
      if (data.weight_copies_ % kRotationStep == 0) ++data.weight_copies_;
    }
    TT_ASSIGN_OR_RETURN(data.weights_, data.MakeInput(1, data.weight_copies_));
    TT_ASSIGN_OR_RETURN(data.bias_, data.MakeInput(2, 1));
  }
  TT_ASSIGN_OR_RETURN(data.output_, GuardedBuffer::Allocate(data.test_case_->OutputBytes()));
  data.PoisonOutput();
  return data;
}

absl::StatusOr<GuardedBuffer> TrialData::MakeInput(int input, int64_t copies) const {
  const int64_t bytes = test_case_->InputBytes()[input];
  const int64_t stride = CopyStride(bytes);
  TT_ASSIGN_OR_RETURN(GuardedBuffer buffer, GuardedBuffer::Allocate(copies * stride));
  const std::span<std::byte> first = buffer.data().first(stride);
  test_case_->FillInput(input, first.first(bytes));
  std::ranges::fill(first.subspan(bytes), check::kPoison);
  for (int64_t copy = 1; copy < copies; ++copy) {
    std::memcpy(first.data() + copy * stride, first.data(), stride);
  }
  buffer.MakeReadOnly();
  return buffer;
}

Operands TrialData::NextOperands() {
  next_copy_ = (next_copy_ + kRotationStep) % weight_copies_;
  return {.input = input_.data().data(),
          .weights = weights_.data().data() + next_copy_ * weight_stride_,
          .bias = bias_.data().data(),
          .output = output_.data().data(),
          .leaky_relu_slope = check::kLeakyReluSlope};
}

void TrialData::PoisonOutput() const {
  std::memset(output_.data().data(), static_cast<int>(check::kPoison), output_.data().size());
  output_.ArmGuards(std::ssize(output_.data()));
}

absl::Status TrialData::VerifyOutput() const {
  if (!output_.GuardsIntact(std::ssize(output_.data()))) {
    return absl::DataLossError("memory next to the output was written");
  }
  return test_case_->Verify(output_.data());
}

}  // namespace tiletune::cpu
