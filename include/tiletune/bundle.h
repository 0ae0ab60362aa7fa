// A bundle is JSON Lines: one measured answer a line, each with its bundle_version, sorted.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tiletune/client.h"

namespace tiletune {

constexpr int64_t kMaxBundleRecords = 2000000;

// The text of a bundle of these records.
std::string FormatBundle(std::vector<v1::Answer> records);

struct ImportSummary {
  int64_t added = 0, replaced = 0, kept = 0, rejected = 0;
  std::vector<std::string> rejections;  // The first 100, each with its file and line.
};

// A bad line is counted and left out. A file that is cut short or of a later release is refused
// before anything is stored.
absl::StatusOr<ImportSummary> ImportBundle(const Client& client, const std::string& path);

}  // namespace tiletune
