#include "tests/bench/kernels/contest.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "base/clock.h"
#include "base/status_macros.h"
#include "server/measure/statistics.h"

namespace tiletune::bench {
namespace {

// Each turn begins with untimed launches, which wake the entrant's threads and fill the caches.
constexpr double kWarmUpSeconds = 0.005;
// A longer turn gives a steadier median, but lets the host's speed drift more within a round.
constexpr double kTurnSeconds = 0.02;

int RunningThreads() {
  int running = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(thread.path() / "stat"), line);
    running += line.find(") R ") != std::string::npos ? 1 : 0;
  }
  return running;
}

absl::Status AwaitIdle() {
  for (const double end = MonotonicSeconds() + 5; RunningThreads() > 1;) {
    if (MonotonicSeconds() > end) {
      return absl::FailedPreconditionError("a library's threads never sleep; see OMP_WAIT_POLICY");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> MedianLaunch(const Entrant& entrant, double seconds) {
  std::vector<double> times_us;
  for (const double end = MonotonicSeconds() + seconds;
       times_us.empty() || MonotonicSeconds() < end;) {
    const cpu::Operands operands = entrant.data->NextOperands();
    const double start = MonotonicSeconds();
    TT_RETURN_IF_ERROR(entrant.launch(operands));
    times_us.push_back((MonotonicSeconds() - start) * 1e6);
  }
  return Median(times_us);
}

}  // namespace

absl::Status Verify(const Entrant& entrant) {
  entrant.data->PoisonOutput();
  TT_RETURN_IF_ERROR(entrant.launch(entrant.data->NextOperands()));
  return entrant.reads_a_unsigned ? absl::OkStatus() : entrant.data->VerifyOutput();
}

absl::Status HoldContest(std::span<Entrant> entrants, int rounds) {
  // A turn's speed depends on what ran before it, so each round has another order.
  std::vector<size_t> order(entrants.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(1);
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) {
      Entrant& entrant = entrants[i];
      TT_RETURN_IF_ERROR(AwaitIdle());
      TT_RETURN_IF_ERROR(MedianLaunch(entrant, kWarmUpSeconds).status());
      TT_ASSIGN_OR_RETURN(entrant.samples_us.emplace_back(), MedianLaunch(entrant, kTurnSeconds));
    }
  }
  return AwaitIdle();
}

}  // namespace tiletune::bench
