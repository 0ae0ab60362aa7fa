#pragma once

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Whether other work disturbed a record's measurement. SearchSummary.device_busy says what follows.
inline bool IsProvisional(const v1::Answer& record) { return record.search().device_busy(); }

// Whether more searching is unlikely to improve a record. A stored provisional record may say
// that it converged, so that field alone does not tell.
inline bool IsConverged(const v1::Answer& record) {
  return record.search().converged() && !IsProvisional(record);
}

}  // namespace tiletune
