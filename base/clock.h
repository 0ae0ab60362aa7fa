#pragma once

#include <chrono>

namespace tiletune {

// Seconds on a clock that never jumps. Only the difference between two readings has a meaning.
inline double MonotonicSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace tiletune
