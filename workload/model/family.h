// A configuration, read through its family's formulas in families.toml.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "workload/model/config.h"
#include "workload/model/formula.h"

namespace tiletune::workload {

using Formulas = std::map<std::string, std::string, std::less<>>;

// The contents of families.toml and defaults.json, which the build puts into the program.
extern const char* const kFamilyTable;
extern const char* const kFamilyDefaults;

// The entries of `projections` in families.toml.
const std::vector<Formulas>& ProjectionFormulas();

class Family final : private Scope {
 public:
  explicit Family(const ModelConfig& config);

  // The model_type by which the family was chosen; empty if the configuration has none.
  const std::string& type() const { return type_; }
  bool is_listed() const { return is_listed_; }

  // Sets the layer that formulas are about.
  void GoTo(int64_t layer);

  bool Holds(absl::string_view formula) { return Evaluate(formula, *this).IsTrue(); }
  std::string Text(absl::string_view formula) { return Evaluate(formula, *this).text.value_or(""); }
  // A whole number of at least 1. Anything else reads as 1, and status() keeps the first such
  // error.
  int64_t Size(absl::string_view formula);
  // The settings that a formula's value comes from.
  std::string SourceOf(absl::string_view formula) { return Evaluate(formula, *this).source; }

  const absl::Status& status() const { return status_; }
  // The sizes that were needed and absent, for which the defaults of transformers stood in.
  const std::set<std::string>& assumed() const { return assumed_; }

 private:
  Value Lookup(absl::string_view name) override;
  bool IsGiven(absl::string_view name) override;
  Value Setting(absl::string_view names);

  const ModelConfig& config_;
  std::string type_;
  bool is_listed_ = false;
  const Formulas* terms_ = nullptr;
  const Json* defaults_ = nullptr;
  int64_t layer_ = 0;
  absl::flat_hash_map<std::string, Value> layer_terms_;
  std::set<std::string> assumed_;
  absl::Status status_;
};

}  // namespace tiletune::workload
