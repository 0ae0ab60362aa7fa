#pragma once

#include <zlib.h>

#include <memory>
#include <streambuf>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace tiletune::workload {

// A file or standard input ("-"), which is decompressed if it is gzipped.
class InputFile final : public std::streambuf {
 public:
  explicit InputFile(const std::string& path);

  // The first bytes of the contents, which are still to be read. Valid only before any are read.
  absl::string_view Start();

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
