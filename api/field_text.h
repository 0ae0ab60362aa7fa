// The fields of messages, to and from the text that people type in flags and CSV cells.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace tiletune {

// Sets a field of a problem, a query or constraints. Lists are separated by commas, and a shape
// also by x. A range is "64", "32..128", "32.." or "..128". An int64 field counts bytes, and takes
// a unit.
absl::Status SetFromText(google::protobuf::Message& message,
                         const google::protobuf::FieldDescriptor& field, absl::string_view text);

// Sets the message's field called `name` from text, as SetFromText does.
absl::Status SetNamedField(google::protobuf::Message& message, const std::string& name,
                           absl::string_view text);

// A field's value, in the form that SetFromText reads.
std::string DescribeField(const google::protobuf::Message& message,
                          const google::protobuf::FieldDescriptor& field);

// The texts of fields, by the fields' names.
using FieldTexts = std::map<std::string, std::string>;

// The fields of a message that are set, as cells of a CSV: a switch is 1 or 0. Nested messages
// other than ranges are left out.
FieldTexts DescribeSetFields(const google::protobuf::Message& message);

// Every plain field of a message, set or not, and of the nested messages that are present.
FieldTexts DescribeAllFields(const google::protobuf::Message& message);

}  // namespace tiletune
