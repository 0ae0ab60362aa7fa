#include "workload/record.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "base/files.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "base/unique_fd.h"
#include "calls.pb.h"
#include "ops/custom/knobs.h"

namespace tiletune::workload {
namespace {

namespace fs = std::filesystem;

// An empty file that tells a record from any other folder. The Python package has this name too.
constexpr const char* kMarker = "tiletune-record";

std::set<fs::path> FilesOf(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error))
    files.insert(entry->path());
  return files;
}

absl::StatusOr<CallHeader> ReadHeader(const fs::path& path) {
  constexpr int kLongestHeader = 1 << 16;
  std::error_code error;
  std::string line(kLongestHeader, 0);
  std::ifstream file;
  if (fs::is_regular_file(path, error)) file.open(path);
  if (!file.getline(line.data(), kLongestHeader)) return absl::DataLossError("it cannot be read");
  CallHeader header;
  TT_RETURN_IF_ERROR(ParseJson(line.c_str(), header));
  if (!header.exact().problem().has_custom() ||
      fs::file_size(path, error) != static_cast<uintmax_t>(file.gcount() + header.bytes()))
    return absl::DataLossError("it is not whole");
  return header;
}

// A call that could not be saved has a file that says why, which a later run may make obsolete.
bool IsCall(const fs::path& path, const std::set<fs::path>& files) {
  return path.extension() == ".call" ||
         (path.extension() == ".unsaved" &&
          !files.contains(fs::path(path).replace_extension(".call")));
}

class RecordReader {
 public:
  explicit RecordReader(Builder& builder) : builder_(builder), options_(builder.options()) {}

  absl::Status Read(const fs::path& folder) {
    const std::set<fs::path> files = FilesOf(folder);
    for (const fs::path& path : files) {
      if (path.extension() == ".shapes") NoteDamage(path, ReadShapes(path));
    }
    for (const fs::path& path : files) {
      if (IsCall(path, files)) NoteDamage(path, ReadCall(path));
    }
    for (const auto& [kernel, knobs] : options_.knobs) {
      if (!kernels_.contains(kernel))
        builder_.Note("--knobs names " + kernel + ", which never ran");
    }
    if (!fixed_.empty()) {
      std::error_code ignored;
      const bool suggests = fs::exists(folder / kSuggestionsFile, ignored);
      builder_.Note(absl::StrCat(
          fixed_.size(), " kernels list no choice of configs; --widen tunes their compiler options",
          suggests ? absl::StrCat(", and ", kSuggestionsFile, " has constants for --knobs") : ""));
    }
    return too_many_;
  }

 private:
  void NoteDamage(const fs::path& path, const absl::Status& status) {
    if (absl::IsResourceExhausted(status)) too_many_.Update(status);
    if (status.ok()) return;
    builder_.NoteDamaged(absl::StrCat(path.filename().string(), ": ", status.message()));
  }

  absl::Status ReadShapes(const fs::path& path) {
    return ForEachLine(path, [&](absl::string_view line, int64_t /*number*/) {
      CountedShape shape;
      TT_RETURN_IF_ERROR(ParseJson(line, shape));
      const std::string& target = shape.query().target();
      const bool is_for_own_kernel = !options_.defaults.kernel().empty();
      if (target.starts_with("cuda/") && !is_for_own_kernel && !options_.only_lists)
        shape.set_skipped("PyTorch's matmuls and softmaxes on a GPU, which need --kernel");
      if (shape.calls() < 1) return absl::DataLossError("it has no count");
      if (!shape.skipped().empty()) {
        builder_.SkipTimed(shape.skipped(), 0, shape.calls());
        return absl::OkStatus();
      }
      calls_ += static_cast<double>(shape.calls());
      ++shapes_;
      return Add({.query = shape.query(),
                  .weight = static_cast<double>(shape.calls()),
                  .runs_on_stock = target.starts_with("Ascend") && !is_for_own_kernel});
    });
  }

