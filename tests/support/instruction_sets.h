#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tiletune::test {

// Highway's numbers of the instruction sets that are both compiled and present.
std::vector<int64_t> AvailableInstructionSets();

std::string InstructionSetName(int64_t set);

// Makes the kernels use `set` as the host's instruction set. Passing 0 restores the best available.
void UseInstructionSet(int64_t set);

}  // namespace tiletune::test
