#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// "<what>: <the text of errno>", with the given code.
absl::Status ErrnoError(absl::StatusCode code, absl::string_view what);

std::string HostName();

// The path of a program in the same folder as the running one.
std::filesystem::path SiblingProgram(absl::string_view name);

absl::string_view TunerVersion();

// 0 for OK, 2 for bad usage or input, otherwise 1.
int ExitCodeFor(const absl::Status& status);

}  // namespace tiletune
