#include "api/json.h"

#include "absl/strings/str_cat.h"
#include "api/stable_bytes.h"
#include "base/printable.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/type_resolver_util.h"
#include "rapidjson/reader.h"

namespace tiletune {

namespace {

std::string Print(const google::protobuf::Message& message, bool every_field) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
#if defined(GOOGLE_PROTOBUF_VERSION) && GOOGLE_PROTOBUF_VERSION < 5026000
  options.always_print_primitive_fields = every_field;
#else
  options.always_print_fields_with_no_presence = every_field;
#endif
  // Printing from a message's stable bytes puts its knobs in one order.
  static constexpr const char* kPrefix = "type.googleapis.com";
  static auto* const resolver = google::protobuf::util::NewTypeResolverForDescriptorPool(
      kPrefix, google::protobuf::DescriptorPool::generated_pool());
  std::string json;
  // Printing fails only for Any fields and times out of range, which our messages never hold.
  const auto status = google::protobuf::util::BinaryToJsonString(
      resolver, absl::StrCat(kPrefix, "/", message.GetTypeName()), StableBytesOf(message), &json,
      options);
  return status.ok() ? json : "{}";
}

}  // namespace

std::string ToJson(const google::protobuf::Message& message) { return Print(message, true); }

std::string ToShortJson(const google::protobuf::Message& message) { return Print(message, false); }

// Protobuf takes far longer to start printing than to print a record, so the records are printed
// together, as the list of one message, and that text is cut at the list's items.
std::vector<std::string> ToJsonLines(const v1::ListRecordsResponse& page) {
  const std::string json = ToJson(page);
  std::vector<std::string> lines;
  rapidjson::BaseReaderHandler<> skip;
  rapidjson::Reader reader;
  for (size_t start = json.find('[') + 1; std::ssize(lines) < page.records_size();) {
    rapidjson::StringStream rest(json.c_str() + start);
    if (!reader.Parse<rapidjson::kParseStopWhenDoneFlag>(rest, skip)) break;
    lines.push_back(json.substr(start, rest.Tell()));
    start += rest.Tell() + 1;
  }
  return lines;
}

absl::Status ParseJson(absl::string_view json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(std::string(json), &message);
  if (status.ok()) return absl::OkStatus();
  // Only the first line of Protobuf's error is kept; the others quote the input, with a mark under
  // the fault.
  const std::string reason(status.message());
  return absl::InvalidArgumentError("bad JSON: " + Excerpt(reason.substr(0, reason.find('\n'))));
}

}  // namespace tiletune
