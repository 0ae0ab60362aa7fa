#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tiletune {

namespace user {
class Library;
}

// What whoever starts the daemon tells the back ends. No RPC can set these, since they name code.
struct BackendOptions {
  // Registers a user's kernel from the text "NAME=LIBRARY".
  absl::Status AddKernel(const std::string& setting);

  // The options as a child process's arguments, and back. `survey_program` and `python_kernels` are
  // not passed on.
  std::vector<std::string> ToArguments() const;
  static BackendOptions FromArguments(const std::vector<std::string>& arguments);

  std::string kernel_cache;
  // The library of each registered Ascend kernel, by the kernel's name.
  std::map<std::string, std::string> kernels;
  // The users' Python kernels, or null if none were loaded.
  std::shared_ptr<const user::Library> python_kernels;
  // The program that finds the NPUs. If the path is empty, no NPUs are looked for.
  std::string survey_program;
  // The ids of the devices that may be opened, or "all".
  std::vector<std::string> usable_devices = {"all"};
};

}  // namespace tiletune
