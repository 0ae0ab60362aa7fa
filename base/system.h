#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune {

// Makes an error with the given code and the message "<what>: <the text of errno>".
absl::Status ErrnoError(absl::StatusCode code, absl::string_view what);

std::string HostName();

// The path of the program `name` in the folder that holds the running program.
std::filesystem::path SiblingProgram(absl::string_view name);

absl::string_view TunerVersion();

// Marks an error as one of the moment, such as a full queue: the request itself was sound.
absl::Status AsTransient(absl::Status error);
bool IsTransient(const absl::Status& status);

// The exit code for a status: 0 for OK, 2 for bad usage or input, and 1 for any other error.
int ExitCodeFor(const absl::Status& status);

}  // namespace tiletune
