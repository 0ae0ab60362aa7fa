#include "server/jobs/miss_tuner.h"

#include "base/pause.h"

namespace tiletune {
namespace {

// How often to look for an idle device: often enough that little time is lost between jobs of 2 s.
constexpr double kPollSeconds = 0.25;

}  // namespace

MissTuner::MissTuner(const Catalog& catalog, MissLog& misses, Scheduler& scheduler)
    : catalog_(catalog),
      misses_(misses),
      scheduler_(scheduler),
      thread_([this](const std::stop_token& stop) {
        while (Pause(stop, kPollSeconds)) TuneNext();
      }) {}

// A miss whose job fails, or that this host cannot tune, stays in the log and is not tried again.
void MissTuner::TuneNext() {
  if (job_ != nullptr) {
    const Job::Snapshot state = job_->Await(0);
    if (!state.result) return;
    if (JobQueue::IsGaveWay(state.result->status())) misses_.GiveBack(missed_);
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
