#include "server/jobs/miss_saver.h"

#include "absl/strings/str_cat.h"
#include "base/pause.h"
#include "server/monitor/log.h"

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
  if (const absl::Status status = records_.SaveMisses(); !status.ok()) {
    LogWarning(absl::StrCat("the miss log was not saved: ", status.message()));
  }
}

}  // namespace tiletune
