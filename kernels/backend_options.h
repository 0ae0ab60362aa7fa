#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tiletune {

// What an operator tells the back ends. None of it can come over RPC.
struct BackendOptions {
  // Takes "NAME=LIBRARY".
  absl::Status AddKernel(const std::string& setting);

  // For a child process. They leave out the survey's program.
  std::vector<std::string> ToArguments() const;
  static BackendOptions FromArguments(const std::vector<std::string>& arguments);

  std::string kernel_cache;
  std::map<std::string, std::string> kernels;  // Libraries of Ascend kernels, by name.
  std::string survey_program;                  // Without one, no accelerator is looked for.
};

}  // namespace tiletune
