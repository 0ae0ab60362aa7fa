#pragma once

#include <dlfcn.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace tiletune {

// A shared library that stays loaded until the process ends, because a device's runtime keeps
// pointers into the library.
class SharedLibrary {
 public:
  static absl::StatusOr<SharedLibrary> Open(const std::string& path, int scope = RTLD_LOCAL) {
    void* handle = dlopen(path.c_str(), RTLD_NOW | scope);
    if (handle == nullptr) return absl::FailedPreconditionError(dlerror());
    return SharedLibrary(handle, path);
  }

  template <typename Function>
  absl::Status Find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function != nullptr) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(path_, " has no function ", name));
  }

 private:
  SharedLibrary(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}

  void* handle_;
  std::string path_;
};

}  // namespace tiletune
