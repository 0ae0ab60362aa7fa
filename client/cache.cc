#include "tiletune/cache.h"

#include <bit>
#include <deque>
#include <utility>

#include "absl/hash/hash.h"
#include "answers/held_tables.h"
#include "base/mutex.h"
#include "base/pause.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/problem_key.h"
#include "ops/provisional.h"

namespace tiletune {
namespace {

// The timeout of Preload and Refresh, which fetch many problems and are not on the hot path.
constexpr double kBatchTimeoutSeconds = 5;

}  // namespace

struct TilingCache::Entry {
  Entry(const v1::Problem& asked, const v1::Answer* first)
      : key(asked), answer(first), problem(asked), known{first} {}

  ProblemKey key;
  std::atomic<const v1::Answer*> answer;
  v1::Problem problem;
  // Every answer that the problem has had. Only the cache's writers use the list.
  std::vector<const v1::Answer*> known;
};

// Owns what the slots point to. Only writers take the mutex: readers go through the slots' atomic
// pointers, and an element of a deque never moves.
struct TilingCache::Storage {
  Mutex mutex;
  std::deque<Entry> entries ABSL_GUARDED_BY(mutex);
  // Holds replaced answers too, since a reader may still be using one.
  std::deque<v1::Answer> answers ABSL_GUARDED_BY(mutex);
  HeldTables tables;
};

TilingCache::TilingCache(const std::string& address, CacheOptions options)
    : options_(std::move(options)),
      quick_client_(address, {.timeout_seconds = options_.timeout_seconds,
                              .credentials = options_.credentials}),
      patient_client_(quick_client_.WithOptions({.timeout_seconds = kBatchTimeoutSeconds})),
      slots_(std::bit_ceil(2 * options_.capacity + 1)),
      storage_(std::make_unique<Storage>()),
      refresher_([this](const std::stop_token& stop) {
        while (Pause(stop, std::clamp(options_.refresh_seconds, 1e-3, 1e8))) {
          Refresh().IgnoreError();
        }
      }) {}

TilingCache::~TilingCache() = default;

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
  // A held answer's handle has no owner, so copying it updates no reference count.
  if (const v1::Answer* held = Find(problem)) return Handle(Handle(), held);
  v1::Answer answer = storage_->tables.AnswerFor(problem).value_or(v1::Answer());
  if (!answer.has_tiling() || answer.has_overridden()) {
    absl::StatusOr<v1::Answer> asked = quick_client_.LookupWithTable(QueryFor(problem));
    if (!asked.ok() && !answer.has_tiling()) return asked.status();
    if (asked.ok()) answer = *std::move(asked);
    storage_->tables.Take(answer);
    answer.clear_overridden();
  }
  Put(problem, answer);
  return std::make_shared<const v1::Answer>(std::move(answer));
}

absl::Status TilingCache::Preload(const std::vector<v1::Problem>& problems) {
  return Fetch(problems, /*counted=*/true);
}

absl::Status TilingCache::Refresh() {
  std::vector<v1::Problem> problems;
  {
    const MutexLock lock(storage_->mutex);
    for (const Entry& entry : storage_->entries) problems.push_back(entry.problem);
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
  TT_ASSIGN_OR_RETURN(auto answers, patient_client_.BatchLookupWithTables(queries, counted));
  absl::Status status;
  for (size_t i = 0; i < std::min(answers.size(), problems.size()); ++i) {
    status.Update(answers[i].status());
    if (!answers[i].ok()) continue;
    storage_->tables.Take(*answers[i]);
    Put(problems[i], *answers[i]);
  }
  return status;
}

void TilingCache::Put(const v1::Problem& problem, const v1::Answer& answer) {
  const MutexLock lock(storage_->mutex);
  const auto [slot, entry] = Locate(ProblemKey(problem));
  if (entry == nullptr) {
    if (storage_->entries.size() == options_.capacity) return;
    slots_[slot].store(
        &storage_->entries.emplace_back(problem, &storage_->answers.emplace_back(answer)));
    return;
  }
  // An answer must outlive the cache's readers, so none is ever freed. One that comes back is used
  // again, so a problem holds no more answers than it has had different tilings.
  auto& known = entry->known;
  auto same = std::ranges::find_if(known, [&](const v1::Answer* other) {
    return other->source() == answer.source() && IsProvisional(*other) == IsProvisional(answer) &&
           IdentityOf(other->tiling()) == IdentityOf(answer.tiling());
  });
  if (same == known.end()) same = known.insert(same, &storage_->answers.emplace_back(answer));
  entry->answer.store(*same);
}

}  // namespace tiletune
