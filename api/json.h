#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace tiletune {

// One line of protobuf's JSON form, with the proto's field names. False and zero are printed.
std::string ToJson(const google::protobuf::Message& message);

// One line of JSON like ToJson's, without the empty lists and the zeros that were not set.
std::string ToShortJson(const google::protobuf::Message& message);

// Parses JSON into a message. An unknown field is an error, so that a misspelt one is not dropped
// in silence.
absl::Status ParseJson(absl::string_view json, google::protobuf::Message& message);

}  // namespace tiletune
