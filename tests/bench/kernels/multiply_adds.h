#pragma once

#include <cstdint>

namespace tiletune::cpu {

// Runs vector multiply-adds that touch no memory, and returns how many FLOPs they came to.
double RunMultiplyAdds(int64_t steps);

}  // namespace tiletune::cpu
