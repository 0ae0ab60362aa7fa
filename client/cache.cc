#include "tiletune/cache.h"

#include <bit>
#include <utility>

#include "absl/hash/hash.h"
#include "base/pause.h"
#include "base/status_macros.h"
#include "ops/key.h"

namespace tiletune {
namespace {

constexpr double kBatchTimeoutSeconds = 5;

// Room for each problem to go from default to borrowed to measured, and to be retuned.
constexpr size_t kAnswersPerProblem = 4;

}  // namespace

TilingCache::TilingCache(const std::string& address, CacheOptions options)
    : options_(std::move(options)),
      quick_client_(address, {.timeout_seconds = options_.timeout_seconds,
                              .credentials = options_.credentials}),
      patient_client_(quick_client_.WithOptions({.timeout_seconds = kBatchTimeoutSeconds})),
      slots_(std::bit_ceil(2 * options_.capacity + 1)),
      refresher_([this](const std::stop_token& stop) {
        while (Pause(stop, std::clamp(options_.refresh_seconds, 1e-3, 1e8))) {
          Refresh().IgnoreError();
        }
      }) {}

TilingCache::Place TilingCache::Locate(const ProblemKey& key) const {
  const size_t mask = slots_.size() - 1;
  for (size_t slot = absl::Hash<ProblemKey>()(key) & mask;; slot = (slot + 1) & mask) {
    Entry* entry = slots_[slot].load(std::memory_order_acquire);
    if (entry == nullptr || entry->key == key) return {.slot = slot, .entry = entry};
  }
}

const v1::Answer* TilingCache::Find(const v1::Problem& problem) const {
  const Entry* entry = Locate(ProblemKey(problem)).entry;
  return entry != nullptr ? entry->answer.load(std::memory_order_acquire) : nullptr;
}

absl::StatusOr<TilingCache::Handle> TilingCache::Get(const v1::Problem& problem) {
  // A handle without an owner has no count to update.
  if (const v1::Answer* held = Find(problem)) return Handle(Handle(), held);
  TT_ASSIGN_OR_RETURN(v1::Answer answer, quick_client_.Lookup(QueryFor(problem)));
  Put(problem, answer);
  return std::make_shared<const v1::Answer>(std::move(answer));
}

absl::Status TilingCache::Preload(const std::vector<v1::Problem>& problems) {
  return Fetch(problems, /*counted=*/true);
}

absl::Status TilingCache::Refresh() {
  std::vector<v1::Problem> problems;
  {
    const std::scoped_lock lock(mutex_);
    for (const Entry& entry : entries_) problems.push_back(entry.problem);
  }
  return Fetch(problems, /*counted=*/false);
}

v1::Query TilingCache::QueryFor(const v1::Problem& problem) const {
  v1::Query query = options_.context;
  *query.mutable_problem() = problem;
  return query;
}

absl::Status TilingCache::Fetch(const std::vector<v1::Problem>& problems, bool counted) {
  std::vector<v1::Query> queries;
  queries.reserve(problems.size());
  for (const v1::Problem& problem : problems) queries.push_back(QueryFor(problem));
  TT_ASSIGN_OR_RETURN(const auto answers, patient_client_.BatchLookup(queries, counted));
  absl::Status status;
  for (size_t i = 0; i < std::min(answers.size(), problems.size()); ++i) {
    status.Update(answers[i].status());
    if (answers[i].ok()) Put(problems[i], *answers[i]);
  }
  return status;
}

void TilingCache::Put(const v1::Problem& problem, const v1::Answer& answer) {
  const std::scoped_lock lock(mutex_);
  const auto [slot, entry] = Locate(ProblemKey(problem));
  if (entry == nullptr) {
    if (entries_.size() == options_.capacity) return;
    slots_[slot].store(&entries_.emplace_back(problem, &answers_.emplace_back(answer)));
    return;
  }
  const v1::Answer& held = *entry->answer.load();
  const bool changed =
      held.source() != answer.source() || IdentityOf(held.tiling()) != IdentityOf(answer.tiling());
  if (changed && answers_.size() - entries_.size() < (kAnswersPerProblem - 1) * options_.capacity) {
    entry->answer.store(&answers_.emplace_back(answer));
  }
}

}  // namespace tiletune
