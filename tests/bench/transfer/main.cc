// Judges how well the search learns across shapes. It records tables of 24 shapes from four layers,
// and replays the search on each shape with the trials of the other three layers only.
//
//   transfer_bench                  the built-in CPU kernel
//   transfer_bench PYTHON           the example user's kernel, with a Python that has the wheel
#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/user/library.h"
#include "ops/key.h"
#include "server/tuning/candidates.h"
#include "server/worker/python_device.h"
#include "tests/bench/retime.h"
#include "tests/bench/transfer/tables.h"

namespace tiletune::bench {
namespace {

using Layers = std::array<std::pair<int, int>, 4>;

// N and K. The user's kernel gets smaller ones, since its worst tilings are 30 times slower.
constexpr Layers kLayers = {{{1536, 576}, {768, 768}, {384, 1536}, {2048, 1024}}};
constexpr Layers kUsersLayers = {{{512, 192}, {256, 256}, {128, 512}, {640, 384}}};
constexpr std::array kRows = {1, 5, 16, 40, 96, 200};
constexpr size_t kTilingsInATable = 300;
constexpr size_t kLaunchesOfAnEarlierJob = 100;
constexpr std::array<size_t, 2> kBudgets = {8, 20};
constexpr int kSeeds = 3;

// The first trials of a job on a table. Tilings that the table lacks are passed over.
std::vector<v1::Trial> Replay(const TimedShape& shape, const Experience& experience, uint32_t seed,
                              size_t launches) {
  const JobSettings settings = {
      .key = shape.key, .seed = seed, .experience = experience, .exhaustive = true};
  Candidates candidates(settings, *shape.space, shape.tilings, shape.tilings.front());
  const Contender baseline = {.tiling = shape.tilings.front()};
  std::vector<v1::Trial> trials;
  for (const v1::Tiling* next = nullptr;
       trials.size() < launches && (next = candidates.Next(baseline)) != nullptr;) {
    const auto timed = shape.times_us.find(IdentityOf(*next));
    Contender screened = {.tiling = *next, .disturbed = timed == shape.times_us.end()};
    if (!screened.disturbed) {
      screened.time_us = timed->second;
      v1::Trial& trial = trials.emplace_back();
      *trial.mutable_tiling() = screened.tiling;
      trial.set_stage(v1::STAGE_SEARCH);
      trial.set_outcome(v1::OUTCOME_OK);
      trial.set_time_us(screened.time_us);
    }
    candidates.Report(screened);
  }
  return trials;
}

// The other layers' shapes, nearest first.
std::vector<const TimedShape*> OthersOf(const TimedShape& shape,
                                        const std::vector<TimedShape>& all) {
  std::vector<const TimedShape*> others;
  for (const TimedShape& other : all) {
    if (other.layer != shape.layer) others.push_back(&other);
  }
  std::ranges::sort(others, {}, [&](const TimedShape* other) {
    return SearchShapeOf(shape.key).DistanceTo(SearchShapeOf(other->key));
  });
  return others;
}

void PrintSearch(const char* name, const std::vector<TimedShape>& shapes, bool learns) {
  std::map<const TimedShape*, Experience> jobs;
  for (const TimedShape& shape : shapes) {
    if (learns)
      jobs[&shape].Add(shape.key, *shape.space, Replay(shape, {}, 0, kLaunchesOfAnEarlierJob));
  }
  std::array<double, kBudgets.size()> sums{};
  for (const TimedShape& shape : shapes) {
    Experience experience;
    for (const TimedShape* other : OthersOf(shape, shapes)) experience.Add(jobs[other]);
    // A real job also tries other shapes' winners, which the table may lack.
    experience.leaders.clear();
    for (int seed = 1; seed <= kSeeds; ++seed) {
      const std::vector<v1::Trial> trials = Replay(shape, experience, seed, kBudgets.back());
      for (size_t i = 0; i < kBudgets.size(); ++i) {
        const std::span first(trials.data(), std::min(trials.size(), kBudgets[i]));
        sums[i] += shape.best_us / std::ranges::min(first, {}, &v1::Trial::time_us).time_us();
      }
    }
  }
  const double runs = static_cast<double>(shapes.size()) * kSeeds;
  std::cout << absl::StrFormat("%-28s %.3f of the best in %d launches, %.3f in %d\n", name,
                               sums[0] / runs, kBudgets[0], sums[1] / runs, kBudgets[1]);
}

class Bench {
 public:
  explicit Bench(const BackendOptions& options)
      : catalog_(BuiltInBackends(options)),
        worker_(SiblingProgram("tiletune-worker"), catalog_.devices().back(), {},
                [] { return false; }) {
    if (options.python_kernels) {
      python_ = std::make_unique<PythonDevice>(*options.python_kernels, catalog_.devices().back(),
                                               PythonOptions(), [] { return false; });
    }
  }

