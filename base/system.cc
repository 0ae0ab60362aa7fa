#include "base/system.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace tiletune {
namespace {

constexpr absl::string_view kTransientPayload = "tiletune/transient";

}  // namespace

absl::Status ErrnoError(absl::StatusCode code, absl::string_view what) {
  const int error = errno;
  return {code, absl::StrCat(what, ": ", std::generic_category().message(error))};
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

std::filesystem::path SiblingProgram(absl::string_view name) {
  // An error needs no report: starting the sibling program then fails with the program's name.
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / std::string(name);
}

absl::string_view TunerVersion() { return TILETUNE_VERSION; }

absl::Status AsTransient(absl::Status error) {
  error.SetPayload(kTransientPayload, absl::Cord());
  return error;
}

bool IsTransient(const absl::Status& status) {
  return status.GetPayload(kTransientPayload).has_value();
}

int ExitCodeFor(const absl::Status& status) {
  if (IsTransient(status)) return 1;
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kNotFound:
      return 2;
    default:
      return 1;
  }
}

}  // namespace tiletune
