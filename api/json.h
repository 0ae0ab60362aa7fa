#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// One line of protobuf's JSON form, with the proto's field names. False and zero are printed.
std::string ToJson(const google::protobuf::Message& message);

// One line of JSON like ToJson's, without the empty lists and the zeros that were not set.
std::string ToShortJson(const google::protobuf::Message& message);

// ToJson of each record, many times faster than a call for each.
std::vector<std::string> ToJsonLines(const v1::ListRecordsResponse& page);

// Parses JSON into a message. An unknown field is an error, so that a misspelt one is not dropped
// in silence.
absl::Status ParseJson(absl::string_view json, google::protobuf::Message& message);

}  // namespace tiletune
