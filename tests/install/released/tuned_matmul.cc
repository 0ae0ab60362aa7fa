// Looks up the tiling of a linear layer in a running tiletuned, and runs the CPU kernel with it.
//
//   tuned_matmul [ADDRESS]
#include <cstddef>
#include <iostream>
#include <vector>

#include "base/status_macros.h"
#include "client/client.h"
#include "kernels/cpu/kernel.h"
#include "proto/describe.h"
#include "proto/words.h"

namespace {

namespace cpu = tiletune::cpu;
namespace v1 = tiletune::v1;

constexpr size_t kTokens = 16;
constexpr size_t kOutputs = 1024;
constexpr size_t kInputs = 3072;

absl::Status Run(const tiletune::Client& client) {
  v1::Query query;
  query.set_target("cpu");
  v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
  matmul.set_m(kTokens);
  matmul.set_n(kOutputs);
  matmul.set_k(kInputs);
  matmul.set_trans_b(true);

  // Once, when the model is loaded. A problem that was never tuned gets the default tiling.
  TT_ASSIGN_OR_RETURN(const v1::Answer answer, client.Lookup(query));
  TT_ASSIGN_OR_RETURN(const auto kernel, cpu::Kernel::Create(answer.problem(), answer.tiling()));
  cpu::ThreadPool pool(answer.tiling().matmul().used_cores());
  std::vector<std::byte> workspace(kernel->workspace_bytes());

  // Then for each request.
  const std::vector<float> x(kTokens * kInputs, 0.5F);
  const std::vector<float> weights(kOutputs * kInputs, 0.25F);
  std::vector<float> y(kTokens * kOutputs);
  TT_RETURN_IF_ERROR(kernel->Run({.input = x.data(), .weights = weights.data(), .output = y.data()},
                                 workspace, pool));

  std::cout << tiletune::Word(answer.source()) << " tiling: " << tiletune::Describe(answer.tiling())
            << '\n'
            << "y[0][0] = " << y.front() << ", y[15][1023] = " << y.back() << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? tiletune::Client(argv[1]) : tiletune::Client());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
