#include "tests/bench/prior/measure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/cpu/backend.h"
#include "ops/problem.h"

namespace tiletune::bench {
namespace {

// The sizes span one token of a small layer to a long prompt through a large one.
constexpr double kLargestM = 2048;
constexpr double kSmallestWeightSide = 32;
constexpr double kLargestWeightSide = 8192;
// Larger products would take most of the run's time, and add few timings.
constexpr double kMostMultiplyAdds = 1 << 30;

// The median of this many rounds is not moved by two interrupted ones.
constexpr int kRounds = 5;
// Short launches are timed in batches this long, so that reading the clock does not count.
constexpr double kBatchMicroseconds = 500;

bool Chance(double probability, std::mt19937& random) {
  return std::bernoulli_distribution(probability)(random);
}

// Every doubling between `least` and `most` is equally likely.
double LogUniform(double least, double most, std::mt19937& random) {
  return std::exp(std::uniform_real_distribution(std::log(least), std::log(most))(random));
}

// Most of a model's sizes are round, but the costs of ragged edges need timings too.
int32_t WeightSide(std::mt19937& random) {
  const auto side =
      static_cast<int64_t>(LogUniform(kSmallestWeightSide, kLargestWeightSide, random));
  return static_cast<int32_t>(Chance(0.75, random) ? RoundUp(side, 32) : side);
}

// The chances favour what inference runs, and leave every term of the prior some problems.
v1::Query RandomQuery(std::mt19937& random) {
  constexpr std::array kDtypes = {v1::DTYPE_F32, v1::DTYPE_F32,  v1::DTYPE_F32,  v1::DTYPE_F32,
                                  v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_BF16, v1::DTYPE_I8};
  v1::Query query;
  v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
  do {
    matmul.set_m(static_cast<int32_t>(LogUniform(1, kLargestM, random)));
    matmul.set_n(WeightSide(random));
    matmul.set_k(WeightSide(random));
  } while (1.0 * matmul.m() * matmul.n() * matmul.k() > kMostMultiplyAdds);
  matmul.set_dtype(kDtypes[random() % kDtypes.size()]);
  matmul.set_trans_a(Chance(0.15, random));
  matmul.set_trans_b(Chance(0.5, random));
  if (Chance(0.25, random)) matmul.set_b_format(v1::WEIGHT_FORMAT_PACKED);
  query.set_cache_mode(Chance(0.7, random) ? v1::CACHE_MODE_COLD : v1::CACHE_MODE_WARM);
  return query;
}

// Chooses positions in a ranked list of candidates, always with the default at position 0. Each
// draw takes any one algorithm and favours its front, where the order decides what is served and
// tried first. So the fit also sees an algorithm that the prior wrongly ranks low.
std::set<size_t> SampleRanks(const Space& space, const std::vector<v1::Tiling>& candidates,
                             size_t wanted, std::mt19937& random) {
  std::map<int, std::vector<size_t>> by_algorithm;
  for (size_t rank = 0; rank < candidates.size(); ++rank)
    by_algorithm[space.AlgorithmOf(candidates[rank])].push_back(rank);
  std::set<size_t> ranks = {0};
  while (ranks.size() < std::min(wanted, candidates.size())) {
    const std::vector<size_t>& own =
        std::next(by_algorithm.begin(),
                  std::uniform_int_distribution<int64_t>(0, std::ssize(by_algorithm) - 1)(random))
            ->second;
    const auto place =
        static_cast<size_t>(LogUniform(1, static_cast<double>(own.size() + 1), random));
    ranks.insert(own[std::min(place, own.size()) - 1]);
  }
  return ranks;
}

// Fills in the times. Every round visits the tilings in a new order, so that a drift in the
// machine's speed does not favour any tiling.
absl::Status TimeInRounds(Runner& runner, std::vector<Timing>& timings, std::mt19937& random) {
  std::vector<int> launches;
  for (const Timing& timing : timings) {
    TT_RETURN_IF_ERROR(runner.Check(timing.tiling).status());
    TT_ASSIGN_OR_RETURN(const double time_us, runner.Time(timing.tiling, 1));
    launches.push_back(static_cast<int>(std::ceil(kBatchMicroseconds / std::max(time_us, 1.0))));
  }
  std::vector<size_t> order(timings.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::array<double, kRounds>> samples(timings.size());
  for (int round = 0; round < kRounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) {
      TT_ASSIGN_OR_RETURN(samples[i][round], runner.Time(timings[i].tiling, launches[i]));
    }
  }
  for (size_t i = 0; i < timings.size(); ++i) {
    std::ranges::sort(samples[i]);
    timings[i].time_us = samples[i][kRounds / 2];
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MeasureRandomMatmuls(const MeasureOptions& options,
                                  absl::FunctionRef<absl::Status(const KeyTimings&)> report) {
  const std::unique_ptr<Backend> backend = cpu::MakeBackend();
  const v1::Device device = backend->Devices().front();
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Runner> runner, backend->OpenRunner(device));
  for (int32_t problem = 0; problem < options.problems; ++problem) {
    // Each problem has its own generator, so that a seed gives the same problems on any target.
    std::seed_seq seeds = {options.seed, problem};
    std::mt19937 random(seeds);
    KeyTimings timed = {.key = RandomQuery(random), .target = cpu::HostTarget()};
    timed.key.set_target(device.target());
    TT_ASSIGN_OR_RETURN(*timed.key.mutable_problem(), CanonicalProblem(timed.key.problem()));
    TT_RETURN_IF_ERROR(backend->Canonicalise(timed.key));

    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, backend->MakeSpace(timed.key));
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Tiling> candidates, space->Candidates());
    for (const size_t rank : SampleRanks(*space, candidates, options.candidates, random)) {
      timed.timings.push_back({.tiling = candidates[rank]});
    }

    TT_RETURN_IF_ERROR(runner->Prepare(timed.key, random()));
    TT_RETURN_IF_ERROR(TimeInRounds(*runner, timed.timings, random));
    timed.busy = runner->WasBusy();
    TT_RETURN_IF_ERROR(report(timed));
  }
  return absl::OkStatus();
}

}  // namespace tiletune::bench
