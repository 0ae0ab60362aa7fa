// Large inputs are built from a limited number of random vectors, the patterns, so that an exact
// reference for every output element costs far less than the operator itself.
#pragma once

#include <cstdint>
#include <vector>

namespace tiletune::check {

// A random number that depends only on its arguments, so that patterns need no storage.
inline uint64_t RandomBits(uint64_t seed, uint64_t pattern, uint64_t position) {
  // The random bits come from the SplitMix64 generator.
  uint64_t bits = seed + ((pattern << 32) + position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// Turns random bits into a number that is uniform in (-1, 1), and a multiple of 2^-fraction_bits.
inline float RandomFraction(uint64_t bits, int fraction_bits) {
  const int64_t one = int64_t{1} << fraction_bits;
  const auto steps =
      static_cast<int64_t>(((bits >> 32) * static_cast<uint64_t>(2 * one - 1)) >> 32);
  return static_cast<float>(steps - (one - 1)) / static_cast<float>(one);
}

// Gives each of `count` vectors one of `variants` variants, in random order. With enough variants,
// all vectors differ. With more than two variants, neighbouring vectors always differ.
std::vector<uint16_t> DealVariants(int64_t count, int64_t variants, uint64_t seed);

}  // namespace tiletune::check
