#include "workload/model/family.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/toml.h"

namespace tiletune::workload {
namespace {

// Far above any model's sizes, yet small enough that a product of two fits easily in 64 bits.
constexpr double kLargestSetting = 1 << 24;
// Lists are searched once in each layer, so their length is limited. Real ones have an item a
// layer.
constexpr size_t kLongestList = 8192;

Formulas FormulasOf(const toml::table& table) {
  Formulas formulas;
  for (const auto& [name, value] : table) {
    formulas[std::string(name.str())] = value.is_string()    ? value.value_or(std::string())
                                        : value.is_boolean() ? (value.value_or(false) ? "1" : "0")
                                                             : absl::StrCat(value.value_or(0));
  }
  return formulas;
}

struct Table {
  Table() : defaults(ParseJsonObject(kFamilyDefaults).value()) {
    const toml::table table = toml::parse(std::string_view(kFamilyTable));
    for (const toml::node& projection : *table["projections"].as_array()) {
      projections.push_back(FormulasOf(*projection.as_table()));
    }
    for (const auto& [name, family] : *table["family"].as_table()) {
      Formulas terms;
      for (const toml::table* level = family.as_table(); level != nullptr;
           level = table["family"][(*level)["like"].value_or("")].as_table()) {
        terms.merge(FormulasOf(*level));
      }
      if (const toml::array* others = family.as_table()->get_as<toml::array>("also")) {
        for (const toml::node& other : *others) families[other.value_or("")] = terms;
      }
      families[std::string(name.str())] = std::move(terms);
    }
  }

  JsonDocument defaults;
  std::vector<Formulas> projections;
  std::map<std::string, Formulas> families;
};

const Table& TheTable() {
  static const Table table;
  return table;
}

}  // namespace

const std::vector<Formulas>& ProjectionFormulas() { return TheTable().projections; }

Family::Family(const ModelConfig& config) : config_(config) {
  const Table& table = TheTable();
  if (!config.types().empty()) type_ = config.types().front();
  // A nested text configuration often leaves its type to the model around it.
  if (!table.families.contains(type_) && table.families.contains(type_ + "_text")) type_ += "_text";
  is_listed_ = type_ != "unknown" && table.families.contains(type_);
  terms_ = &table.families.at(is_listed_ ? type_ : "unknown");
  defaults_ = Member(table.defaults.get(), type_);
}

void Family::GoTo(int64_t layer) {
  layer_ = layer;
  layer_terms_.clear();
}

int64_t Family::Size(absl::string_view formula) {
  const Value value = Evaluate(formula, *this);
  const double size = value.number.value_or(0);
  if (size >= 1 && size <= INT32_MAX && size == std::floor(size)) return static_cast<int64_t>(size);
  const bool is_mistyped = value.is_mistyped || value.text || value.list != nullptr;
  status_.Update(absl::InvalidArgumentError(
      value.number  ? absl::StrCat("a size from ", value.source, " is ", size,
                                   ", and must be a whole number from 1 to ", INT32_MAX)
      : is_mistyped ? value.source + " has a value of the wrong type"
                    : "the configuration has no " + value.source));
  return 1;
}

Value Family::Lookup(absl::string_view name) {
  if (name == "i") return Value::Number(static_cast<double>(layer_));
  if (!absl::ascii_isupper(name.front())) return Setting(name);
  if (const auto known = layer_terms_.find(name); known != layer_terms_.end()) return known->second;
  const auto term = terms_->find(std::string(name));
  if (term == terms_->end()) {
    status_.Update(absl::InternalError(absl::StrCat("the family has no term ", name)));
    return {};
  }
  Value value = Evaluate(term->second, *this);
  layer_terms_[term->first] = value;
  return value;
}

bool Family::IsGiven(absl::string_view name) { return config_.Find(name, layer_) != nullptr; }

Value Family::Setting(absl::string_view names) {
  const std::vector<absl::string_view> spellings = absl::StrSplit(names, '|');
  bool is_null = false;
  for (const absl::string_view name : spellings) {
    const Json* given = config_.Find(name, layer_);
    is_null |= given != nullptr;
    if (given == nullptr || given->IsNull()) continue;
    if ((given->IsArray() ? given->Size() : TextOf(given).size()) > kLongestList) {
      status_.Update(absl::ResourceExhaustedError(
          absl::StrCat(name, " is longer than the limit of ", kLongestList)));
      return {};
    }
    Value value = Value::Of(given);
    if (double number = 0; value.text && absl::SimpleAtod(*value.text, &number)) {
      value = Value::Number(number);
    }
    // Some families write -1 for "none" or "the last".
    if (const double number = value.number.value_or(0);
        std::isnan(number) || number < -1 || number > kLargestSetting) {
      status_.Update(
          absl::InvalidArgumentError(absl::StrCat(name, " must be a number from 0 to 16777216")));
    }
    value.source = std::string(name);
    return value;
  }
  // A null that was written out overrides the default, as it does in transformers.
  for (const absl::string_view name : spellings) {
    const Json* usual = is_null ? nullptr : Member(defaults_, name);
    if (usual == nullptr) continue;
    Value value = Value::Of(usual);
    value.source = std::string(name);
    if (value.number.value_or(0) > 1) assumed_.insert(absl::StrCat(name, "=", usual->GetDouble()));
    return value;
  }
  return {.source = absl::StrReplaceAll(names, {{"|", " or "}})};
}

}  // namespace tiletune::workload
