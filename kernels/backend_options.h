#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tiletune {

// What whoever starts the daemon tells the back ends. No RPC can set these, since they name code.
struct BackendOptions {
  // Registers a user's kernel from the text "NAME=LIBRARY".
  absl::Status AddKernel(const std::string& setting);

  // The options as a child process's arguments, and back. `survey_program` is not passed on.
  std::vector<std::string> ToArguments() const;
  static BackendOptions FromArguments(const std::vector<std::string>& arguments);

  std::string kernel_cache;
  std::map<std::string, std::string> kernels;  // Libraries of Ascend kernels, by name.
  std::string survey_program;                  // Finds the NPUs. If empty, none is looked for.
};

}  // namespace tiletune
