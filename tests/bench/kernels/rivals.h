#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/matmul/shape.h"
#include "tests/bench/kernels/contest.h"

namespace tiletune::bench {

// A library to compare with.
class Rival {
 public:
  virtual ~Rival() = default;

  virtual std::string Version() const = 0;

  // An entrant for each way in which the library computes a canonical problem whose weights are
  // plain. With `may_pack`, also those ways for which it lays the weights out ahead of time.
  virtual std::vector<Entrant> EntrantsFor(const v1::Problem& problem, bool may_pack) const = 0;
};

// Each library reads its settings from the environment when it is loaded or first used. Their
// threads are told to spin for a few milliseconds only, which spans the gap between two launches
// and shortens the wait between turns.
absl::StatusOr<std::unique_ptr<Rival>> LoadOneDnn(int threads);
absl::StatusOr<std::unique_ptr<Rival>> LoadOpenBlas(int threads);
absl::StatusOr<std::unique_ptr<Rival>> LoadMkl(int threads);

// Whether a matmul is a bare product, which is all that a BLAS computes.
inline bool IsBareProduct(const v1::Problem& problem, v1::Dtype dtype) {
  const v1::Matmul& matmul = problem.matmul();
  return matmul.dtype() == dtype && !matmul.bias() && !matmul.has_scales() &&
         matmul.activation() == v1::ACTIVATION_NONE &&
         (dtype != v1::DTYPE_F32 || matmul.out_dtype() == v1::DTYPE_F32);
}

// An entrant that calls multiply(shape, a, b, c) for each item of the batch.
template <typename In, typename Out, typename Multiply>
Entrant ByItem(const char* name, const v1::Problem& problem, Multiply multiply) {
  const auto launch = [s = MatmulShape(problem.matmul()), multiply](const cpu::Operands& in) {
    for (int64_t item = 0; item < s.batch; ++item) {
      multiply(s, static_cast<const In*>(in.input) + s.a.Offset(item),
               static_cast<const In*>(in.weights) + s.b.Offset(item),
               static_cast<Out*>(in.output) + s.c.Offset(item));
    }
    return absl::OkStatus();
  };
  return {.name = name, .launch = launch, .problem = problem};
}

}  // namespace tiletune::bench
