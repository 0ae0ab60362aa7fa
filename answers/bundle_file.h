// Reads bundles, whose format <tiletune/bundle.h> describes. FormatBundle, in that header, is the
// writer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune {

// The lines of a bundle that cannot be used.
class RejectedLines {
 public:
  explicit RejectedLines(std::string path) : path_(std::move(path)) {}

  void Add(int64_t line, absl::string_view reason);

  int64_t count() const { return count_; }
  // The reasons of the first lines, each with its file and line number.
  const std::vector<std::string>& reasons() const { return reasons_; }

 private:
  std::string path_;
  int64_t count_ = 0;
  std::vector<std::string> reasons_;
};

struct BundleFile {
  struct Line {
    int64_t number;
    std::string record;  // The serialised Answer, which takes far less memory than a parsed one.
  };

  std::vector<Line> lines;
  RejectedLines rejected;
  std::vector<std::string> warnings;
};

// Reads the bundle at `path`, or standard input for "-". Its records are not yet checked. Fails for
// a file of a later format, one that ends inside a line and, unless `may_lack_lines`, one that has
// fewer lines than it was written with.
absl::StatusOr<BundleFile> ReadBundle(const std::string& path, bool may_lack_lines = false);

}  // namespace tiletune
