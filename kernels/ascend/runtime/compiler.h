#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/runtime/toolkit.h"

namespace tiletune::ascend {

// One of the built-in kernel libraries.
struct LibrarySpec {
  std::string source;   // A file of DeviceSources().
  std::string variant;  // Its TILETUNE_VARIANT.
};

// Builds libraries with the toolkit's compiler, into a cache that is keyed by all that goes into
// them. Processes may share the cache.
class Compiler {
 public:
  Compiler(Toolkit toolkit, int arch, std::filesystem::path cache)
      : toolkit_(std::move(toolkit)), arch_(arch), cache_(std::move(cache)) {}

  // Where the library is, once it is built.
  std::filesystem::path PathOf(const LibrarySpec& spec) const;

  // Does nothing if the cache has it. An error quotes the compiler.
  absl::Status Build(const LibrarySpec& spec) const;

 private:
  std::vector<std::string> FlagsOf(const LibrarySpec& spec) const;

  Toolkit toolkit_;
  int arch_;
  std::filesystem::path cache_;
};

}  // namespace tiletune::ascend
