#pragma once

#include <cstdint>

namespace tiletune::cpu {

// Runs vector multiply-adds that touch no memory, and returns the number of FLOPs done.
double RunMultiplyAdds(int64_t steps);

}  // namespace tiletune::cpu
