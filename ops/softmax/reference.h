#pragma once

#include <cstdint>
#include <memory>

#include "ops/reference/test_case.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune::check {

// The test case's one input is x. `compute_error` is the relative error allowed to exp, the sum and
// the division in f32.
std::unique_ptr<TestCase> MakeSoftmaxCase(const v1::Softmax& softmax, uint64_t seed,
                                          double compute_error = kFunctionError);

}  // namespace tiletune::check
