// Turns the fields of a tiling into the numbers that Space::Features gives the search.
#pragma once

#include <cstdint>

namespace tiletune {

inline double Size(int64_t size) { return static_cast<double>(size); }
inline double Flag(bool value) { return value ? 1 : 0; }

}  // namespace tiletune
