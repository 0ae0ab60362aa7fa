#include "tests/support/instruction_sets.h"

// clang-format off
#include "kernels/cpu/simd/targets.h"
#include "hwy/targets.h"
// clang-format on

namespace tiletune::test {

std::vector<int64_t> AvailableInstructionSets() { return hwy::SupportedAndGeneratedTargets(); }

std::string InstructionSetName(int64_t set) { return hwy::TargetName(set); }

void UseInstructionSet(int64_t set) { hwy::SetSupportedTargetsForTest(set); }

}  // namespace tiletune::test
