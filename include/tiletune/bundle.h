// Bundles, which carry tuned records from one daemon to another. Link tiletune::client.
//
// A bundle is JSON Lines: one answer a line, which is measured or holds a table. Each has its
// bundle_version and the bundle's number of lines, and they are sorted. The same records always
// give the same bytes, and every later release imports them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tiletune/client.h"

namespace tiletune {

// An import reads its whole file before it stores anything, so the number of records is limited.
constexpr int64_t kMaxBundleRecords = 2000000;

// Formats records as the text of a bundle.
std::string FormatBundle(std::vector<v1::Answer> records);

struct ImportSummary {
  int64_t added = 0, replaced = 0, kept = 0, rejected = 0;
  // The reasons for the first 100 rejected lines, each with its file and line number.
  std::vector<std::string> rejections;
  int64_t provisional = 0;            // How many of the added and replaced records are provisional.
  std::vector<std::string> warnings;  // Signs that lines of the bundle are missing.
};

// Imports the bundle at `path`, or standard input for "-". A bad line is counted and left out. A
// file that ends inside a line, is of a later release or lacks whole lines is refused before
// anything is stored. With `allow_partial`, the last of these is imported, with a warning.
absl::StatusOr<ImportSummary> ImportBundle(const Client& client, const std::string& path,
                                           bool allow_partial = false);

}  // namespace tiletune
