#include "kernels/ascend/stock/bank_line.h"

#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "google/protobuf/struct.pb.h"

namespace tiletune::ascend {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr auto kKeyNumbers = std::to_array({
    std::pair("m", &BankKey::m),
    {"k", &BankKey::k},
    {"n", &BankKey::n},
    {"a_dtype", &BankKey::a_dtype},
    {"b_dtype", &BankKey::b_dtype},
    {"out_dtype", &BankKey::out_dtype},
    {"a_format", &BankKey::a_format},
    {"b_format", &BankKey::b_format},
    {"out_format", &BankKey::out_format},
});

constexpr auto kKeyFlags = std::to_array({
    std::pair("trans_a_flag", &BankKey::trans_a),
    {"trans_b_flag", &BankKey::trans_b},
    {"bias_flag", &BankKey::bias},
    {"m_align_flag", &BankKey::m_aligned},
    {"k_align_flag", &BankKey::k_aligned},
    {"n_align_flag", &BankKey::n_aligned},
    {"reserved_bool", &BankKey::per_channel},
});

const Value& FieldOf(const Struct& object, const char* name) {
  const auto found = object.fields().find(name);
  return found == object.fields().end() ? Value::default_instance() : found->second;
}

absl::Status NoCount(absl::string_view name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is missing or no whole number"));
}

absl::StatusOr<int32_t> ReadCount(absl::string_view name, const Value& value) {
  const double number = value.number_value();
  if (!value.has_number_value() || number < 0 || number > INT32_MAX || number != std::floor(number))
    return NoCount(name);
  return static_cast<int32_t>(number);
}

absl::StatusOr<BankKey> ReadKey(const Struct& info) {
  BankKey key;
  for (const auto& [name, field] : kKeyNumbers) {
    TT_ASSIGN_OR_RETURN(key.*field, ReadCount(name, FieldOf(info, name)));
  }
  for (const auto& [name, field] : kKeyFlags) {
    const Value& flag = FieldOf(info, name);
    key.*field = flag.bool_value() || flag.number_value() != 0;
  }
  for (const auto& [name, value] : info.fields()) {
    if (name.starts_with("batch_") && value.number_value() != 1) {
      return absl::InvalidArgumentError("the entry is for a batch");
    }
  }
  const Value& doubled = FieldOf(info, "aub_double_num");
  key.doubles_ub = !doubled.has_number_value() || doubled.number_value() != 0;
  return key;
}

// The fields of a key that do not depend on its problem. The vendor writes the floats with a point.
struct FixedField {
  std::string name;
  int value = 0;
  bool is_float = false;
};

std::vector<FixedField> FixedFieldsOf(const BankKey& key) {
  const int doubled = key.doubles_ub ? 1 : 0;
  std::vector<FixedField> fields = {
      {.name = "l1_fused_num", .value = 0, .is_float = true},
      {.name = "aub_double_num", .value = doubled, .is_float = true},
      {.name = "bub_double_num", .value = doubled, .is_float = true},
      {.name = "fused_double_operand_num", .value = 0, .is_float = true}};
  for (int i = 1; i <= 4; ++i) {
    for (const char* operand : {"batch_a", "batch_b"})
      fields.push_back({.name = absl::StrCat(operand, i), .value = 1});
  }
  for (int i = 1; i <= 6; ++i) fields.push_back({.name = absl::StrCat("reserved_params", i)});
  return fields;
}

absl::Status CheckForm(const Struct& line, const BankKey& key) {
  const auto dropped = [](absl::string_view name, const char* type) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is missing or no ", type, ", so the vendor's loader drops the line"));
  };
  for (const char* name : {"id", "version"}) {
    if (!FieldOf(line, name).has_number_value()) return dropped(name, "number");
  }
  const Struct& info = FieldOf(line, "info_dict").struct_value();
  for (const auto& [name, field] : kKeyFlags) {
    if (!FieldOf(info, name).has_bool_value()) return dropped(name, "boolean");
  }
  for (const FixedField& field : FixedFieldsOf(key)) {
    const Value& given = FieldOf(info, field.name.c_str());
    if (!given.has_number_value()) return dropped(field.name, "number");
    // The loader compares bytes, so to it -0.0 is not 0.
    if (given.number_value() != field.value ||
        (field.is_float && std::signbit(given.number_value()))) {
      return absl::InvalidArgumentError(absl::StrCat(field.name, " is ", given.number_value(),
                                                     ", so no problem would find the line"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string FormatBankLine(absl::string_view op, const BankKey& key, const Knowledge& knowledge) {
  std::map<std::string, std::string> info;
  for (const FixedField& field : FixedFieldsOf(key))
    info[field.name] = absl::StrCat(field.value, field.is_float ? ".0" : "");
  for (const auto& [name, field] : kKeyNumbers) info[name] = absl::StrCat(key.*field);
  for (const auto& [name, field] : kKeyFlags) info[name] = key.*field ? "true" : "false";
  const auto add_field = [](std::string* out, const auto& field) {
    absl::StrAppend(out, "\"", field.first, "\":", field.second);
  };
  return absl::StrCat(R"({"id":)", key.Id(), R"(,"info_dict":{)",
                      absl::StrJoin(info, ",", add_field), R"(},"knowledge":{)",
                      absl::StrJoin(knowledge, ",", add_field), R"(},"op":")", op,
                      R"(","version":0})");
}

absl::StatusOr<ParsedBankLine> ParsedBankLine::Parse(absl::string_view line) {
  Struct object;
  TT_RETURN_IF_ERROR(ParseJson(line, object));
  ParsedBankLine parsed = {.op = FieldOf(object, "op").string_value(),
                           .key = ReadKey(FieldOf(object, "info_dict").struct_value())};
  parsed.form = parsed.key.ok() ? CheckForm(object, *parsed.key) : parsed.key.status();
  if (const Value& id = FieldOf(object, "id"); id.has_number_value()) parsed.id = id.number_value();
  for (const auto& [name, value] : FieldOf(object, "knowledge").struct_value().fields())
    parsed.knowledge[name] = ReadCount(name, value);
  return parsed;
}

absl::StatusOr<BankKey> ParsedBankLine::KeyFor(absl::string_view wanted_op) const {
  return op == wanted_op ? key : absl::InvalidArgumentError(absl::StrCat("op is not ", wanted_op));
}

absl::StatusOr<int32_t> ParsedBankLine::Count(const std::string& name) const {
  const auto found = knowledge.find(name);
  return found != knowledge.end() ? found->second : NoCount(name);
}

std::string BankFileSuffixOf(absl::string_view op) {
  return absl::StrCat("_", op, "_runtime_kb.json");
}

std::string BankFileOf(absl::string_view op, absl::string_view soc, int cube_cores) {
  return absl::StrCat(soc, "/unified_bank/", soc, "_", cube_cores, "_AiCore", BankFileSuffixOf(op));
}

}  // namespace tiletune::ascend
