#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cpu/guarded_buffer.h"
#include "kernels/cpu/target.h"
#include "ops/reference/test_case.h"
#include "tiletune/cpu_kernel.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::cpu {

// A layout of the weights other than the plain one.
struct WeightLayout {
  int64_t bytes = 0;
  std::function<void(const std::byte* plain, std::byte* laid_out)> convert;
  // Whether the layout depends on its own address, so that each copy has to be converted anew.
  bool stays_in_place = false;
};

// The operands that one key's kernels are checked and timed on.
class TrialData {
 public:
  // The weights are laid out as the problem says, unless `weights` gives another layout. With
  // `bounded`, the rows of an i8 matmul are bounded as in simd/strip_ops.h.
  static absl::StatusOr<TrialData> Create(const v1::Query& key, const Target& target, uint32_t seed,
                                          std::optional<WeightLayout> weights = std::nullopt,
                                          bool bounded = false);

  // For a cold key, each call gives a copy of B that has long left the caches.
  Operands NextOperands();

  void PoisonOutput() const;

  // DATA_LOSS if the output is wrong, or memory around it was written.
  absl::Status VerifyOutput() const;

 private:
  // Identical copies of one input, `stride` bytes apart. Only cold weights have more than one.
  struct Input {
    GuardedBuffer buffer;
    int64_t stride = 0;
    int64_t copies = 1;
    int64_t next_copy = 0;
  };

  TrialData() = default;

  absl::StatusOr<GuardedBuffer> MakeInput(int input, int64_t copies,
                                          const WeightLayout* layout) const;

  std::unique_ptr<check::TestCase> test_case_;
  std::vector<Input> inputs_;
  GuardedBuffer output_;
};

}  // namespace tiletune::cpu
