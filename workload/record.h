// A record: the folder in which `tiletune run --record` keeps a program's calls.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "workload/builder.h"

namespace tiletune::workload {

// The file in a record that has suggestions for --knobs.
inline constexpr const char* kSuggestionsFile = "suggested-knobs.toml";

bool IsRecord(const std::filesystem::path& path);

// Whether the path is a record that has more than shapes.
bool HasKernelCalls(const std::filesystem::path& path);

// Makes a record that only its owner can read, unless there is one, and returns the bytes that it
// holds. INVALID_ARGUMENT if the path holds something else, and RESOURCE_EXHAUSTED on a full disk.
absl::StatusOr<int64_t> OpenRecord(const std::filesystem::path& folder);

absl::Status ReadRecord(const std::filesystem::path& folder, Builder& builder);

// Writes kSuggestionsFile, if the record has any suggestions.
absl::Status WriteSuggestions(const std::filesystem::path& folder);

}  // namespace tiletune::workload
