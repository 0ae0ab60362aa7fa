#include "workload/model/json_file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "rapidjson/error/en.h"

namespace tiletune::workload {
namespace {

// Follows the nesting, and stops a parse that goes too deep.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches statically.
struct DepthGuard : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, DepthGuard> {
  bool StartObject() { return ++depth <= kDeepestJson; }
  bool StartArray() { return StartObject(); }
  bool EndObject(rapidjson::SizeType /*members*/) { return --depth >= 0; }
  bool EndArray(rapidjson::SizeType elements) { return EndObject(elements); }

  int depth = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

absl::StatusOr<JsonDocument> ParseJsonObject(const std::string& text) {
  // Python writes Infinity and NaN into JSON, and people leave comments and trailing commas.
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseCommentsFlag |
                              rapidjson::kParseTrailingCommasFlag;
  const char* start = text.c_str() + (absl::StartsWith(text, "\xEF\xBB\xBF") ? 3 : 0);
  DepthGuard guard;
  rapidjson::StringStream stream(start);
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, guard);
      !result) {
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
  std::error_code error;
  if (const uintmax_t size = std::filesystem::file_size(path, error); !error && size > most_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat(path, " is larger than the limit of ", most_bytes >> 20, " MiB"));
  }
  if (error) return absl::InvalidArgumentError("cannot read " + path + ": " + error.message());
  const std::ifstream file(path, std::ios::binary);
  if (!file) return ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return WithContext(path, ParseJsonObject(std::move(text).str()));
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
