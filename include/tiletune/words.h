// The words that people type and read for enum values: SCHEDULE_SPLIT_K is "split_k".
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/status_macros.h"
#include "google/protobuf/descriptor.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// The number itself, for a value that the enum lacks.
std::string EnumWord(const google::protobuf::EnumDescriptor& type, int value);

// Takes any letter case, '-' for '_', and the full name. The error lists the choices.
absl::StatusOr<int> ParseEnumWord(const google::protobuf::EnumDescriptor& type,
                                  absl::string_view text);

template <typename Enum>
std::string Word(Enum value) {
  return EnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

template <typename Enum>
absl::StatusOr<Enum> ParseWord(absl::string_view text) {
  TT_ASSIGN_OR_RETURN(const int value,
                      ParseEnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), text));
  return static_cast<Enum>(value);
}

// Also takes the spellings of frameworks and profilers: fp16, half, torch.float16, DT_BF16.
template <>
absl::StatusOr<v1::Dtype> ParseWord(absl::string_view text);

}  // namespace tiletune
