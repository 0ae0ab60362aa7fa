// Looks up the tiling of a linear layer in a running tiletuned, and runs the CPU kernel with it.
//
//   tuned_matmul [ADDRESS]
#include <tiletune/client.h>
#include <tiletune/cpu_kernel.h>
#include <tiletune/describe.h>
#include <tiletune/words.h>

#include <cstddef>
#include <iostream>
#include <vector>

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

  // The lookup and the set-up happen once, when the model is loaded. A problem that was never tuned
  // gets the default tiling.
  const absl::StatusOr<v1::Answer> answer = client.Lookup(query);
  if (!answer.ok()) return answer.status();
  const auto kernel = cpu::Kernel::Create(answer->problem(), answer->tiling());
  if (!kernel.ok()) return kernel.status();
  cpu::ThreadPool pool(answer->tiling().matmul().used_cores());
  std::vector<std::byte> workspace((*kernel)->workspace_bytes());

  // With the kernel set up, serving a request only needs a launch.
  const std::vector<float> x(kTokens * kInputs, 0.5F);
  const std::vector<float> weights(kOutputs * kInputs, 0.25F);
  std::vector<float> y(kTokens * kOutputs);
  absl::Status ran = (*kernel)->Run(
      {.input = x.data(), .weights = weights.data(), .output = y.data()}, workspace, pool);
  if (!ran.ok()) return ran;

  std::cout << tiletune::Word(answer->source())
            << " tiling: " << tiletune::Describe(answer->tiling()) << '\n'
            << "y[0][0] = " << y.front() << ", y[15][1023] = " << y.back() << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? tiletune::Client(argv[1]) : tiletune::Client());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
