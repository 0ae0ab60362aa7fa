#pragma once

#include <cstdint>
#include <memory>

#include "ops/reference/test_case.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune::check {

// The leaky ReLU slope that a checked kernel must be given. It is far from both 0 and 1, so that
// neither a plain ReLU nor a missing activation passes.
constexpr float kLeakyReluSlope = 0.25F;

// The places of a matmul's inputs in its test case. Only a W8A8 matmul has the last two.
enum MatmulInput : uint8_t { kInputA, kInputB, kInputBias, kInputChannelScales, kInputTokenScales };

// `largest_a`, if it is not 0, limits the magnitudes in an A of i8.
std::unique_ptr<TestCase> MakeMatmulCase(const v1::Matmul& matmul, uint64_t seed,
                                         int largest_a = 0);

}  // namespace tiletune::check
