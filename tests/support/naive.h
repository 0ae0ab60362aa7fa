// The operators as plain loops in double precision, on inputs with no structure at all.
#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "tiletune/cpu_kernel.h"

namespace tiletune::test {

// Each buffer has exactly its size, so that AddressSanitizer sees any access beyond it.
struct Buffers {
  cpu::Operands Operands();

  std::vector<std::byte> input, weights, bias, output;
};

// Random inputs, with NaN in the gaps between rows, and a poisoned output.
Buffers RandomBuffers(const v1::Problem& problem, std::mt19937& random);

// The first element that is wrong, in words; empty if there is none.
std::string CompareWithNaive(const v1::Problem& problem, const Buffers& buffers);

}  // namespace tiletune::test
