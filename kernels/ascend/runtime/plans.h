// What a kernel library is compiled for and launched with. Problems and tilings are legal.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tiletune/ascend_kernel.h"
#include "kernels/ascend/model/matmul_layout.h"
#include "ops/softmax/shape.h"

namespace tiletune::ascend {

// The arguments of MatmulVariant or SoftmaxVariant.
std::string VariantOf(const v1::Problem& problem, const Soc& soc);

TiletuneMatmul PlanOf(const MatmulFacts& facts, const Soc& soc, const v1::MatmulTiling& tiling,
                      float leaky_relu_slope);
TiletuneSoftmax PlanOf(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling);

// Row-major weights as NZ, padded with zeros.
std::vector<std::byte> ToNz(const MatmulFacts& facts, std::span<const std::byte> weights);

}  // namespace tiletune::ascend
