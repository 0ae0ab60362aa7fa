#include "api/output_file.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "api/database_header.h"
#include "api/database_lock.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/unique_fd.h"

namespace tiletune {
namespace {

namespace fs = std::filesystem;

std::string Resolved(const std::string& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

// Whether two paths name one file, which need not exist yet.
bool IsSameFile(const std::string& resolved, const std::string& other) {
  std::error_code ignored;
  return !other.empty() &&
         (resolved == Resolved(other) || fs::equivalent(resolved, other, ignored));
}

// A pipe or a device is never opened, since that could block or take its input.
UniqueFd OpenIfRegular(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC))
                                            : UniqueFd();
}

DatabaseHeader HeaderOf(const std::string& path) {
  return DatabaseHeader::Read(OpenIfRegular(path).get());
}

bool HoldsAnything(const std::string& path) {
  std::error_code missing;
  return fs::file_size(path, missing) > 0 && !missing;
}

// A write-ahead log without a daemon is one that a killed daemon left. SQLite would apply it to any
// file that took the database's place.
bool IsInUse(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path + "-wal", ignored) || DatabaseLockOn(OpenIfRegular(path).get()) != F_UNLCK;
}

}  // namespace

absl::Status RequireHarmlessOutput(const std::string& path, const OutputRules& rules) {
  const std::string file = Resolved(path);
  absl::string_view stem = file;
  const bool is_companion = absl::ConsumeSuffix(&stem, "-wal") ||
                            absl::ConsumeSuffix(&stem, "-shm") ||
                            absl::ConsumeSuffix(&stem, "-journal");
  const auto is_input = [&](const std::string& name) {
    return std::ranges::any_of(rules.inputs,
                               [&](const std::string& input) { return IsSameFile(name, input); });
  };
  const auto refusal = [&](absl::string_view what, absl::string_view way_out = "") {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " is ", what, ", and was left untouched; choose another name", way_out));
  };
  if (is_companion && (HeaderOf(std::string(stem)).is_sqlite || is_input(std::string(stem))))
    return refusal("part of a database");
  const DatabaseHeader header = HeaderOf(file);
  if (IsInUse(file) || (header.is_sqlite && is_input(file))) return refusal("a database in use");
  if (is_input(file)) return refusal("an input of this command");
  if (!rules.is_backup) return header.is_sqlite ? refusal("a database") : absl::OkStatus();
  if (rules.force || !HoldsAnything(file) || header.application_id == kBackupId)
    return absl::OkStatus();
  return refusal(header.is_sqlite ? "a database and no backup" : "no backup", ", or give --force");
}

absl::Status WriteOutput(const std::string& path, absl::string_view text,
                         const OutputRules& rules) {
  TT_RETURN_IF_ERROR(RequireHarmlessOutput(path, rules));
  if (text.empty() && HoldsAnything(path)) {
    return absl::InvalidArgumentError("there are no records to write, so " + path +
                                      " was left untouched");
  }
  return ReplaceFile(path, text);
}

}  // namespace tiletune
