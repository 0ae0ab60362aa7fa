// Tunes each problem of a workload with the product's search, and times the winner against the
// default, oneDNN and OpenBLAS.
#include <deque>
#include <iostream>

#include "absl/strings/str_format.h"
#include "base/files.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/workload/workload.h"
#include "kernels/catalog.h"
#include "ops/key.h"
#include "ops/operands.h"
#include "server/measure/statistics.h"
#include "server/tuning/resident_driver.h"
#include "server/worker/worker_device.h"
#include "tests/bench/kernels/peaks.h"
#include "tests/bench/kernels/results.h"
#include "tests/bench/kernels/rivals.h"
#include "tiletune/describe.h"

namespace tiletune::bench {
namespace {

// The number of rounds trades the precision of each ratio against the benchmark's running time.
constexpr int kRounds = 15;

struct Options {
  std::string workload;
  std::string plot;
  bool json = false;
};

class Bench {
 public:
  absl::Status Start(std::ostream& notes) {
    for (const auto load : {LoadOneDnn, LoadOpenBlas}) {
      TT_ASSIGN_OR_RETURN(rivals_.emplace_back(), load(target_.cores));
      notes << rivals_.back()->Version() << '\n';
    }
    const Limits limits = MeasureLimits(pool_);
    notes << absl::StrFormat("%s: FMA peak %.0f GFLOP/s, copy bandwidth %.1f GB/s\n\n",
                             target_.Name(), limits.gflops, limits.copy_gb_per_s);
    return absl::OkStatus();
  }

  absl::StatusOr<Result> Run(v1::Query query) {
    query.set_target("cpu");
    entrants_.clear();
    data_.clear();
    Result result;
    TT_ASSIGN_OR_RETURN(result.tuned, EnterTuned(query));
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space,
                        catalog_.MakeSpace(KeyOf(result.tuned)));
    TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space->Default());
    TT_RETURN_IF_ERROR(Enter(result.tuned.problem(), default_tiling));
    EnterRivals(result.tuned.problem());
    const size_t end_of_rivals = entrants_.size();
    if (ElementBytes(result.tuned.problem().matmul().dtype()) == 2) {
      v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
      matmul.set_dtype(v1::DTYPE_F32);
      matmul.clear_out_dtype();
      matmul.clear_bias_dtype();
      TT_RETURN_IF_ERROR(EnterTuned(query).status());
    }
    TT_RETURN_IF_ERROR(HoldContest(entrants_, kRounds));

    // Every other entrant's time is the tuned kernel's time scaled by the median ratio within a
    // round, because drift cancels in such a ratio.
    result.tuned_us = Median(entrants_[0].samples_us);
    const auto time_of = [&](size_t i) {
      std::vector<double> ratios(kRounds);
      std::ranges::transform(entrants_[i].samples_us, entrants_[0].samples_us, ratios.begin(),
                             std::divides());
      return result.tuned_us * Median(ratios);
    };
    result.default_us = time_of(1);
    for (size_t i = 2; i < end_of_rivals; ++i) {
      if (!result.best_peer.empty() && time_of(i) >= result.best_peer_us) continue;
      result.best_peer = entrants_[i].name;
      result.best_peer_us = time_of(i);
    }
    if (end_of_rivals < entrants_.size()) result.f32_us = time_of(end_of_rivals);
    return result;
  }

 private:
  absl::StatusOr<v1::Answer> EnterTuned(const v1::Query& query) {
    TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
    WorkerDevice device(SiblingProgram("tiletune-worker"), catalog_.devices().back(), {},
                        [] { return false; });
    TT_ASSIGN_OR_RETURN(v1::Answer tuned,
                        RunResident({.key = key, .seed = 1}, *space, device).answer);
    TT_ASSIGN_OR_RETURN(cpu::TrialData data, cpu::TrialData::Create(key, target_, 2));
    data_.push_back(std::move(data));
    TT_RETURN_IF_ERROR(Enter(key.problem(), tuned.tiling()));
    return tuned;
  }

  absl::Status Enter(const v1::Problem& problem, const v1::Tiling& tiling) {
    TT_ASSIGN_OR_RETURN(const std::shared_ptr<cpu::Kernel> kernel,
                        cpu::Kernel::Create(problem, tiling));
    // The workspace is plain heap memory, as a user of the library would provide.
    const auto workspace = std::make_shared<std::vector<std::byte>>(kernel->workspace_bytes());
    const auto launch = [this, kernel, workspace](const cpu::Operands& operands) {
      return kernel->Run(operands, *workspace, pool_);
    };
    entrants_.push_back({.name = Describe(tiling), .launch = launch, .data = &data_.back()});
    return WithContext(entrants_.back().name, Verify(entrants_.back()));
  }

  // A rival that misses tiletune's accuracy tolerance still takes part, with a warning.
  void EnterRivals(const v1::Problem& problem) {
    for (const std::unique_ptr<Rival>& rival : rivals_) {
      for (Entrant& entrant : rival->EntrantsFor(problem)) {
        entrant.data = &data_.back();
        if (const absl::Status status = Verify(entrant); !status.ok()) {
          std::cerr << "warning: " << entrant.name << ": " << status.message() << '\n';
        }
        entrants_.push_back(std::move(entrant));
      }
    }
  }

  Catalog catalog_{BuiltInBackends()};
  cpu::Target target_ = cpu::HostTarget();
  cpu::ThreadPool pool_{target_.cores};
  std::vector<std::unique_ptr<Rival>> rivals_;
  std::deque<cpu::TrialData> data_;
  std::vector<Entrant> entrants_;
};

absl::StatusOr<Options> ParseOptions(std::span<char*> arguments) {
  Options options;
  int files = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string argument = arguments[i];
    if (argument == "--json") {
      options.json = true;
    } else if (argument == "--plot" && i + 1 < arguments.size()) {
      options.plot = arguments[++i];
    } else {
      options.workload = argument;
      files += argument.starts_with("--") ? 2 : 1;
    }
  }
  if (files == 1) return options;
  return absl::InvalidArgumentError("usage: kernel_bench WORKLOAD [--json] [--plot FILE.svg]");
}

absl::Status Run(std::span<char*> arguments) {
  TT_ASSIGN_OR_RETURN(const Options options, ParseOptions(arguments));
  TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkload(options.workload, {}));
  for (const std::string& note : workload.notes) std::cerr << note << '\n';
  std::ostream& notes = options.json ? std::cerr : std::cout;
  Bench bench;
  TT_RETURN_IF_ERROR(bench.Start(notes));
  if (!options.json) std::cout << TableHead() << '\n';
  std::vector<Result> results;
  for (const WorkItem& item : workload.items) {
    TT_ASSIGN_OR_RETURN(results.emplace_back(),
                        WithContext(Describe(item.query), bench.Run(item.query)));
    std::cout << (options.json ? JsonLine(results.back()) : TableRow(results.back())) << '\n'
              << std::flush;
  }
  notes << '\n' << Summary(results) << '\n';
  return options.plot.empty() ? absl::OkStatus() : ReplaceFile(options.plot, Plot(results));
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run(std::span(argv, argc).subspan(1));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
