#include "kernels/ascend/host/compiler.h"

#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/child_process.h"
#include "base/files.h"
#include "base/fingerprint.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/device_sources.h"

namespace tiletune::ascend {
namespace {

namespace fs = std::filesystem;

// The time limit for compiling one library. A worker may compile three (read-through, unfused and
// fused) within the 900 s that the daemon allows for a build.
constexpr double kCompileSeconds = 280;

// The part of the compiler's output that goes into an error message, from the line of the first
// error, which says the most. The log file has all of the output.
std::string Excerpt(const std::string& output) {
  // Enough for a diagnostic and its line of source, while the error message stays readable.
  constexpr size_t kLength = 600;
  const size_t error = output.find("error");
  std::string text =
      output.substr(error == std::string::npos ? 0 : output.rfind('\n', error) + 1, kLength);
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isprint(c); }, ' ');
  return text;
}

}  // namespace

std::vector<std::string> Compiler::FlagsOf(const LibrarySpec& spec) const {
  return {"-shared",
          "-fPIC",
          "-std=c++17",
          "-O3",
          absl::StrCat("--npu-arch=dav-", arch_),
          "-DASCENDC_DUMP=0",
          "-DTILETUNE_VARIANT=" + spec.variant,
          "-I" + (toolkit_.root / "include").string(),
          "-L" + toolkit_.libraries().string(),
          "-Wl,-rpath," + toolkit_.libraries().string()};
}

fs::path Compiler::PathOf(const LibrarySpec& spec) const {
  std::string inputs = absl::StrCat(toolkit_.version, "\n", absl::StrJoin(FlagsOf(spec), "\n"));
  for (const SourceFile& file : DeviceSources()) absl::StrAppend(&inputs, file.name, file.text);
  return cache_ / absl::StrCat(fs::path(spec.source).stem().string(), "-",
                               absl::Hex(Fingerprint(inputs), absl::kZeroPad16), ".so");
}

absl::Status Compiler::Build(const LibrarySpec& spec) const {
  const fs::path library = PathOf(spec);
  std::error_code error;
  if (fs::exists(library, error)) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const fs::path compiler, FindCompiler(toolkit_));
  // Each process builds in a folder of its own and renames the result, so that no process sees a
  // half-written library.
  const fs::path work = cache_ / absl::StrCat("build-", getpid());
  if (!cache_.empty()) fs::create_directories(work, error);
  if (cache_.empty() || error) {
    return absl::FailedPreconditionError(absl::StrCat("cannot write to the kernel cache \"",
                                                      cache_.string(), "\" (see --kernel-cache)"));
  }
  const absl::Cleanup remove_work = [&] { fs::remove_all(work, error); };
  for (const SourceFile& file : DeviceSources()) {
    TT_RETURN_IF_ERROR(ReplaceFile(work / file.name, file.text));
  }

  std::vector<std::string> command = FlagsOf(spec);
  command.insert(command.begin(), {compiler, work / spec.source, "-o", work / "library.so"});
  TT_ASSIGN_OR_RETURN(const Captured result,
                      RunAndCapture(command, {STDOUT_FILENO, STDERR_FILENO}, kCompileSeconds));
  if (result.wait_status == 0) {
    fs::rename(work / "library.so", library, error);
    if (!error) return absl::OkStatus();
  }
  const fs::path log = fs::path(library).replace_extension("log");
  ReplaceFile(log, absl::StrCat(absl::StrJoin(command, " "), "\n", result.output)).IgnoreError();
  const bool lacks_headers = absl::StrContains(result.output, "'cstdint' file not found");
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot compile ", spec.source, ": bisheng ", DescribeExit(result.wait_status), " (",
      log.string(), " has its output): ", Excerpt(result.output),
      lacks_headers ? "; bisheng needs the headers of the host's libstdc++, so install g++" : ""));
}

}  // namespace tiletune::ascend
