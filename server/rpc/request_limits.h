#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/descriptor.h"

namespace tiletune {

// Refuses a request that is beyond the API's limits, from its bytes. Parsing it first would not do:
// an empty item takes two bytes on the wire, and hundreds once parsed. `most_items` is the limit on
// each of the request's own lists.
absl::Status RequireWithinLimits(absl::string_view bytes, const google::protobuf::Descriptor& type,
                                 int most_items);

}  // namespace tiletune
