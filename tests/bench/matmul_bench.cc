// Tunes an f32 matmul with the product's search, and times the result against the default and
// against OpenBLAS, in interleaved rounds on the same threads and operands.
//
//   matmul_bench LIBOPENBLAS.so [M N K]
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/catalog.h"
#include "kernels/cpu/trial_data.h"
#include "proto/describe.h"
#include "server/measure/statistics.h"
#include "server/tuning/tuner.h"
#include "server/worker/worker_device.h"

namespace tiletune::bench {
namespace {

constexpr int kRounds = 30;
constexpr double kTurnSeconds = 0.05;

using Launch = std::function<absl::Status(const cpu::Operands&)>;

struct Entrant {
  std::string name;
  Launch launch;
  std::vector<double> samples_us;
};

// Loaded at run time, so that the project builds without it.
absl::StatusOr<Entrant> OpenBlas(const char* path, const v1::Matmul& matmul, int threads) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == nullptr) return absl::NotFoundError(dlerror());
  using Sgemm = void(int, int, int, int, int, int, float, const void*, int, const void*, int, float,
                     void*, int);
  auto* sgemm = reinterpret_cast<Sgemm*>(dlsym(library, "cblas_sgemm"));
  auto* set_threads = reinterpret_cast<void (*)(int)>(dlsym(library, "openblas_set_num_threads"));
  auto* config = reinterpret_cast<const char* (*)()>(dlsym(library, "openblas_get_config"));
  if (sgemm == nullptr || set_threads == nullptr || config == nullptr)
    return absl::NotFoundError(dlerror());
  set_threads(threads);
  std::cout << "rival    " << config() << '\n';
  return Entrant{.name = "OpenBLAS", .launch = [sgemm, matmul](const cpu::Operands& operands) {
                   constexpr int kRowMajor = 101;
                   constexpr int kNoTranspose = 111;
                   sgemm(kRowMajor, kNoTranspose, kNoTranspose, matmul.m(), matmul.n(), matmul.k(),
                         1, operands.input, matmul.k(), operands.weights, matmul.n(), 0,
                         operands.output, matmul.n());
                   return absl::OkStatus();
                 }};
}

absl::StatusOr<Entrant> Ours(std::string name, const v1::Problem& problem, const v1::Tiling& tiling,
                             cpu::ThreadPool& pool) {
  std::cout << absl::StrFormat("%-8s %s\n", name, Describe(tiling));
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<cpu::Kernel> kernel,
                      cpu::Kernel::Create(problem, tiling));
  // Plain memory, as a user of the library would give it.
  const auto workspace = std::make_shared<std::vector<std::byte>>(kernel->workspace_bytes());
  return Entrant{.name = std::move(name),
                 .launch = [kernel, workspace, &pool](const cpu::Operands& operands) {
                   return kernel->Run(operands, *workspace, pool);
                 }};
}

// Until the threads of whoever ran last have stopped spinning.
void AwaitIdle() {
  for (int attempt = 0; attempt < 200; ++attempt) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (std::clock() - before < CLOCKS_PER_SEC / 2000) return;
  }
}

absl::Status TakeTurn(Entrant& entrant, cpu::TrialData& data) {
  AwaitIdle();
  TT_RETURN_IF_ERROR(entrant.launch(data.NextOperands()));
  std::vector<double> times_us;
  for (const double end = MonotonicSeconds() + kTurnSeconds;
       times_us.empty() || MonotonicSeconds() < end;) {
    const double start = MonotonicSeconds();
    TT_RETURN_IF_ERROR(entrant.launch(data.NextOperands()));
    times_us.push_back((MonotonicSeconds() - start) * 1e6);
  }
  entrant.samples_us.push_back(Median(times_us));
  return absl::OkStatus();
}

absl::StatusOr<v1::Query> QueryOf(std::span<char*> sizes) {
  std::array<int32_t, 3> mnk = {1024, 1024, 1024};
  for (size_t i = 0; i < sizes.size(); ++i) {
    TT_ASSIGN_OR_RETURN(mnk[i], ParseInt32(sizes[i]));
  }
  v1::Query query;
  query.set_target("cpu");
  v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
  matmul.set_m(mnk[0]);
  matmul.set_n(mnk[1]);
  matmul.set_k(mnk[2]);
  return query;
}

absl::StatusOr<v1::Answer> TuneInWorker(const v1::Device& cpu, const v1::Query& key,
                                        const Space& space) {
  WorkerDevice device(SiblingProgram("tiletune-worker"), cpu, {}, [] { return false; });
  return Tune({.key = key, .seed = 1}, {}, space, device).answer;
}

absl::Status Run(std::span<char*> arguments) {
  if (arguments.size() != 1 && arguments.size() != 4) {
    return absl::InvalidArgumentError("usage: matmul_bench LIBOPENBLAS.so [M N K]");
  }
  const Catalog catalog(BuiltInBackends());
  TT_ASSIGN_OR_RETURN(const v1::Query query, QueryOf(arguments.subspan(1)));
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(query));
  std::cout << "problem  " << Describe(key) << ", cold weights, on " << key.target() << '\n';
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling heuristic, space->Default());
  TT_ASSIGN_OR_RETURN(const v1::Answer tuned, TuneInWorker(catalog.devices().back(), key, *space));

  const cpu::Target target = cpu::HostTarget();
  const v1::Matmul& matmul = key.problem().matmul();
  cpu::ThreadPool pool(target.cores);
  std::array<Entrant, 3> entrants;
  TT_ASSIGN_OR_RETURN(entrants[0], Ours("tuned", key.problem(), tuned.tiling(), pool));
  TT_ASSIGN_OR_RETURN(entrants[1], Ours("default", key.problem(), heuristic, pool));
  TT_ASSIGN_OR_RETURN(entrants[2], OpenBlas(arguments[0], matmul, target.cores));
  TT_ASSIGN_OR_RETURN(cpu::TrialData data, cpu::TrialData::Create(key, target, 2));
  for (const Entrant& entrant : entrants) {
    data.PoisonOutput();
    TT_RETURN_IF_ERROR(entrant.launch(data.NextOperands()));
    TT_RETURN_IF_ERROR(WithContext(entrant.name, data.VerifyOutput()));
  }
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < entrants.size(); ++i)
      TT_RETURN_IF_ERROR(TakeTurn(entrants[(round + i) % entrants.size()], data));
  }

  std::cout << absl::StrFormat(
      "\n%-8s %10s %8s  speed against OpenBLAS (95%% interval, %d rounds)\n", "", "median",
      "GFLOP/s", kRounds);
  for (const Entrant& entrant : entrants) {
    const double time_us = Median(entrant.samples_us);
    const Speedup speedup =
        EstimateSpeedup(entrants.back().samples_us, entrant.samples_us).value_or(Speedup());
    std::cout << absl::StrFormat("%-8s %10s %8.1f  %.2fx (%.2f to %.2f)\n", entrant.name,
                                 DescribeMicroseconds(time_us),
                                 2e-3 * matmul.m() * matmul.n() * matmul.k() / time_us,
                                 speedup.ratio, speedup.low, speedup.high);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run(std::span(argv, argc).subspan(1));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
