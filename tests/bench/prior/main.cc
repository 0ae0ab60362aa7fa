// Fits the constants of the CPU matmul prior (kernels/cpu/matmul/cost.h) to this machine.
// deploy/fit-prior.sh runs both steps.
//
//   fit_prior measure [--problems N] [--candidates N] [--seed N] > TIMINGS
//   fit_prior fit TIMINGS [FIRST_CONSTANT]
#include <algorithm>
#include <iostream>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "tests/bench/prior/fit.h"
#include "tests/bench/prior/measure.h"
#include "tests/bench/prior/timings.h"

namespace tiletune::bench {
namespace {

// A ranking needs two candidates, and a fit needs one problem to learn from and one to score.
constexpr int kFewestCandidates = 2;
constexpr int kFewestProblems = 2;

absl::Status UsageError() {
  return absl::InvalidArgumentError(
      "usage: fit_prior measure [--problems N] [--candidates N] [--seed N] > TIMINGS\n"
      "       fit_prior fit TIMINGS [FIRST_CONSTANT]");
}

absl::StatusOr<MeasureOptions> ParseOptions(std::span<const std::string> arguments) {
  MeasureOptions options;
  const std::map<std::string, int32_t*> flags = {{"--problems", &options.problems},
                                                 {"--candidates", &options.candidates},
                                                 {"--seed", &options.seed}};
  for (size_t i = 0; i < arguments.size(); i += 2) {
    const auto flag = flags.find(arguments[i]);
    if (flag == flags.end() || i + 1 == arguments.size()) return UsageError();
    TT_ASSIGN_OR_RETURN(*flag->second, WithContext(flag->first, ParseInt32(arguments[i + 1])));
  }
  if (options.problems < kFewestProblems || options.candidates < kFewestCandidates) {
    return absl::InvalidArgumentError(absl::StrCat("--problems must be at least ", kFewestProblems,
                                                   ", and --candidates at least ",
                                                   kFewestCandidates));
  }
  return options;
}

absl::Status Measure(std::span<const std::string> arguments) {
  TT_ASSIGN_OR_RETURN(const MeasureOptions options, ParseOptions(arguments));
  std::cout << kTimingsHeader << '\n';
  int done = 0;
  return MeasureRandomMatmuls(options, [&](const KeyTimings& timed) {
    if (!(std::cout << FormatTimings(timed) << std::flush)) {
      return absl::UnavailableError("cannot write the timings");
    }
    const v1::Matmul& matmul = timed.key.problem().matmul();
    std::cerr << absl::StrFormat("%d of %d: %dx%dx%d%s\n", ++done, options.problems, matmul.m(),
                                 matmul.n(), matmul.k(), timed.busy ? ", on a busy machine" : "");
    return absl::OkStatus();
  });
}

struct Halves {
  std::vector<KeyTimings> fitted;
  std::vector<KeyTimings> held_out;
};

// Deals the problems to the two halves in turn. All keys of one problem, such as those of several
// targets, go to one half, so that the fit never sees a problem that it is scored on.
Halves Split(std::vector<KeyTimings> keys) {
  Halves halves;
  std::map<std::string, bool> is_held_out;
  for (KeyTimings& timed : keys) {
    if (std::ssize(timed.timings) < kFewestCandidates) continue;
    const bool next_is_held_out = is_held_out.size() % 2 == 1;
    const bool held_out =
        is_held_out.emplace(timed.key.problem().SerializeAsString(), next_is_held_out)
            .first->second;
    (held_out ? halves.held_out : halves.fitted).push_back(std::move(timed));
  }
  return halves;
}

void PrintScore(const char* name, const PriorScore& score) {
  std::cout << absl::StrFormat("%-9s %16.3f %17.3f %11.3f %11.3f\n", name, score.rank_correlation,
                               score.first_pick, score.worst_first_pick, score.scale);
}

absl::Status Fit(const std::string& path, const std::string& from) {
  TT_ASSIGN_OR_RETURN(std::vector<KeyTimings> keys, ReadTimings(path));
  if (const auto busy = std::ranges::count_if(keys, &KeyTimings::busy); busy > 0) {
    std::cerr << absl::StrFormat(
        "warning: %d of %d keys were timed on a busy machine; measure again on a quiet one before "
        "shipping these constants\n",
        busy, keys.size());
  }
  const Halves halves = Split(std::move(keys));
  if (halves.held_out.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": a fit needs at least ", kFewestProblems,
                                                   " problems with ", kFewestCandidates,
                                                   " timings each"));
  }
  TT_ASSIGN_OR_RETURN(const cpu::MatmulCostConstants fitted, FitConstants(halves.fitted, from));

  std::cout << absl::StrFormat("Fitted on %d keys, and scored on %d others.\n\n",
                               halves.fitted.size(), halves.held_out.size())
            << "constants rank correlation first pick / best   worst key cost / time\n";
  PrintScore("shipped", ScoreConstants(cpu::kShippedMatmulConstants, halves.held_out));
  PrintScore("fitted", ScoreConstants(fitted, halves.held_out));
  std::cout << "\nTo ship the fitted constants, paste this into kernels/cpu/matmul/cost.h:\n\n"
            << FormatConstants(fitted);
  return absl::OkStatus();
}

absl::Status Run(std::span<const std::string> arguments) {
  if (!arguments.empty() && arguments[0] == "measure") return Measure(arguments.subspan(1));
  if ((arguments.size() == 2 || arguments.size() == 3) && arguments[0] == "fit")
    return Fit(arguments[1], arguments.size() == 3 ? arguments[2] : "");
  return UsageError();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
