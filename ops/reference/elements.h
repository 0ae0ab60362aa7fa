// Scalar access to typed memory. This file shares no code with any kernel, so that a fault in a
// kernel's conversions cannot hide in the reference.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "tiletune/v1/problem.pb.h"

namespace tiletune::check {

// The byte that fills outputs before a launch, and the gaps between the rows of inputs. Repeated,
// the byte is a NaN in every float type.
constexpr std::byte kPoison{0xFF};

template <typename T>
T ReadRaw(const std::byte* data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void WriteRaw(std::byte* data, int64_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

// An f16 has 5 bits of exponent and 10 of fraction. An f32 has 13 more bits of fraction, and an
// exponent bias that is larger by 112.
inline float DecodeF16(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 31;
  const uint32_t fraction = bits & 1023;
  const float magnitude =
      exponent == 0
          ? static_cast<float>(fraction) * 0x1p-24F
          : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | (bits & 0x8000U) << 16);
}

// Converts to f16, rounding towards zero. A magnitude of 65536 or more becomes infinity.
inline uint16_t EncodeF16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  const float magnitude = std::abs(value);
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(magnitude * 0x1p24F);
  if (magnitude < 0x1p16F) return sign | ((std::bit_cast<uint32_t>(magnitude) >> 13) - (112 << 10));
  return sign | (std::isnan(value) ? 0x7E00 : 0x7C00);
}

inline double ReadElement(v1::Dtype dtype, const std::byte* data, int64_t index) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return DecodeF16(ReadRaw<uint16_t>(data, index));
    case v1::DTYPE_BF16:
      return std::bit_cast<float>(uint32_t{ReadRaw<uint16_t>(data, index)} << 16);
    case v1::DTYPE_I8:
      return ReadRaw<int8_t>(data, index);
    case v1::DTYPE_I32:
      return ReadRaw<int32_t>(data, index);
    default:
      return ReadRaw<float>(data, index);
  }
}

// Writes one element, rounding towards zero where its type cannot hold the value.
inline void WriteElement(v1::Dtype dtype, std::byte* data, int64_t index, float value) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return WriteRaw(data, index, EncodeF16(value));
    case v1::DTYPE_BF16:
      return WriteRaw(data, index, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
    case v1::DTYPE_I8:
      return WriteRaw(data, index, static_cast<int8_t>(value));
    case v1::DTYPE_I32:
      return WriteRaw(data, index, static_cast<int32_t>(value));
    default:
      return WriteRaw(data, index, value);
  }
}

// What storing an f32 result as some type may add to its error: one unit in the last place.
struct Rounding {
  explicit Rounding(v1::Dtype dtype) {
    if (dtype == v1::DTYPE_F32) relative = 0x1p-23;
    if (dtype == v1::DTYPE_BF16) relative = 0x1p-7;
    if (dtype == v1::DTYPE_F16) {
      relative = 0x1p-10;
      absolute = 0x1p-24;  // Real results can be as small as f16's subnormals.
    }
  }

  double At(double value) const { return relative * std::abs(value) + absolute; }

  double relative = 0;
  double absolute = 0;
};

}  // namespace tiletune::check
