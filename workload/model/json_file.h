// The JSON documents that come with a model, which are small enough to parse whole.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "rapidjson/document.h"

namespace tiletune::workload {

using Json = rapidjson::Value;
// A document is held by pointer, so that pointers into it outlive a move.
using JsonDocument = std::unique_ptr<rapidjson::Document>;

// The deepest nesting of any JSON that is read. The parser recurses, and must not overflow the
// stack.
inline constexpr int kDeepestJson = 64;

// Parses an object. Comments, trailing commas, Infinity and NaN are accepted.
absl::StatusOr<JsonDocument> ParseJsonObject(const std::string& text);
absl::StatusOr<JsonDocument> ReadJsonObject(const std::string& path, size_t most_bytes);

// The member at a path such as "weights.num_bits"; null if there is none, or if `object` is null.
const Json* Member(const Json* object, absl::string_view path);
// A string without the blanks around it; empty for any other value.
absl::string_view TextOf(const Json* value);

}  // namespace tiletune::workload
