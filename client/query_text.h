// Builds a query from values as people type them.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace tiletune {

// Sets a field of a Query, Matmul, Softmax or Constraints. Lists are separated by commas, and a
// shape also by x. A range is "64", "32..128", "32.." or "..128". An int64 field counts bytes, and
// takes a unit.
absl::Status SetFromText(google::protobuf::Message& message,
                         const google::protobuf::FieldDescriptor& field, absl::string_view text);

}  // namespace tiletune
