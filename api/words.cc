#include "tiletune/words.h"

#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

std::string Normalised(absl::string_view text) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"-", "_"}});
}

// The prefix of an enum's value names, taken from its first value, which is always
// <PREFIX>UNSPECIFIED.
std::string PrefixOf(const google::protobuf::EnumDescriptor& type) {
  return Normalised(absl::StripSuffix(type.value(0)->name(), "UNSPECIFIED"));
}

}  // namespace

std::string EnumWord(const google::protobuf::EnumDescriptor& type, int value) {
  const auto* entry = type.FindValueByNumber(value);
  if (entry == nullptr) return absl::StrCat(value);
  return Normalised(entry->name()).substr(PrefixOf(type).size());
}

absl::StatusOr<int> ParseEnumWord(const google::protobuf::EnumDescriptor& type,
                                  absl::string_view text) {
  const std::string word(absl::StripPrefix(Normalised(text), PrefixOf(type)));
  std::vector<std::string> choices;
  for (int i = 1; i < type.value_count(); ++i) {
    const int value = type.value(i)->number();
    choices.push_back(EnumWord(type, value));
    if (choices.back() == word) return value;
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown value \"", Excerpt(text),
                                                 "\"; choose from ", absl::StrJoin(choices, ", ")));
}

template <>
absl::StatusOr<v1::Dtype> ParseWord(absl::string_view text) {
  constexpr auto kAliases = std::to_array<std::pair<absl::string_view, v1::Dtype>>({
      {"fp32", v1::DTYPE_F32},
      {"float32", v1::DTYPE_F32},
      {"float", v1::DTYPE_F32},
      {"fp16", v1::DTYPE_F16},
      {"float16", v1::DTYPE_F16},
      {"half", v1::DTYPE_F16},
      {"bf16", v1::DTYPE_BF16},
      {"bfloat16", v1::DTYPE_BF16},
      {"int8", v1::DTYPE_I8},
      {"int32", v1::DTYPE_I32},
  });
  const std::string normalised = Normalised(text);
  const absl::string_view word = absl::StripPrefix(absl::StripPrefix(normalised, "torch."), "dt_");
  for (const auto& [alias, dtype] : kAliases) {
    if (word == alias) return dtype;
  }
  TT_ASSIGN_OR_RETURN(const int value, ParseEnumWord(*v1::Dtype_descriptor(), text));
  return static_cast<v1::Dtype>(value);
}

}  // namespace tiletune
