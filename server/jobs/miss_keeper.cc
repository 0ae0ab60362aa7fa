#include "server/jobs/miss_keeper.h"

#include "absl/strings/str_cat.h"
#include "base/pause.h"
#include "server/log.h"

namespace tiletune {
namespace {

constexpr double kTickSeconds = 0.25;
constexpr int kTicksBetweenSaves = 20;

}  // namespace

MissKeeper::MissKeeper(const Catalog& catalog, Records& records, Scheduler& scheduler, bool tunes)
    : catalog_(catalog),
      store_(records.store()),
      misses_(records.misses()),
      scheduler_(scheduler),
      tunes_(tunes),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void MissKeeper::Run(const std::stop_token& stop) {
  for (int64_t tick = 1; !stop.stop_requested(); ++tick) {
    if (tunes_) TuneNext();
    if (tick % kTicksBetweenSaves == 0) Save();
    Pause(stop, kTickSeconds);
  }
  Save();
}

void MissKeeper::Save() {
  if (!store_.RequireWritable().ok()) return;
  const std::optional<std::vector<v1::Miss>> misses = misses_.TakeChanges();
  if (const absl::Status status = misses ? store_.SaveMisses(*misses) : absl::OkStatus();
      !status.ok()) {
    LogWarning(absl::StrCat("the miss log was not saved: ", status.message()));
  }
}

// A key whose job fails, or that this host cannot tune, stays in the log and is not tried again.
void MissKeeper::TuneNext() {
  if (job_ != nullptr) {
    const Job::Snapshot state = job_->Await(0);
    if (!state.result) return;
    if (state.result->status() == JobQueue::GaveWay()) misses_.GiveBack(missed_);
    job_.reset();
  }
  while (job_ == nullptr && scheduler_.queue().idle()) {
    const std::optional<v1::Query> missed = misses_.TakeForTuning();
    if (!missed) return;
    missed_ = *missed;
    const absl::StatusOr<v1::Query> key = catalog_.MakeKey(missed_);
    if (key.ok()) job_ = scheduler_.Submit({.key = *key, .background = true}).value_or(nullptr);
  }
}

}  // namespace tiletune
