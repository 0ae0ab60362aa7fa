#include "server/jobs/miss_saver.h"

#include "absl/strings/str_cat.h"
#include "base/pause.h"
#include "server/log.h"

namespace tiletune {
namespace {

// A daemon that is killed loses this many seconds of misses. Each save rewrites the whole log.
constexpr double kSecondsBetweenSaves = 5;

}  // namespace

MissSaver::MissSaver(Records& records)
    : records_(records), thread_([this](const std::stop_token& stop) {
        while (Pause(stop, kSecondsBetweenSaves)) Save();
        Save();
      }) {}

void MissSaver::Save() {
  if (!records_.store().RequireWritable().ok()) return;
  const std::optional<std::vector<v1::Miss>> misses = records_.misses().TakeChanges();
  if (!misses) return;
  if (const absl::Status status = records_.store().SaveMisses(*misses); !status.ok()) {
    LogWarning(absl::StrCat("the miss log was not saved: ", status.message()));
  }
}

}  // namespace tiletune
