#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "api/limits.h"
#include "api/stable_bytes.h"
#include "tiletune/bundle.h"

namespace tiletune {

std::string FormatBundle(std::vector<v1::Answer> records) {
  absl::flat_hash_set<std::string> seen;
  std::erase_if(records, [&](v1::Answer& record) {
    record.set_bundle_version(kBundleVersion);
    record.clear_bundle_lines();
    return !seen.insert(StableBytesOf(record)).second;
  });
  // Records are printed this many at a time, which is quick and takes little memory.
  constexpr int kPrintedTogether = 500;
  std::vector<std::string> lines;
  v1::ListRecordsResponse page;
  for (v1::Answer& record : records) {
    record.set_bundle_lines(static_cast<int32_t>(records.size()));
    const bool is_last = &record == &records.back();
    *page.add_records() = std::move(record);
    if (page.records_size() < kPrintedTogether && !is_last) continue;
    for (std::string& line : ToJsonLines(std::exchange(page, {})))
      lines.push_back(std::move(line) + '\n');
  }
  std::ranges::sort(lines);
  return absl::StrJoin(lines, "");
}

}  // namespace tiletune