  absl::Status Run() {
    for (int layer = 0; layer < std::ssize(kLayers); ++layer) {
      for (const int rows : kRows) TT_RETURN_IF_ERROR(AddShape(layer, rows));
    }
    PrintSearch("with the other layers", shapes_, true);
    PrintSearch("alone", shapes_, false);
    double sum = 0;
    for (const TimedShape& shape : shapes_) {
      TT_ASSIGN_OR_RETURN(const double score, ScoreOfNearest(shape));
      sum += score;
    }
    std::cout << absl::StrFormat("%-28s %.3f\n", "the nearest shape's winner",
                                 sum / static_cast<double>(shapes_.size()));
    return absl::OkStatus();
  }

 private:
  Device& device() { return python_ ? static_cast<Device&>(*python_) : worker_; }

  absl::Status Prepare(const TimedShape& shape) {
    if (python_) {
      python_->Release();
      TT_RETURN_IF_ERROR(python_->Build(shape.key, *shape.space));
    }
    return device().Prepare(shape.key, 1, device().Now() + 60);
  }

  absl::Status AddShape(int layer, int rows) {
    v1::Query query;
    query.set_target("cpu");
    v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
    const auto [n, k] = (python_ ? kUsersLayers : kLayers)[layer];
    matmul.set_m(rows);
    matmul.set_n(n);
    matmul.set_k(k);
    matmul.set_trans_b(!python_);
    if (python_) query.set_kernel("c_matmul");
    TimedShape& shape = shapes_.emplace_back(TimedShape{.layer = layer});
    TT_ASSIGN_OR_RETURN(shape.key, catalog_.MakeKey(query));
    TT_ASSIGN_OR_RETURN(shape.space, catalog_.MakeSpace(shape.key));
    TT_RETURN_IF_ERROR(Prepare(shape));
    return Record(device(), kTilingsInATable, shape);
  }

  // The winner of the nearest shape is timed against the table's best, since the table may lack it.
  absl::StatusOr<double> ScoreOfNearest(const TimedShape& shape) {
    const TimedShape& nearest = *OthersOf(shape, shapes_).front();
    const v1::Tiling borrowed =
        shape.space->Adapt(nearest.key.problem(), nearest.best).value_or(shape.tilings.front());
    TT_RETURN_IF_ERROR(Prepare(shape));
    TT_ASSIGN_OR_RETURN(const Speedup speedup,
                        Retime(device(), shape.best, borrowed, shape.best_us, shape.space.get()));
    return std::min(speedup.ratio, 1.0);
  }

  Catalog catalog_;
  std::vector<TimedShape> shapes_;
  WorkerDevice worker_;
  std::unique_ptr<PythonDevice> python_;
};

absl::Status Run(const char* python) {
  BackendOptions options;
  if (python != nullptr) {
    TT_ASSIGN_OR_RETURN(options.python_kernels,
                        user::Library::Load(python, {"tiletune.examples.c_matmul"}));
  }
  return Bench(options).Run();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  const absl::Status status = tiletune::bench::Run(argc > 1 ? argv[1] : nullptr);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
