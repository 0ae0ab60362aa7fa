#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune::check {

// The slope that a checked kernel must be given. It is far from both 0 and 1, so that neither a
// plain ReLU nor a missing activation passes.
constexpr float kLeakyReluSlope = 0.25F;

// Random inputs for a problem, and a judge of every element of its output. It works on host
// memory and knows nothing of tilings or devices.
class TestCase {
 public:
  virtual ~TestCase() = default;

  // The sizes of A, B and the bias (0 if there is none), or of x.
  virtual std::vector<int64_t> InputBytes() const = 0;
  virtual int64_t OutputBytes() const = 0;

  virtual void FillInput(int input, std::span<std::byte> data) const = 0;

  // The output must have been filled with kPoison before the launch. DATA_LOSS names the first
  // wrong element.
  virtual absl::Status Verify(std::span<const std::byte> output) const = 0;
};

std::unique_ptr<TestCase> MakeMatmulCase(const v1::Matmul& matmul, uint64_t seed);

// `compute_error` is the relative error allowed to exp, the sum and the division in f32.
std::unique_ptr<TestCase> MakeSoftmaxCase(const v1::Softmax& softmax, uint64_t seed,
                                          double compute_error = 1e-5);

inline std::unique_ptr<TestCase> MakeTestCase(const v1::Problem& problem, uint64_t seed) {
  return problem.has_matmul() ? MakeMatmulCase(problem.matmul(), seed)
                              : MakeSoftmaxCase(problem.softmax(), seed);
}

}  // namespace tiletune::check
