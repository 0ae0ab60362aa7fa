#include "server/store/backup.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune {

absl::Status SendBackup(db::Store& store, WritePiece send, const StillWanted& still_wanted) {
  std::error_code ignored;
  std::string path = std::filesystem::absolute(
      std::filesystem::temp_directory_path(ignored) / "tiletune-backup-XXXXXX", ignored);
  const UniqueFd fd(mkostemp(path.data(), O_CLOEXEC));
  if (!fd.valid()) return ErrnoError(absl::StatusCode::kInternal, "cannot make " + path);
  const absl::Status copied = store.CopyTo(path, still_wanted);
  unlink(path.c_str());
  TT_RETURN_IF_ERROR(copied);
  // Pieces of 1 MiB stay well below gRPC's default limit of 4 MiB for a message.
  std::string piece(size_t{1} << 20, '\0');
  while (true) {
    const auto size = TEMP_FAILURE_RETRY(read(fd.get(), piece.data(), piece.size()));
    if (size < 0) return ErrnoError(absl::StatusCode::kInternal, "cannot read " + path);
    if (size == 0) return absl::OkStatus();
    TT_RETURN_IF_ERROR(send(absl::string_view(piece).substr(0, size)));
  }
}

}  // namespace tiletune
