#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace standin {

// A 16-bit float that rounds to nearest even.
template <int kFractionBits>
class Narrow {
 public:
  Narrow() = default;

  explicit Narrow(float value) {
    const float magnitude = std::abs(value);
    int bits = kInfinity + (std::isnan(value) ? 1 : 0);
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
      const auto steps = std::lrint(std::ldexp(magnitude, kFractionBits - exponent));
      bits = std::min(((exponent + kBias - 1) << kFractionBits) + static_cast<int>(steps), bits);
    }
    bits_ = static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
  }

  explicit operator float() const {
    const int bits = bits_ & 0x7FFF;
    const int exponent = std::max(bits >> kFractionBits, 1);
    float magnitude = bits == kInfinity ? INFINITY : NAN;
    if (bits < kInfinity) {
      magnitude = std::ldexp(static_cast<float>(bits - ((exponent - 1) << kFractionBits)),
                             exponent - kBias - kFractionBits);
    }
    return (bits_ & 0x8000) == 0 ? magnitude : -magnitude;
  }

 private:
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kInfinity = (2 * kBias + 1) << kFractionBits;

  uint16_t bits_;
};

}  // namespace standin
