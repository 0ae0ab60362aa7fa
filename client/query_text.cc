#include "client/query_text.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "proto/words.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::StatusOr<int> ParseEnum(const FieldDescriptor& field, absl::string_view text) {
  if (field.enum_type() == v1::Dtype_descriptor()) return ParseWord<v1::Dtype>(text);
  return ParseEnumWord(*field.enum_type(), text);
}

absl::Status SetRange(v1::SizeRange& range, absl::string_view text) {
  const std::vector<absl::string_view> ends = absl::StrSplit(text, absl::MaxSplits("..", 1));
  if (ends.size() == 1 || !ends.front().empty()) {
    TT_ASSIGN_OR_RETURN(const int32_t min, ParseInt32(ends.front()));
    range.set_min(min);
  }
  if (!ends.back().empty()) {
    TT_ASSIGN_OR_RETURN(const int32_t max, ParseInt32(ends.back()));
    range.set_max(max);
  }
  return absl::OkStatus();
}

absl::Status SetList(Message& message, const FieldDescriptor& field, absl::string_view text) {
  const bool sizes = field.cpp_type() == FieldDescriptor::CPPTYPE_INT32;
  for (const absl::string_view item : absl::StrSplit(text, absl::ByAnyChar(sizes ? ",xX" : ","))) {
    TT_ASSIGN_OR_RETURN(const int value, sizes ? ParseInt32(item) : ParseEnum(field, item));
    if (sizes) {
      message.GetReflection()->AddInt32(&message, &field, value);
    } else {
      message.GetReflection()->AddEnumValue(&message, &field, value);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SetFromText(Message& message, const FieldDescriptor& field, absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (field.is_repeated()) return SetList(message, field, text);
  const auto& reflection = *message.GetReflection();
  const auto set = [&](auto setter, const auto& parsed) {
    if (parsed.ok()) (reflection.*setter)(&message, &field, *parsed);
    return parsed.status();
  };
  using google::protobuf::Reflection;
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return set(&Reflection::SetInt32, ParseInt32(text));
    case FieldDescriptor::CPPTYPE_INT64:
      return set(&Reflection::SetInt64, ParseBytes(text));
    case FieldDescriptor::CPPTYPE_BOOL:
      return set(&Reflection::SetBool, ParseSwitch(text));
    case FieldDescriptor::CPPTYPE_ENUM:
      return set(&Reflection::SetEnumValue, ParseEnum(field, text));
    case FieldDescriptor::CPPTYPE_STRING:
      // Protobuf refuses to send a string that is not UTF-8, with no hint of which.
      if (!std::ranges::all_of(text, absl::ascii_isprint)) {
        return absl::InvalidArgumentError("a name must be printable ASCII");
      }
      reflection.SetString(&message, &field, std::string(text));
      return absl::OkStatus();
    default:
      return SetRange(static_cast<v1::SizeRange&>(*reflection.MutableMessage(&message, &field)),
                      text);
  }
}

}  // namespace tiletune
