#include "client/workload/model_config.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ops/features.h"
#include "rapidjson/document.h"
#include "rapidjson/error/en.h"

namespace tiletune::workload {
namespace {

// The JSON parser recurses, so unlimited nesting would overflow the stack.
constexpr int kDeepestNesting = 64;
// Far above any model's sizes, yet small enough that a product of two fits easily in 64 bits.
constexpr double kLargestSize = 1 << 24;

// Follows the nesting, and stops a parse that goes too deep.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches statically.
struct DepthGuard : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, DepthGuard> {
  bool StartObject() { return ++depth <= kDeepestNesting; }
  bool StartArray() { return StartObject(); }
  bool EndObject(rapidjson::SizeType /*members*/) { return --depth >= 0; }
  bool EndArray(rapidjson::SizeType elements) { return EndObject(elements); }

  int depth = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

std::string TextOf(const rapidjson::Value& value) {
  if (value.IsString()) return value.GetString();
  return value.IsNumber() ? absl::StrCat(value.GetDouble()) : "";
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Parse(const std::string& json) {
  // Python writes Infinity and NaN into JSON, and people leave comments and trailing commas.
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseCommentsFlag |
                              rapidjson::kParseTrailingCommasFlag;
  DepthGuard guard;
  rapidjson::StringStream stream(json.c_str());
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, guard);
      !result) {
    const auto line =
        1 + std::ranges::count(absl::string_view(json).substr(0, result.Offset()), '\n');
    return absl::InvalidArgumentError(
        absl::StrCat("line ", line, ": ",
                     guard.depth > kDeepestNesting
                         ? absl::StrCat("it is nested deeper than the limit of ", kDeepestNesting)
                         : absl::StrCat("bad JSON: ", rapidjson::GetParseError_En(result.Code()))));
  }
  rapidjson::Document document;
  if (!document.Parse<kFlags>(json.c_str()).IsObject()) {
    return absl::InvalidArgumentError("a model's configuration must be a JSON object");
  }

  ModelConfig config;
  for (const rapidjson::Value* level = &document; level != nullptr;) {
    std::erase_if(config.values_, [](const Entry& entry) {
      return entry.first != "dtype" && entry.first != "torch_dtype";
    });
    const rapidjson::Value* inner = nullptr;
    for (const auto& member : level->GetObject()) {
      const std::string name = member.name.GetString();
      const rapidjson::Value& value = member.value;
      if (value.IsObject() && (name == "text_config" || name == "llm_config" ||
                               name == "language_config" || name == "thinker_config")) {
        inner = &value;
      } else if (value.IsObject()) {
        config.sections_.push_back(name);
      } else if (value.IsArray()) {
        std::vector<std::string> items(value.Size());
        std::transform(value.Begin(), value.End(), items.begin(), TextOf);
        config.values_[name] = std::move(items);
      } else if (value.IsBool()) {
        config.values_[name] = value.GetBool();
      } else if (!value.IsNull()) {
        config.values_[name] = value.IsNumber() ? Value(value.GetDouble()) : Value(TextOf(value));
      }
    }
    level = inner;
  }
  return config;
}

const ModelConfig::Entry* ModelConfig::Find(Names names) const {
  for (const char* name : names) {
    if (const auto found = values_.find(name); found != values_.end()) return &*found;
  }
  return nullptr;
}

template <typename T>
T ModelConfig::Get(Names names) const {
  const Entry* entry = Find(names);
  if (entry == nullptr) return T();
  if (const T* value = std::get_if<T>(&entry->second)) return *value;
  status_.Update(absl::InvalidArgumentError(entry->first + " has a value of the wrong type"));
  return T();
}

bool ModelConfig::Flag(Names names) const { return Get<bool>(names); }

std::string ModelConfig::Text(Names names) const {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(Get<std::string>(names)));
}

std::vector<std::string> ModelConfig::List(Names names) const {
  return Get<std::vector<std::string>>(names);
}

int64_t ModelConfig::Size(Names names, std::optional<int64_t> fallback) const {
  const Entry* entry = Find(names);
  if (entry == nullptr && fallback) return *fallback;
  const auto value = Get<double>(names);
  const int least = fallback ? 0 : 1;
  if (value >= least && value <= kLargestSize && value == std::floor(value)) {
    return static_cast<int64_t>(value);
  }
  status_.Update(absl::InvalidArgumentError(
      entry == nullptr
          ? absl::StrCat("the configuration has no ", absl::StrJoin(names, " or "))
          : absl::StrCat(entry->first, " must be a whole number from ", least, " to 16777216")));
  return 1;
}

}  // namespace tiletune::workload
