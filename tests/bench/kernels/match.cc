#include "tests/bench/kernels/match.h"

#include <algorithm>
#include <iostream>

#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "server/measure/statistics.h"
#include "server/tuning/resident_driver.h"
#include "server/worker/worker_device.h"
#include "tiletune/describe.h"

namespace tiletune::bench {
namespace {

// The number of rounds trades the precision of each ratio against the benchmark's running time.
constexpr int kRounds = 15;
// A peer enters those rounds unless it took this many times the best peer's time in a first one.
constexpr double kHopeless = 1.5;

v1::Problem InF32(v1::Problem problem) {
  OperatorOf(problem).ReplaceType(v1::DTYPE_F32, problem);
  return CanonicalProblem(problem).value_or(problem);
}

bool HasHalfInputs(const v1::Problem& problem) {
  return ElementBytes(problem.matmul().dtype()) == 2;
}

// A peer whose output is wrong still takes part, since its users would get that speed.
void WarnOfWrongOutputs(const std::vector<Entrant>& peers) {
  for (const Entrant& peer : peers) {
    if (const absl::Status status = Verify(peer); !status.ok())
      std::cerr << "warning: " << peer.name << ": " << status.message() << '\n';
  }
}

}  // namespace

absl::Status Matches::Start(std::ostream& notes) {
  for (const auto load : {LoadOneDnn, LoadOpenBlas, LoadMkl}) {
    TT_ASSIGN_OR_RETURN(rivals_.emplace_back(),
                        WithContext("deploy/bench.sh installs the rivals", load(target_.cores)));
    notes << rivals_.back()->Version() << '\n';
  }
  TT_ASSIGN_OR_RETURN(Peaks peaks, Peaks::Create(pool_));
  notes << target_.Name() << ": " << peaks_.emplace(std::move(peaks)).Describe() << "\n\n";
  return absl::OkStatus();
}

absl::StatusOr<v1::Answer> Matches::Tune(const v1::Query& query,
                                         std::optional<double> budget_seconds) {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  WorkerDevice device(SiblingProgram("tiletune-worker"), catalog_.devices().back(), {},
                      [] { return false; });
  return RunResident({.key = key, .budget_seconds = budget_seconds, .seed = 1}, *space, device)
      .answer;
}

absl::Status Matches::GiveData(v1::Query key, Entrant& entrant) const {
  *key.mutable_problem() = entrant.problem;
  TT_ASSIGN_OR_RETURN(cpu::TrialData data,
                      cpu::TrialData::Create(key, target_, 2, entrant.weights));
  entrant.data = std::make_shared<cpu::TrialData>(std::move(data));
  return absl::OkStatus();
}

absl::StatusOr<Entrant> Matches::Ours(const v1::Query& key, const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const std::shared_ptr<cpu::Kernel> kernel,
                      cpu::Kernel::Create(key.problem(), tiling));
  // The workspace is plain heap memory, as a user of the library would provide.
  const auto workspace = std::make_shared<std::vector<std::byte>>(kernel->workspace_bytes());
  const auto launch = [this, kernel, workspace](const cpu::Operands& operands) {
    return kernel->Run(operands, *workspace, pool_);
  };
  Entrant entrant = {.name = Describe(tiling), .launch = launch, .problem = key.problem()};
  TT_RETURN_IF_ERROR(GiveData(key, entrant));
  TT_RETURN_IF_ERROR(WithContext(entrant.name, Verify(entrant)));
  return entrant;
}

