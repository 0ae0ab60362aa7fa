#include "workload/input_file.h"

#include "absl/strings/str_cat.h"
#include "base/system.h"

namespace tiletune::workload {
namespace {

constexpr size_t kBufferBytes = size_t{64} << 10;
// Traces shrink about 20 times. A file that expands far more would take long to read for its size.
constexpr int64_t kMostExpansion = 500;
constexpr int64_t kFreeBytes = int64_t{64} << 20;

}  // namespace

InputFile::InputFile(const std::string& path)
    : path_(path),
      file_(gzopen(path == "-" ? "/dev/stdin" : path.c_str(), "rbe"), gzclose),
      buffer_(kBufferBytes) {
  if (!file_) status_ = ErrnoError(absl::StatusCode::kInvalidArgument, "cannot read " + path);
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
