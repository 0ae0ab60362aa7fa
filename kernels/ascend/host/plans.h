// What a kernel library is compiled for and launched with. Every problem and tiling given to the
// functions of this header must be legal.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/softmax/shape.h"
#include "tiletune/ascend_kernel.h"

namespace tiletune::ascend {

// The value of TILETUNE_VARIANT for a problem: the template arguments of MatmulVariant or
// SoftmaxVariant, separated by commas.
std::string VariantOf(const v1::Problem& problem, const Soc& soc);

TiletuneMatmul PlanOf(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                      float leaky_relu_slope);
TiletuneSoftmax PlanOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

// Converts row-major weights to the NZ format, padded with zeros to whole fractals.
std::vector<std::byte> ToNz(const MatmulFacts& facts, std::span<const std::byte> weights);

}  // namespace tiletune::ascend
