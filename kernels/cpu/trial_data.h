#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "ops/reference/test_case.h"
#include "kernels/cpu/guarded_buffer.h"
#include "tiletune/cpu_kernel.h"
#include "kernels/cpu/target.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::cpu {

// The operands that one key's kernels are checked and timed on.
class TrialData {
 public:
  static absl::StatusOr<TrialData> Create(const v1::Query& key, const Target& target,
                                          uint32_t seed);

  // For a cold key, each call gives a copy of B that has long left the caches.
  Operands NextOperands();

  void PoisonOutput() const;

  // DATA_LOSS if the output is wrong, or memory around it was written.
  absl::Status VerifyOutput() const;

 private:
  TrialData() = default;

  absl::StatusOr<GuardedBuffer> MakeInput(int input, int64_t copies) const;

  std::unique_ptr<check::TestCase> test_case_;
  GuardedBuffer input_, weights_, bias_, output_;
  int64_t weight_copies_ = 1;
  int64_t weight_stride_ = 0;
  int64_t next_copy_ = 0;
};

}  // namespace tiletune::cpu
