#include "workload/knobs_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/toml.h"
#include "ops/custom/knobs.h"
#include "workload/input_file.h"

namespace tiletune {
namespace {

constexpr size_t kMostBytes = size_t{1} << 20;

absl::Status AddValue(const toml::node& node, google::protobuf::ListValue& values) {
  constexpr int64_t kLargest = int64_t{1} << 53;
  google::protobuf::Value& value = *values.add_values();
  if (const auto* integer = node.as_integer();
      integer != nullptr && integer->get() <= kLargest && integer->get() >= -kLargest) {
    value.set_number_value(static_cast<double>(integer->get()));
  } else if (const auto* truth = node.as_boolean()) {
    value.set_bool_value(truth->get());
  } else if (const auto* text = node.as_string()) {
    value.set_string_value(text->get());
  } else {
    return ErrorAt(node.source(), "a knob's value is an integer, a boolean or a string");
  }
  return absl::OkStatus();
}

// A kernel's name without quotes makes a table for each of its parts.
absl::Status ReadTables(const toml::table& file, FreedKnobs& freed) {
  std::vector<std::pair<std::string, const toml::table*>> pending = {{"", &file}};
  while (!pending.empty()) {
    const auto [kernel, table] = pending.back();
    pending.pop_back();
    for (const auto& [key, node] : *table) {
      const std::string name(key.str());
      if (const toml::table* inner = node.as_table()) {
        pending.emplace_back(kernel.empty() ? name : absl::StrCat(kernel, ".", name), inner);
        continue;
      }
      const toml::array* list = node.as_array();
      if (kernel.empty())
        return ErrorAt(node.source(), R"(a knob belongs below a kernel, as ["module.kernel"])");
      if (!IsIdentifier(name) || list == nullptr || list->empty())
        return ErrorAt(node.source(), "expected an argument and its values, as BLOCK = [64, 128]");
      for (const toml::node& value : *list)
        TT_RETURN_IF_ERROR(
            AddValue(value, *(*freed[kernel].mutable_fields())[name].mutable_list_value()));
    }
  }
  return freed.empty() ? absl::InvalidArgumentError("it frees no knob") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<FreedKnobs> ReadKnobsFile(const std::string& path) {
  workload::InputFile file(path);
  TT_ASSIGN_OR_RETURN(const std::string text, file.ReadAll(kMostBytes));
  TT_ASSIGN_OR_RETURN(const toml::table tables, WithContext(path, ParseToml(text)));
  FreedKnobs freed;
  TT_RETURN_IF_ERROR(WithContext(path, ReadTables(tables, freed)));
  return freed;
}

}  // namespace tiletune
