#include "server/store/key_order.h"

#include "absl/strings/str_cat.h"

namespace tiletune {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void Append(const Message& message, std::string& text);

// `index` is that of an item of a repeated field, or -1. A key holds fields of only these types.
void AppendValue(const Message& message, const FieldDescriptor* field, int index,
                 std::string& text) {
  const auto& r = *message.GetReflection();
  const bool item = index >= 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrAppend(
          &text, item ? r.GetRepeatedInt32(message, field, index) : r.GetInt32(message, field));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrAppend(&text, r.GetInt64(message, field), "\"");
    case FieldDescriptor::CPPTYPE_BOOL:
      return absl::StrAppend(&text, r.GetBool(message, field) ? "t" : "f");
    case FieldDescriptor::CPPTYPE_ENUM:
      return absl::StrAppend(
          &text, "\"",
          (item ? r.GetRepeatedEnum(message, field, index) : r.GetEnum(message, field))->name(),
          "\"");
    case FieldDescriptor::CPPTYPE_STRING:
      return absl::StrAppend(&text, r.GetString(message, field), "\"");
    default:
      return Append(
          item ? r.GetRepeatedMessage(message, field, index) : r.GetMessage(message, field), text);
  }
}

// Writes as much of the JSON form as can decide an order. That form has the fields that are always
// printed first, and then the optional ones that are present.
void Append(const Message& message, std::string& text) {
  const auto& reflection = *message.GetReflection();
  const size_t start = text.size();
  for (const bool optional : {false, true}) {
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor* field = message.GetDescriptor()->field(i);
      if ((field->containing_oneof() != nullptr) != optional ||
          (field->has_presence() && !reflection.HasField(message, field)))
        continue;
      text += text.size() == start ? '"' : ',';
      // Fields that are always there stand in the same places in every key, and need no names.
      if (field->has_presence()) absl::StrAppend(&text, field->name(), "\"");
      if (!field->is_repeated()) {
        AppendValue(message, field, -1, text);
        continue;
      }
      for (int item = 0; item < reflection.FieldSize(message, field); ++item) {
        if (item > 0) text += ',';
        AppendValue(message, field, item, text);
      }
      text += ']';
    }
  }
  text += '}';
}

}  // namespace

std::string SortTextOf(const v1::Query& key) {
  std::string text;
  Append(key, text);
  return text;
}

}  // namespace tiletune
