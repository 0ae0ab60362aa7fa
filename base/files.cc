#include "base/files.h"

#include <fcntl.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "base/system.h"
#include "base/unique_fd.h"

namespace tiletune {

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return ErrnoError(absl::StatusCode::kNotFound, "cannot read " + path.string());
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

absl::Status ReplaceFile(const std::filesystem::path& path, absl::string_view contents) {
  // A device or a pipe, such as /dev/stdout, is written to and never replaced.
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {
    if (std::ofstream(path) << contents << std::flush) return absl::OkStatus();
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot write " + path.string());
  }
  const std::string target = std::filesystem::weakly_canonical(path, ignored);  // Keeps a link.
  const std::string draft = absl::StrCat(target, ".", getpid(), ".tmp");
  const UniqueFd fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  bool ok = fd.valid();
  while (ok && !contents.empty()) {
    const auto written = TEMP_FAILURE_RETRY(write(fd.get(), contents.data(), contents.size()));
    ok = written > 0;
    if (ok) contents.remove_prefix(written);
  }
  if (ok && fsync(fd.get()) == 0 && rename(draft.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status error = ErrnoError(absl::StatusCode::kUnavailable, "cannot write " + path.string());
  unlink(draft.c_str());
  return error;
}

}  // namespace tiletune
