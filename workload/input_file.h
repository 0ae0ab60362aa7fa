#pragma once

#include <zlib.h>

#include <memory>
#include <streambuf>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

// A file or standard input ("-"), which is decompressed if it is gzipped. A byte order mark is
// dropped.
class InputFile final : public std::streambuf {
 public:
  explicit InputFile(const std::string& path);

  // The next bytes of the contents, which are still to be read. Valid only until any are read.
  absl::string_view Start();

  // The whole contents, which may have at most `most_bytes`.
  absl::StatusOr<std::string> ReadAll(size_t most_bytes);

  // A file that cannot be read further seems to end. The status then says why.
  const absl::Status& status() const { return status_; }

 private:
  int_type underflow() override;

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::vector<char> buffer_;
  absl::Status status_;
};

}  // namespace tiletune::workload
