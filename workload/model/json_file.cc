#include "workload/model/json_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "rapidjson/error/en.h"
#include "workload/input_file.h"

namespace tiletune::workload {
namespace {

// A parsed value takes up to 32 bytes, and its text as few as 2. An index of the most tensors that
// a checkpoint may have needs half of these.
constexpr int kMostValues = 4'000'000;

// Stops a parse that goes too deep, or whose document would take too much memory.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches statically.
struct SizeGuard : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, SizeGuard> {
  bool Default() { return ++values <= kMostValues; }
  bool StartObject() { return ++depth <= kDeepestJson && Default(); }
  bool StartArray() { return StartObject(); }
  bool EndObject(rapidjson::SizeType /*members*/) { return --depth >= 0; }
  bool EndArray(rapidjson::SizeType elements) { return EndObject(elements); }

  int depth = 0;
  int values = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

absl::StatusOr<JsonDocument> ParseJsonObject(const std::string& text) {
  // Python writes Infinity and NaN into JSON, and people leave comments and trailing commas.
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseCommentsFlag |
                              rapidjson::kParseTrailingCommasFlag;
  const char* start = text.c_str();
  SizeGuard guard;
  rapidjson::StringStream stream(start);
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, guard);
      !result) {
    if (guard.values > kMostValues) {
      return absl::ResourceExhaustedError(
          absl::StrCat("it has more than the limit of ", kMostValues, " keys and values"));
    }
    const auto line = 1 + std::count(start, start + result.Offset(), '\n');
    return absl::InvalidArgumentError(
        absl::StrCat("line ", line, ": ",
                     guard.depth > kDeepestJson
                         ? absl::StrCat("it is nested deeper than the limit of ", kDeepestJson)
                         : absl::StrCat("bad JSON: ", rapidjson::GetParseError_En(result.Code()))));
  }
  auto document = std::make_unique<rapidjson::Document>();
  if (!document->Parse<kFlags>(start).IsObject()) {
    return absl::InvalidArgumentError("it must hold a JSON object");
  }
  return document;
}

absl::StatusOr<JsonDocument> ReadJsonObject(const std::string& path, size_t most_bytes) {
  TT_ASSIGN_OR_RETURN(const std::string text, InputFile(path).ReadAll(most_bytes));
  return WithContext(path, ParseJsonObject(text));
}

const Json* Member(const Json* object, absl::string_view path) {
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    if (object == nullptr || !object->IsObject()) return nullptr;
    const auto found = object->FindMember(Json(rapidjson::StringRef(name.data(), name.size())));
    object = found == object->MemberEnd() ? nullptr : &found->value;
  }
  return object;
}

absl::string_view TextOf(const Json* value) {
  if (value == nullptr || !value->IsString()) return "";
  return absl::StripAsciiWhitespace({value->GetString(), value->GetStringLength()});
}

}  // namespace tiletune::workload
