#include "server/jobs/sweep.h"

#include "absl/container/flat_hash_map.h"
#include "api/error.h"
#include "base/clock.h"
#include "google/protobuf/util/time_util.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// A sweep's progress lists only its first failures, so that the message stays small.
constexpr int kFailuresListed = 100;

}  // namespace

Sweep::Sweep(const Catalog& catalog, Records& records, Scheduler& scheduler, db::Sweep sweep)
    : catalog_(catalog),
      records_(records),
      scheduler_(scheduler),
      sweep_(std::move(sweep)),
      started_(MonotonicSeconds()) {}

absl::StatusOr<std::vector<SweepPlan::Task>> Sweep::ReadTasks() {
  std::vector<SweepPlan::Task> tasks;
  absl::flat_hash_map<std::string, size_t> positions;
  for (const v1::SweepItem& item : sweep_.request.items()) {
    const absl::StatusOr<v1::Query> key = catalog_.MakeKey(item.query());
    if (!key.ok()) {
      item.may_skip() ? Skip() : Fail(item.query(), key.status());
      continue;
    }
    const auto [position, is_new] = positions.emplace(IdentityOf(*key), tasks.size());
    if (is_new) tasks.push_back({.key = *key});
    if (!item.may_skip()) required_.insert(position->first);
    tasks[position->second].weight += item.has_weight() ? item.weight() : 1;
  }
  if (tasks.empty() && progress_.failed() > 0) return ToStatus(progress_.failures(0).error());
  return tasks;
}

JobSpec Sweep::SpecFor(const v1::Query& key) const {
  return {.key = key,
          .force = sweep_.request.force(),
          .refine = sweep_.request.refine(),
          .needs_quiet = true};
}

// A provisional record is done too, if this daemon has no way to measure it again.
bool Sweep::IsDone(const v1::Query& key) const {
  const std::optional<v1::Answer> record = records_.index().Find(key);
  if (!record) return false;
  JobSpec spec = SpecFor(key);
  spec.needs_quiet = IsProvisional(*record) && records_.store().RequireWritable().ok() &&
                     scheduler_.RequireDevice(key).ok();
  return Satisfies(*record, spec) || IsOwn(*record);
}

bool Sweep::IsOwn(const v1::Answer& stored) const {
  return sweep_.spent_seconds > 0 && google::protobuf::util::TimeUtil::TimestampToMicroseconds(
                                         stored.provenance().time()) >= sweep_.created_unix_us;
}

double Sweep::Elapsed() const { return MonotonicSeconds() - started_; }

double Sweep::SecondsLeft() const {
  return sweep_.request.total_budget_seconds() - sweep_.spent_seconds - Elapsed();
}

// If the time spent cannot be stored, a resumed sweep merely gets that time again.
void Sweep::SaveTimeSpent() {
  if (sweep_.id != 0)
    records_.store().SetSweepTime(sweep_.id, sweep_.spent_seconds + Elapsed()).IgnoreError();
}

void Sweep::Refuse(const v1::Query& key, const absl::Status& error) {
  const bool may_skip = !required_.contains(IdentityOf(key)) && !absl::IsDeadlineExceeded(error);
  may_skip ? Skip() : Fail(key, error);
}

void Sweep::Fail(const v1::Query& query, const absl::Status& error) {
  progress_.set_failed(progress_.failed() + 1);
  if (progress_.failures_size() == kFailuresListed) return;
  v1::SweepFailure& failure = *progress_.add_failures();
  *failure.mutable_query() = query;
  *failure.mutable_error() = ToError(error);
}

}  // namespace tiletune
