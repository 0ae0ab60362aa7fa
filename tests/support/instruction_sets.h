#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tiletune::test {

// Highway's numbers of the instruction sets that are both compiled and present.
std::vector<int64_t> AvailableInstructionSets();

std::string InstructionSetName(int64_t set);

// Makes one of them the host's; 0 restores the best.
void UseInstructionSet(int64_t set);

}  // namespace tiletune::test
