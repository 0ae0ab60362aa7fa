#include "workload/input_file.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/line_reader.h"
#include "base/system.h"

namespace tiletune::workload {
namespace {

// Start must show a whole line, to tell a line of JSON Lines from a configuration.
constexpr size_t kBufferBytes = kMaxLineBytes;
// Traces shrink about 20 times. A file that expands far more would take long to read for its size.
constexpr int64_t kMostExpansion = 500;
constexpr int64_t kFreeBytes = int64_t{64} << 20;

}  // namespace

InputFile::InputFile(const std::string& path)
    : path_(path),
      file_(gzopen(path == "-" ? "/dev/stdin" : path.c_str(), "rbe"), gzclose),
      buffer_(kBufferBytes) {
  if (!file_) status_ = ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
  constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (absl::StartsWith(Start(), kByteOrderMark)) gbump(static_cast<int>(kByteOrderMark.size()));
}

absl::StatusOr<std::string> InputFile::ReadAll(size_t most_bytes) {
  std::string text;
  for (absl::string_view part = Start(); !part.empty(); part = Start()) {
    if (text.size() + part.size() > most_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat(path_, " is larger than the limit of ", most_bytes >> 20, " MiB"));
    }
    absl::StrAppend(&text, part);
    gbump(static_cast<int>(part.size()));
  }
  if (!status_.ok()) return status_;
  return text;
}

absl::string_view InputFile::Start() {
  sgetc();
  return {gptr(), static_cast<size_t>(egptr() - gptr())};
}

InputFile::int_type InputFile::underflow() {
  if (!status_.ok()) return traits_type::eof();
  const int bytes = gzread(file_.get(), buffer_.data(), kBufferBytes);
  int error = Z_OK;
  const char* message = gzerror(file_.get(), &error);
  // A pipe has no offset, and its writer sets the pace.
  const int64_t stored = gzoffset(file_.get());
  if (error != Z_OK) {
    status_ = absl::InvalidArgumentError(absl::StrCat("cannot read ", message));
  } else if (stored >= 0 && gztell(file_.get()) > kFreeBytes + kMostExpansion * stored) {
    status_ = absl::ResourceExhaustedError(
        absl::StrCat(path_, " expands more than the limit of ", kMostExpansion, " times"));
  }
  if (bytes <= 0 || !status_.ok()) return traits_type::eof();
  setg(buffer_.data(), buffer_.data(), buffer_.data() + bytes);
  return traits_type::to_int_type(buffer_.front());
}

}  // namespace tiletune::workload
