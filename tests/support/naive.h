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

  std::vector<std::byte> input, weights, bias, output, channel_scales, token_scales;
  // The weights in the packed format, once PackWeights has made them. The kernel then gets these.
  std::vector<std::byte> packed;
};

// Packs the weights, if the problem says that they are packed.
void PackWeights(const v1::Problem& problem, Buffers& buffers);

// Random inputs, with NaN in the gaps between rows, and a poisoned output.
Buffers RandomBuffers(const v1::Problem& problem, std::mt19937& random);

// Describes the first wrong element of the output, or returns "" if every element is right.
std::string CompareWithNaive(const v1::Problem& problem, const Buffers& buffers);

}  // namespace tiletune::test
