#include "client/run/run_folder.h"

#include <cstdlib>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/line_reader.h"
#include "base/status_macros.h"
#include "base/system.h"

namespace tiletune::run {
namespace {

namespace fs = std::filesystem;

// The wheel's .pth file reaches a process whose PYTHONPATH was replaced. This reaches one that has
// the wheel outside its site-packages, and tells of one that lacks it.
constexpr const char* kSiteCustomize = R"(import os, sys

_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if folder != _here]
try:
    import _tiletune_run
except ImportError:
    print("tiletune: %s lacks the wheel, so it runs unserved" % sys.executable, file=sys.stderr)
_this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError as error:
    if error.name != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
)";

// ReplaceFile would wait for the disk, which files that live no longer than this process need not.
absl::Status Write(const fs::path& path, const std::string& text) {
  std::ofstream file(path);
  if (file << text << std::flush) return absl::OkStatus();
  return ErrnoError(absl::StatusCode::kUnavailable, "cannot write " + path.string());
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunFolder>> RunFolder::Make() {
  std::error_code error;
  const fs::path given = fs::absolute(fs::temp_directory_path(error), error);
  // Shared memory is the last resort on a host whose disk is full or read-only.
  absl::Status status;
  for (const fs::path& parent : {given, fs::path("/tmp"), fs::path("/dev/shm")}) {
    std::string path = parent / "tiletune-run-XXXXXX";
    if (parent.empty() || path.find(':') != std::string::npos) continue;
    if (mkdtemp(path.data()) == nullptr) {
      status = ErrnoError(absl::StatusCode::kUnavailable, "cannot make a temporary folder");
      continue;
    }
    std::unique_ptr<RunFolder> folder(new RunFolder(path));
    fs::create_directory(folder->path_ / "site", error);
    status = Write(folder->path_ / "site" / "sitecustomize.py", kSiteCustomize);
    status.Update(Write(folder->path_ / "keys", ""));
    if (status.ok()) return folder;
  }
  return status;
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Environment RunFolder::Variables() const {
  std::string path = path_ / "site";
  if (const char* own = std::getenv("PYTHONPATH"); own != nullptr && *own != 0)
    absl::StrAppend(&path, ":", own);
  return {{"TILETUNE_RUN", path_}, {"PYTHONPATH", path}};
}

absl::Status RunFolder::SetRoom(int64_t bytes) const {
  return Write(path_ / "room", absl::StrCat(bytes));
}

std::string RunFolder::Python() const {
  std::error_code ignored;
  return fs::read_symlink(path_ / "python", ignored);
}

absl::StatusOr<std::map<std::string, KeyCounts>> RunFolder::Counts() const {
  // A process that cannot add to the file removes it, which takes no room.
  if (std::error_code ignored; !fs::exists(path_ / "keys", ignored))
    return absl::DataLossError("the keys could not be counted; see that the disk has room");
  std::map<std::pair<std::string, std::string>, bool> is_missed;
  TT_RETURN_IF_ERROR(ForEachLine(path_ / "keys", [&](absl::string_view line, int64_t /*number*/) {
    const std::vector<std::string> cells = absl::StrSplit(line, ' ');
    if (cells.size() != 3) return absl::DataLossError("expected a kernel, a key and its fate");
    is_missed[{cells[0], cells[1]}] |= cells[2] != "served";
    return absl::OkStatus();
  }));
  std::map<std::string, KeyCounts> counts;
  for (const auto& [key, missed] : is_missed)
    ++(missed ? counts[key.first].missed : counts[key.first].served);
  return counts;
}

}  // namespace tiletune::run