  absl::Status ReadCall(const fs::path& path) {
    TT_ASSIGN_OR_RETURN(const CallHeader header, ReadHeader(path));
    kernels_.insert(header.kernel());
    // A kernel's calls are not counted, so each key weighs as much as an average shape.
    const double weight = shapes_ > 0 ? calls_ / shapes_ : 1;
    if (header.has_listed())
      TT_RETURN_IF_ERROR(
          Add({.query = header.listed(), .weight = weight, .name = header.kernel()}));
    if (options_.widen || options_.knobs.contains(header.kernel()))
      return Add({.query = header.exact(), .weight = weight, .name = header.kernel()});
    if (!header.has_listed()) fixed_.insert(header.kernel());
    return absl::OkStatus();
  }

  absl::Status Add(WorkItem item) {
    if (!options_.defaults.target().empty()) item.query.clear_target();
    if (!item.query.has_problem()) return absl::DataLossError("it has no problem");
    return builder_.Add(std::move(item));
  }

  Builder& builder_;
  const WorkloadOptions& options_;
  std::set<std::string> kernels_, fixed_;
  double calls_ = 0, shapes_ = 0;
  absl::Status too_many_;
};

}  // namespace

bool IsRecord(const fs::path& path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(path / kMarker, ignored);
}

bool HasKernelCalls(const fs::path& path) {
  if (!IsRecord(path)) return false;
  const std::set<fs::path> files = FilesOf(path);
  return std::ranges::any_of(files, [&](const fs::path& file) { return IsCall(file, files); });
}

absl::StatusOr<int64_t> OpenRecord(const fs::path& folder) {
  const auto failure = [&] {
    const bool is_full = errno == ENOSPC || errno == EDQUOT;
    return ErrnoError(
        is_full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
        "cannot record into " + folder.string());
  };
  std::error_code error;
  fs::create_directories((folder / "").parent_path().parent_path(), error);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return failure();
  const std::set<fs::path> files = FilesOf(folder);
  if (!fs::is_directory(folder, error) || (!files.empty() && !IsRecord(folder))) {
    return absl::InvalidArgumentError(
        folder.string() + " is no record; --record needs a record, or a new or empty folder");
  }
  if (chmod(folder.c_str(), S_IRWXU) != 0 ||
      !UniqueFd(open((folder / kMarker).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR))
           .valid())
    return failure();
  int64_t bytes = 0;
  for (const fs::path& file : files) {
    const uintmax_t size = fs::file_size(file, error);
    if (!error) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

absl::Status ReadRecord(const fs::path& folder, Builder& builder) {
  return RecordReader(builder).Read(folder);
}

absl::Status WriteSuggestions(const fs::path& folder) {
  std::map<std::string, std::map<std::string, std::set<int64_t>>> kernels;
  for (const fs::path& path : FilesOf(folder)) {
    if (path.extension() != ".call") continue;
    const CallHeader header = ReadHeader(path).value_or(CallHeader());
    if (header.kernel().find_first_of("'\n") != std::string::npos) continue;
    for (const Suggestion& knob : header.suggestions()) {
      if (IsIdentifier(knob.name()))
        kernels[header.kernel()][knob.name()].insert(knob.values().begin(), knob.values().end());
    }
  }
  if (kernels.empty()) return absl::OkStatus();
  std::string text =
      "# Constants that look like knobs. Each run rewrites this file, so edit a copy.\n";
  for (const auto& [kernel, knobs] : kernels) {
    absl::StrAppend(&text, "\n['", kernel, "']\n");
    for (const auto& [name, values] : knobs)
      absl::StrAppend(&text, name, " = [", absl::StrJoin(values, ", "), "]\n");
  }
  return ReplacePrivateFile(
      folder / kSuggestionsFile, [&](WritePiece write) { return write(text); },
      [] { return fs::perms::owner_read | fs::perms::owner_write; });
}

}  // namespace tiletune::workload
