// The operators as plain loops in double precision, on inputs with no structure at all.
#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "tiletune/cpu_kernel.h"

namespace tiletune::test {

// Each buffer is exactly as large as its operand, so that ASan sees any overrun.
struct Buffers {
  cpu::Operands Operands();

  std::vector<std::byte> input, weights, bias, output;
};

// Random inputs, with NaN in the gaps between rows, and a poisoned output.
Buffers RandomBuffers(const v1::Problem& problem, std::mt19937& random);

// Describes the first wrong element of the output, or returns "" if every element is right.
std::string CompareWithNaive(const v1::Problem& problem, const Buffers& buffers);

}  // namespace tiletune::test
