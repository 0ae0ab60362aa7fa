#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// A problem in a fixed number of words, which hash and compare without allocating. Two spellings of
// one problem are two keys.
struct ProblemKey {
  explicit ProblemKey(const v1::Problem& problem) {
    if (problem.has_matmul()) {
      const v1::Matmul& p = problem.matmul();
      words = {Pair(p.m(), p.n()), Pair(p.k(), p.has_batch() ? p.batch() : 1),
               Pair(p.has_lda() ? p.lda() : -1, p.has_ldb() ? p.ldb() : -1),
               Pair(p.has_ldc() ? p.ldc() : -1, 0),
               Bytes(p.dtype(), p.out_dtype(), p.bias_dtype(), p.activation(), p.b_format(),
                     Flags(p.trans_a(), p.trans_b(), p.bias(), p.shared_b()))};
      return;
    }
    const v1::Softmax& p = problem.softmax();
    for (int i = 0; i < std::min(p.shape_size(), 8); ++i) {
      words[i / 2] |= i % 2 == 0 ? Pair(p.shape(i), 0) : Pair(0, p.shape(i));
    }
    words[4] = Pair(p.has_axis() ? p.axis() : -1, 0) | uint64_t{1} << 63 |
               Bytes(p.dtype(), p.out_dtype(), std::min(p.shape_size(), 9)) << 32;
  }

  friend bool operator==(const ProblemKey& a, const ProblemKey& b) = default;

  template <typename State>
  friend State AbslHashValue(State state, const ProblemKey& key) {
    const auto& w = key.words;
    return State::combine(std::move(state), w[0], w[1], w[2], w[3], w[4]);
  }

  std::array<uint64_t, 5> words{};

 private:
  static uint64_t Pair(int32_t low, int32_t high) {
    return static_cast<uint32_t>(low) | uint64_t{static_cast<uint32_t>(high)} << 32;
  }

  template <typename... Values>
  static uint64_t Bytes(Values... values) {
    uint64_t word = 0;
    ((word = word << 8 | static_cast<uint8_t>(values)), ...);
    return word;
  }

  template <typename... Values>
  static uint8_t Flags(Values... values) {
    uint8_t byte = 0;
    ((byte = 2 * byte + (values ? 1 : 0)), ...);
    return byte;
  }
};

}  // namespace tiletune
