// Seeded random problems and tilings for property tests.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "kernels/cpu/target.h"
#include "ops/features.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::test {

class RandomCases {
 public:
  // With `cpu_options`, matmuls also get packed weights, scales and smooth activations.
  explicit RandomCases(uint32_t seed, bool cpu_options = false)
      : random_(seed), cpu_options_(cpu_options) {}

  int Between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  bool Flip() { return Between(0, 1) == 1; }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, static_cast<int>(choices.size()) - 1)];
  }

  // A random size: 1, a prime, a power of two, one off a power of two, or anything up to `most`.
  int Size(int most);

  // A canonical problem with every option drawn at random.
  v1::Problem Matmul(int most);
  v1::Problem Softmax(int most);

  // Any tiling that the CPU kernels accept, not only those that a space would propose.
  v1::Tiling LegalTiling(const v1::Problem& problem, const cpu::InstructionSet& isa, int cores);

  std::mt19937& engine() { return random_; }

 private:
  void AddCpuOptions(v1::Matmul& matmul);

  v1::Dtype FloatType() { return OneOf({v1::DTYPE_F32, v1::DTYPE_F16, v1::DTYPE_BF16}); }
  v1::Tiling MatmulTiling(const v1::Matmul& matmul, const cpu::InstructionSet& isa, int cores);
  v1::Tiling SoftmaxTiling(const v1::Softmax& softmax, int cores);

  std::mt19937 random_;
  bool cpu_options_;
};

}  // namespace tiletune::test
