#include "api/field_text.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "tiletune/v1/tiling.pb.h"
#include "tiletune/words.h"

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

std::string DescribeRange(const v1::SizeRange& range) {
  const std::string low = range.has_min() ? absl::StrCat(range.min()) : "";
  const std::string high = range.has_max() ? absl::StrCat(range.max()) : "";
  return low == high ? low : absl::StrCat(low, "..", high);
}

}  // namespace

std::string DescribeField(const google::protobuf::Message& message, const FieldDescriptor& field) {
  const auto& reflection = *message.GetReflection();
  if (field.is_repeated()) {
    const bool sizes = field.cpp_type() == FieldDescriptor::CPPTYPE_INT32;
    std::vector<std::string> items(reflection.FieldSize(message, &field));
    for (int i = 0; i < std::ssize(items); ++i) {
      items[i] =
          sizes ? absl::StrCat(reflection.GetRepeatedInt32(message, &field, i))
                : EnumWord(*field.enum_type(), reflection.GetRepeatedEnumValue(message, &field, i));
    }
    return absl::StrJoin(items, sizes ? "x" : ",");
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrCat(reflection.GetInt32(message, &field));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(reflection.GetInt64(message, &field));
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.GetBool(message, &field) ? "on" : "off";
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumWord(*field.enum_type(), reflection.GetEnumValue(message, &field));
    case FieldDescriptor::CPPTYPE_STRING:
      return reflection.GetString(message, &field);
    default:
      return DescribeRange(
          static_cast<const v1::SizeRange&>(reflection.GetMessage(message, &field)));
  }
}

FieldTexts DescribeSetFields(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  FieldTexts texts;
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr && field->message_type() != v1::SizeRange::descriptor()) {
      continue;
    }
    std::string& text = texts[std::string(field->name())] = DescribeField(message, *field);
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL)
      text.assign(1, text == "on" ? '1' : '0');
  }
  return texts;
}

FieldTexts DescribeAllFields(const Message& message) {
  FieldTexts texts;
  std::vector<const Message*> parts = {&message};
  while (!parts.empty()) {
    const Message& part = *parts.back();
    parts.pop_back();
    for (int i = 0; i < part.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = part.GetDescriptor()->field(i);
      if (field->message_type() == nullptr) {
        texts[std::string(field->name())] = DescribeField(part, *field);
      } else if (!field->is_repeated() && part.GetReflection()->HasField(part, field)) {
        parts.push_back(&part.GetReflection()->GetMessage(part, field));
      }
    }
  }
  return texts;
}

absl::Status SetNamedField(Message& message, const std::string& name, absl::string_view text) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) return absl::InvalidArgumentError("there is no field " + name);
  return SetFromText(message, *field, text);
}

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
