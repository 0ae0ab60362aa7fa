#include "tiletune/bundle.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "answers/bundle_file.h"
#include "api/limits.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

// An import sends its records in calls of about this size, each of which ends well within the
// timeout.
constexpr size_t kBytesPerCall = size_t{2} << 20;
// The daemon checks each size of a table, which takes up to a second.
constexpr size_t kTablesPerCall = 8;

v1::ImportRequest FirstRequestOf(std::span<const BundleFile::Line> lines) {
  v1::ImportRequest request;
  size_t bytes = 0;
  for (const BundleFile::Line& line : lines) {
    v1::Answer& record = *request.add_records();
    std::ignore = record.ParseFromString(line.record);
    bytes += line.record.size() + (record.has_table() ? kBytesPerCall / kTablesPerCall : 0);
    if (bytes >= kBytesPerCall || request.records_size() == kMaxBatch) break;
  }
  return request;
}

}  // namespace

absl::StatusOr<ImportSummary> ImportBundle(const Client& client, const std::string& path,
                                           bool allow_partial) {
  TT_ASSIGN_OR_RETURN(BundleFile file, ReadBundle(path, allow_partial));
  ImportSummary summary = {.warnings = file.warnings};
  for (std::span<const BundleFile::Line> rest = file.lines; !rest.empty();) {
    const v1::ImportRequest request = FirstRequestOf(rest);
    TT_ASSIGN_OR_RETURN(const v1::ImportResponse response, client.Import(request));
    summary.added += response.added();
    summary.replaced += response.replaced();
    summary.kept += response.kept();
    summary.provisional += response.provisional();
    for (const v1::Rejection& rejection : response.rejections()) {
      file.rejected.Add(rest[std::min<size_t>(rejection.index(), rest.size() - 1)].number,
                        rejection.reason());
    }
    rest = rest.subspan(request.records_size());
  }
  summary.rejected = file.rejected.count();
  summary.rejections = file.rejected.reasons();
  return summary;
}

}  // namespace tiletune
