#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <sstream>
#include <utility>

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
  return ReplaceFileInPieces(path, [&](WritePiece write_piece) { return write_piece(contents); });
}

absl::Status ReplaceFileInPieces(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(WritePiece)> produce) {
  return ReplacePrivateFile(path, produce, [] { return std::filesystem::perms::all; });
}

absl::Status ReplacePrivateFile(const std::filesystem::path& path,
                                absl::FunctionRef<absl::Status(WritePiece)> produce,
                                absl::FunctionRef<std::filesystem::perms()> most_permissions) {
  const auto failure = [&] {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot write " + path.string());
  };
  // A device or a pipe, such as /dev/stdout, is written to and never replaced.
  std::error_code ignored;
  const bool in_place = std::filesystem::is_other(path, ignored);
  // If the path is a symbolic link, the file that it points to must be replaced and the link kept,
  // so the path is resolved first.
  const std::string target = std::filesystem::weakly_canonical(path, ignored);
  const std::string draft = in_place ? path.string() : absl::StrCat(target, ".", getpid(), ".tmp");
  // A link that lies where the draft goes must not lead the write to another file.
  if (!in_place) unlink(draft.c_str());
  const UniqueFd fd(
      open(draft.c_str(), O_WRONLY | O_CLOEXEC | (in_place ? 0 : O_CREAT | O_EXCL), 0666));
  if (!fd.valid()) return failure();
  bool has_mode = in_place;
  absl::Status status = produce([&](absl::string_view piece) {
    // The draft gets its permissions before it holds anything: those of the file that it replaces.
    if (struct stat info = {}; !std::exchange(has_mode, true) &&
                               (stat(target.c_str(), &info) == 0 || fstat(fd.get(), &info) == 0)) {
      fchmod(fd.get(), info.st_mode & static_cast<mode_t>(most_permissions()));
    }
    while (!piece.empty()) {
      const auto written = TEMP_FAILURE_RETRY(write(fd.get(), piece.data(), piece.size()));
      if (written <= 0) return failure();
      piece.remove_prefix(written);
    }
    return absl::OkStatus();
  });
  if (in_place) return status;
  if (status.ok() && (fsync(fd.get()) != 0 || rename(draft.c_str(), target.c_str()) != 0)) {
    status = failure();
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace tiletune
