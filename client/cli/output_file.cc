#include "client/cli/output_file.h"

#include <fcntl.h>

#include <array>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "api/database_lock.h"
#include "base/unique_fd.h"

namespace tiletune::cli {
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

bool IsDatabase(const std::string& path) {
  std::array<char, 16> header{};
  return read(OpenIfRegular(path).get(), header.data(), header.size()) > 0 &&
         absl::StartsWith({header.data(), header.size()}, "SQLite format 3");
}

// A write-ahead log without a daemon is one that a killed daemon left. SQLite would apply it to any
// file that took the database's place.
bool IsInUse(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path + "-wal", ignored) || DatabaseLockOn(OpenIfRegular(path).get()) != F_UNLCK;
}

}  // namespace

absl::Status RequireHarmlessOutput(const Invocation& invocation) {
  if (invocation.out.empty() || invocation.out == "-") return absl::OkStatus();
  const std::string path = Resolved(invocation.out);
  absl::string_view stem = path;
  const bool is_companion = absl::ConsumeSuffix(&stem, "-wal") ||
                            absl::ConsumeSuffix(&stem, "-shm") ||
                            absl::ConsumeSuffix(&stem, "-journal");
  const auto refusal = [&](absl::string_view what) {
    return absl::InvalidArgumentError(absl::StrCat(
        invocation.out, " is ", what, ", and was left untouched; choose another name"));
  };
  if (is_companion &&
      (IsDatabase(std::string(stem)) || IsSameFile(std::string(stem), invocation.db)))
    return refusal("part of a database");
  if (IsSameFile(path, invocation.db) || IsInUse(path)) return refusal("a database in use");
  return IsDatabase(path) && invocation.command != "backup" ? refusal("a database")
                                                            : absl::OkStatus();
}

}  // namespace tiletune::cli
