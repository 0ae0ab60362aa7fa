#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune::workload {

// The settings of a config.json's language model. A null counts as absent. Each getter takes the
// names that a setting goes by.
class ModelConfig {
 public:
  using Names = std::initializer_list<const char*>;

  // A nested text_config takes the place of the top level, and inherits only the dtype.
  static absl::StatusOr<ModelConfig> Parse(const std::string& json);

  bool Has(Names names) const { return Find(names) != nullptr; }
  bool Flag(Names names) const;
  std::string Text(Names names) const;
  std::vector<std::string> List(Names names) const;

  // Reads a whole number from 0 to 2^24. A setting without a fallback is required, and must be at
  // least 1. A bad or missing setting reads as 1, and status() keeps the first such error.
  int64_t Size(Names names, std::optional<int64_t> fallback = std::nullopt) const;
  const absl::Status& status() const { return status_; }

  // The names of the nested objects that were not read, such as "vision_config".
  const std::vector<std::string>& sections() const { return sections_; }

 private:
  using Value = std::variant<bool, double, std::string, std::vector<std::string>>;
  using Entry = std::pair<const std::string, Value>;

  const Entry* Find(Names names) const;

  template <typename T>
  T Get(Names names) const;

  std::map<std::string, Value> values_;
  std::vector<std::string> sections_;
  mutable absl::Status status_;
};

}  // namespace tiletune::workload
