// The rules of a problem, and the sizes that follow from one.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/arithmetic.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// Keeps all index arithmetic, even M * N * K, within 64 bits.
constexpr int64_t kMaxOperandBytes = 1024 * kGiB;

// Fills in defaults and removes what has no effect, so that equal problems are equal messages.
// An error names the field. Everything else here takes canonical problems.
absl::StatusOr<v1::Problem> CanonicalProblem(const v1::Problem& problem);

// The same, in place.
absl::Status CanonicaliseProblem(v1::Problem& problem);

int64_t ElementBytes(v1::Dtype dtype);

// How an operand lies in memory: `count` matrices of `rows` stored rows each.
struct OperandLayout {
  v1::Dtype dtype = v1::DTYPE_F32;
  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  // The offset in elements of the matrix that a batch item uses.
  int64_t Offset(int64_t batch_item) const { return count == 1 ? 0 : batch_item * rows * stride; }
  // From the first element to the last; the last row has no padding.
  int64_t Bytes() const {
    return count == 0 ? 0 : ((count * rows - 1) * stride + columns) * ElementBytes(dtype);
  }
};

struct MatmulShape {
  explicit MatmulShape(const v1::Matmul& matmul);

  int64_t batch, m, n, k;
  bool trans_a, trans_b;
  v1::Activation activation;
  OperandLayout a, b, c;
  OperandLayout bias;  // Its count is 0 without a bias.
};

struct SoftmaxShape {
  explicit SoftmaxShape(const v1::Softmax& softmax);

  int64_t elements() const { return a1 * r * a0; }

  int64_t a1, r, a0;
  v1::Dtype dtype, out_dtype;
};

// Inputs and outputs together.
int64_t OperandBytes(const v1::Problem& problem);

}  // namespace tiletune
