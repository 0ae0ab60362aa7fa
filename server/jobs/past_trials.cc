#include "server/jobs/past_trials.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "kernels/job_kind.h"
#include "ops/key.h"
#include "ops/operator.h"

namespace tiletune {
namespace {

// These limits keep the cost of starting a job to some tens of milliseconds, whatever is stored.
constexpr int64_t kMostKeysConsidered = 4096;
constexpr size_t kMostKeysRead = 48;
constexpr size_t kMostTrials = 5000;
constexpr size_t kMostKeysKept = 512;

}  // namespace

absl::StatusOr<Experience> PastTrials::For(const v1::Query& key) {
  TT_ASSIGN_OR_RETURN(const std::vector<db::TriedKey> tried,
                      store_.LatestKeysLike(key, kMostKeysConsidered));
  const SearchShape shape = SearchShapeOf(key);
  const std::string identity = IdentityOf(key);
  std::vector<std::pair<double, const db::TriedKey*>> nearest;
  for (const db::TriedKey& other : tried) {
    if (&OperatorOf(other.key.problem()) == &OperatorOf(key.problem()) &&
        IdentityOf(other.key) != identity)
      nearest.emplace_back(shape.DistanceTo(SearchShapeOf(other.key)), &other);
  }
  std::ranges::sort(nearest);
  nearest.resize(std::min(nearest.size(), kMostKeysRead));

  if (known_.size() > kMostKeysKept) known_.clear();
  Experience experience;
  size_t trials = 0;
  for (const auto& [distance, other] : nearest) {
    Known& known = known_[IdentityOf(other->key)];
    if (known.last_run != other->last_run) {
      known = {};
      TT_RETURN_IF_ERROR(Read(other->key, known.experience));
      known.last_run = other->last_run;
    }
    experience.Add(known.experience);
    for (const auto& lesson : known.experience.lessons) trials += lesson->points.size();
    if (trials >= kMostTrials) break;
  }
  return experience;
}

absl::Status PastTrials::Read(const v1::Query& key, Experience& experience) const {
  // A problem that the kernel no longer takes teaches nothing.
  const absl::StatusOr<std::unique_ptr<Space>> space = catalog_.MakeSpace(key);
  if (!space.ok()) return absl::OkStatus();
  const std::optional<v1::Tiling> own_choice = JobKindOf(key)->OwnChoice();
  const std::string no_entry = own_choice ? IdentityOf(*own_choice) : "";
  return store_.ForEachRun(
      key, [&](const v1::Provenance& /*origin*/, std::vector<v1::Trial> trials) {
        // The rules may have become stricter since, and an operator's own choice has no features. A
        // kernel's knobs were legal under this very version.
        std::erase_if(trials, [&](const v1::Trial& trial) {
          return !trial.tiling().has_knobs() &&
                 (IdentityOf(trial.tiling()) == no_entry || !(*space)->IsLegal(trial.tiling()));
        });
        experience.Add(key, **space, trials);
        return absl::OkStatus();
      });
}

}  // namespace tiletune
