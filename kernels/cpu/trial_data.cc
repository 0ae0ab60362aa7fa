#include "kernels/cpu/trial_data.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/cpu/layout.h"
#include "ops/matmul/reference.h"
#include "ops/operator.h"
#include "ops/reference/elements.h"

namespace tiletune::cpu {
namespace {

// The most memory for copies of the weights, which bounds set-up time on CPUs with very large
// caches.
constexpr int64_t kMostRotatedBytes = 512 * kMiB;

// Copies of the weights are visited this far apart, so that prefetching past the end of one does
// not warm the next. The step is prime, so that every copy gets its turn.
constexpr int64_t kRotationStep = 257;

// A cache line of poison follows each copy of an input, so that a read past its end spoils the
// output.
int64_t CopyStride(int64_t bytes) { return RoundUp(bytes, kLineBytes) + kLineBytes; }

// Enough copies of the weights to fill the caches three times, so that none is still cached when
// its turn comes again.
int64_t ColdCopies(const Target& target, int64_t stride) {
  const int64_t caches = target.l3_bytes + target.cores * target.l2_bytes;
  const int64_t copies = CeilDiv(std::min(3 * caches, kMostRotatedBytes), stride);
  return copies % kRotationStep == 0 ? copies + 1 : copies;
}

}  // namespace

absl::StatusOr<TrialData> TrialData::Create(const v1::Query& key, const Target& target,
                                            uint32_t seed, std::optional<WeightLayout> weights,
                                            bool bounded) {
  if (!weights && key.problem().matmul().b_format() == v1::WEIGHT_FORMAT_PACKED) {
    TT_ASSIGN_OR_RETURN(const WeightPacker packer, WeightPacker::Create(key.problem()));
    weights = {
        .bytes = packer.packed_bytes(),
        .convert = [packer](const std::byte* plain, std::byte* to) { packer.Pack(plain, to); }};
  }
  TrialData data;
  data.test_case_ = bounded ? check::MakeMatmulCase(key.problem().matmul(), seed, kBoundOfFour / 4)
                            : MakeTestCase(key.problem(), seed);
  const std::vector<int64_t> sizes = data.test_case_->InputBytes();
  for (int i = 0; i < std::ssize(sizes); ++i) {
    const bool is_weights = i == OperatorOf(key.problem()).facts().weights_input;
    const WeightLayout* layout = is_weights && weights ? &*weights : nullptr;
    Input& input = data.inputs_.emplace_back();
    input.stride = CopyStride(layout != nullptr ? layout->bytes : sizes[i]);
    if (is_weights && key.cache_mode() == v1::CACHE_MODE_COLD)
      input.copies = ColdCopies(target, input.stride);
    TT_ASSIGN_OR_RETURN(input.buffer, data.MakeInput(i, input.copies, layout));
  }
  TT_ASSIGN_OR_RETURN(data.output_, GuardedBuffer::Allocate(data.test_case_->OutputBytes()));
  data.PoisonOutput();
  return data;
}

absl::StatusOr<GuardedBuffer> TrialData::MakeInput(int input, int64_t copies,
                                                   const WeightLayout* layout) const {
  const int64_t plain_bytes = test_case_->InputBytes()[input];
  const int64_t bytes = layout != nullptr ? layout->bytes : plain_bytes;
  const int64_t stride = CopyStride(bytes);
  TT_ASSIGN_OR_RETURN(GuardedBuffer buffer, GuardedBuffer::Allocate(copies * stride));
  GuardedBuffer plain;
  if (layout != nullptr) {
    TT_ASSIGN_OR_RETURN(plain, GuardedBuffer::Allocate(plain_bytes));
  }
  test_case_->FillInput(input, (layout != nullptr ? plain : buffer).data().first(plain_bytes));
  for (int64_t i = 0; i < copies; ++i) {
    const std::span<std::byte> copy = buffer.data().subspan(i * stride, stride);
    if (layout != nullptr && (i == 0 || layout->stays_in_place)) {
      layout->convert(plain.data().data(), copy.data());
    } else if (i > 0) {
      std::memcpy(copy.data(), buffer.data().data(), bytes);
    }
    std::ranges::fill(copy.subspan(bytes), check::kPoison);
  }
  buffer.MakeReadOnly();
  return buffer;
}

Operands TrialData::NextOperands() {
  const auto next = [&](size_t i) -> const void* {
    if (i >= inputs_.size()) return nullptr;
    Input& input = inputs_[i];
    input.next_copy = (input.next_copy + kRotationStep) % input.copies;
    return input.buffer.data().data() + input.next_copy * input.stride;
  };
  return {.input = next(0),
          .weights = next(1),
          .bias = next(2),
          .output = output_.data().data(),
          .leaky_relu_slope = check::kLeakyReluSlope,
          .channel_scales = static_cast<const float*>(next(check::kInputChannelScales)),
          .token_scales = static_cast<const float*>(next(check::kInputTokenScales))};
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
