#pragma once

#include "absl/time/clock.h"
#include "google/protobuf/timestamp.pb.h"
#include "google/protobuf/util/time_util.h"

namespace tiletune {

// The current time, in whole microseconds as the database keeps times.
inline google::protobuf::Timestamp CurrentTimestamp() {
  return google::protobuf::util::TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(absl::Now()));
}

}  // namespace tiletune
