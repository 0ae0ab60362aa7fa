// Packs a problem's fields into words, for Operator::Pack.
#pragma once

#include <cstdint>

#include "tiletune/v1/problem.pb.h"

namespace tiletune {

inline uint64_t PackPair(int32_t low, int32_t high) {
  return static_cast<uint32_t>(low) | uint64_t{static_cast<uint32_t>(high)} << 32;
}

// Packs up to eight small values into a word, one byte each.
template <typename... Values>
uint64_t PackBytes(Values... values) {
  uint64_t word = 0;
  ((word = word << 8 | static_cast<uint8_t>(values)), ...);
  return word;
}

// Packs up to eight switches into a byte, one bit each.
template <typename... Values>
uint8_t PackBits(Values... values) {
  uint8_t byte = 0;
  ((byte = 2 * byte + (values ? 1 : 0)), ...);
  return byte;
}

// Goes into the last word of every packed problem, whose top byte it takes, so that problems of
// different operators never pack alike.
inline uint64_t PackOperator(v1::Problem::OpCase op) { return static_cast<uint64_t>(op) << 56; }

}  // namespace tiletune
