// The words that people type and read for the API's enum values: SCHEDULE_SPLIT_K is "split_k".
// Link tiletune::client or tiletune::cpu_kernels.
//
// A value's word never changes, since flags, workload files and databases hold it. The functions
// are thread-safe.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/descriptor.h"
#include "tiletune/v1/problem.pb.h"

namespace tiletune {

// The word for an enum's value; its number, if the enum has no such value.
std::string EnumWord(const google::protobuf::EnumDescriptor& type, int value);

// The value of a word. Takes any letter case, '-' for '_', and the full name. The error lists the
// choices.
absl::StatusOr<int> ParseEnumWord(const google::protobuf::EnumDescriptor& type,
                                  absl::string_view text);

template <typename Enum>
std::string Word(Enum value) {
  return EnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

template <typename Enum>
absl::StatusOr<Enum> ParseWord(absl::string_view text) {
  const absl::StatusOr<int> value =
      ParseEnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), text);
  if (!value.ok()) return value.status();
  return static_cast<Enum>(*value);
}

// A type may also have the spellings of frameworks and profilers: fp16, half, torch.float16,
// DT_BF16.
template <>
absl::StatusOr<v1::Dtype> ParseWord(absl::string_view text);

}  // namespace tiletune