// A peer that misses tiletune's accuracy tolerance still takes part, with a warning.
absl::StatusOr<std::vector<Entrant>> Matches::StrongestPeers(const v1::Query& key) const {
  const bool may_pack = key.problem().matmul().b_format() == v1::WEIGHT_FORMAT_PACKED;
  std::vector<v1::Problem> problems = {key.problem()};
  if (may_pack) problems[0].mutable_matmul()->set_b_format(v1::WEIGHT_FORMAT_ND);
  // Whoever may pack 16-bit weights may also widen them, and is not charged for converting A and C.
  if (may_pack && HasHalfInputs(key.problem())) problems.push_back(InF32(problems[0]));
  std::vector<Entrant> peers;
  for (const v1::Problem& problem : problems) {
    for (const std::unique_ptr<Rival>& rival : rivals_) {
      for (Entrant& peer : rival->EntrantsFor(problem, may_pack)) {
        if (&problem != problems.data()) peer.name += " in f32";
        const auto twin = std::ranges::find_if(peers, [&](const Entrant& other) {
          return !peer.weights && !other.weights &&
                 other.problem.SerializeAsString() == peer.problem.SerializeAsString();
        });
        if (twin != peers.end()) peer.data = twin->data;
        if (twin == peers.end()) TT_RETURN_IF_ERROR(GiveData(key, peer));
        peers.push_back(std::move(peer));
      }
    }
  }
  WarnOfWrongOutputs(peers);
  TT_RETURN_IF_ERROR(HoldContest(peers, 1));
  std::ranges::sort(peers, {}, &Entrant::samples_us);
  while (!peers.empty() && peers.back().samples_us[0] > kHopeless * peers[0].samples_us[0])
    peers.pop_back();
  for (Entrant& peer : peers) peer.samples_us.clear();
  return peers;
}

absl::StatusOr<Result> Matches::Run(v1::Query query, std::optional<double> budget_seconds) {
  query.set_target("cpu");
  Result result;
  TT_ASSIGN_OR_RETURN(result.tuned, Tune(query, budget_seconds));
  const v1::Query key = KeyOf(result.tuned);
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space->Default());
  std::vector<Entrant> entrants(2);
  TT_ASSIGN_OR_RETURN(entrants[0], Ours(key, result.tuned.tiling()));
  TT_ASSIGN_OR_RETURN(entrants[1], Ours(key, default_tiling));
  // The peers' threads are set once, so they cannot follow a cap on the cores.
  if (!key.constraints().has_max_cores()) {
    TT_ASSIGN_OR_RETURN(std::vector<Entrant> peers, StrongestPeers(key));
    std::ranges::move(peers, std::back_inserter(entrants));
  }
  const size_t end_of_peers = entrants.size();
  // Where no library has kernels for a 16-bit type, our own f32 shows what that type gains. Our own
  // packed weights show what plain ones cost.
  const bool is_plain =
      key.problem().has_matmul() && key.problem().matmul().b_format() != v1::WEIGHT_FORMAT_PACKED;
  std::vector<std::pair<std::optional<double>*, v1::Problem>> twins;
  if (is_plain && HasHalfInputs(key.problem()))
    twins.emplace_back(&result.f32_us, InF32(key.problem()));
  if (is_plain && key.problem().matmul().batch() == 1)
    twins.emplace_back(&result.packed_us, key.problem())
        .second.mutable_matmul()
        ->set_b_format(v1::WEIGHT_FORMAT_PACKED);
  for (const auto& [time_us, problem] : twins) {
    *query.mutable_problem() = problem;
    TT_ASSIGN_OR_RETURN(const v1::Answer twin, Tune(query, budget_seconds));
    TT_ASSIGN_OR_RETURN(entrants.emplace_back(), Ours(KeyOf(twin), twin.tiling()));
  }
  std::optional<Limit> limit =
      peaks_ && !key.constraints().has_max_cores() ? peaks_->LimitOf(key.problem()) : std::nullopt;
  if (limit) {
    limit->entrant.data = entrants[0].data;
    entrants.push_back(limit->entrant);
  }
  TT_RETURN_IF_ERROR(HoldContest(entrants, kRounds));

  // Every other entrant's time is the tuned kernel's time scaled by the median ratio within a
  // round, because drift cancels in such a ratio.
  result.tuned_us = Median(entrants[0].samples_us);
  const auto time_of = [&](size_t i) {
    std::vector<double> ratios(kRounds);
    std::ranges::transform(entrants[i].samples_us, entrants[0].samples_us, ratios.begin(),
                           std::divides());
    return result.tuned_us * Median(ratios);
  };
  result.default_us = time_of(1);
  for (size_t i = 2; i < end_of_peers; ++i) {
    if (!result.best_peer.empty() && time_of(i) >= result.best_peer_us) continue;
    result.best_peer = entrants[i].name;
    result.best_peer_us = time_of(i);
  }
  for (size_t i = 0; i < twins.size(); ++i) *twins[i].first = time_of(end_of_peers + i);
  if (limit) {
    result.limit = limit->entrant.name;
    result.limit_us = limit->scale * time_of(entrants.size() - 1);
  }
  return result;
}

}  // namespace tiletune::bench
