#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"

namespace tiletune::check {

// The relative error allowed to a chain of f32 functions such as exp, a sum and a division, where a
// device states nothing looser. The CPU kernels stay within it.
constexpr double kFunctionError = 1e-5;

// Random inputs for a problem, and a check of every element of its output. A test case works on
// host memory and knows nothing of tilings or devices.
class TestCase {
 public:
  virtual ~TestCase() = default;

  // The size of each input, in the operator's order; 0 for an optional input that is absent.
  virtual std::vector<int64_t> InputBytes() const = 0;
  virtual int64_t OutputBytes() const = 0;

  virtual void FillInput(int input, std::span<std::byte> data) const = 0;

  // The output must have been filled with kPoison before the launch. DATA_LOSS names the first
  // wrong element.
  virtual absl::Status Verify(std::span<const std::byte> output) const = 0;
};

}  // namespace tiletune::check
