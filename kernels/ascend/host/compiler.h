#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/host/toolkit.h"

namespace tiletune::ascend {

// Names one of the built-in kernel libraries.
struct LibrarySpec {
  std::string source;   // The name of an .asc file in DeviceSources().
  std::string variant;  // The value of TILETUNE_VARIANT, as VariantOf gives it.
};

// Builds kernel libraries with the toolkit's compiler, into a cache that is keyed by the sources,
// the flags and the toolkit's version. Several processes may share the cache.
class Compiler {
 public:
  Compiler(Toolkit toolkit, int arch, std::filesystem::path cache)
      : toolkit_(std::move(toolkit)), arch_(arch), cache_(std::move(cache)) {}

  // The path that a library has in the cache once Build has succeeded.
  std::filesystem::path PathOf(const LibrarySpec& spec) const;

  // Compiles a library unless the cache has it already. An error quotes the compiler's output.
  absl::Status Build(const LibrarySpec& spec) const;

 private:
  std::vector<std::string> FlagsOf(const LibrarySpec& spec) const;

  Toolkit toolkit_;
  int arch_;
  std::filesystem::path cache_;
};

}  // namespace tiletune::ascend
