#include "tiletune/bundle.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "api/limits.h"
#include "api/stable_bytes.h"
#include "base/line_reader.h"
#include "base/status_macros.h"

namespace tiletune {
namespace {

// An import counts every rejected line, and gives the reasons of only this many.
constexpr size_t kRejectionsListed = 100;
// An import sends its records in calls of about this size, each of which ends well within the
// timeout.
constexpr size_t kBytesPerCall = size_t{2} << 20;
// The daemon checks each size of a table, which takes up to a second.
constexpr size_t kTablesPerCall = 8;

struct Line {
  int64_t number;
  std::string record;  // The serialised Answer, which takes far less memory than a parsed one.
};

// A line's bundle_version is searched for as text, since a later format need not parse as an
// Answer.
int32_t VersionOf(absl::string_view line) {
  constexpr absl::string_view kField = "\"bundle_version\"";
  const size_t field = line.find(kField);
  if (field == absl::string_view::npos) return kBundleVersion;
  line.remove_prefix(std::min(line.find_first_not_of(": ", field + kField.size()), line.size()));
  int32_t version = 0;
  return absl::SimpleAtoi(line.substr(0, line.find_first_of(",}")), &version) ? version : 0;
}

// Whether a line opens more braces than it closes, as one that was cut short does.
bool IsCutShort(absl::string_view line) {
  return std::ranges::count(line, '{') > std::ranges::count(line, '}');
}

class Importer {
 public:
  explicit Importer(const std::string& path) : path_(path) {}

  absl::Status Read() {
    int64_t cut_line = 0;
    const auto read_line = [&](absl::string_view line, int64_t number) {
      if (VersionOf(line) > kBundleVersion) {
        return absl::InvalidArgumentError(absl::StrCat(
            "bundle_version ", VersionOf(line), " needs a later release; nothing was imported"));
      }
      if (std::ssize(lines_) + summary_.rejected == kMaxBundleRecords) {
        return absl::ResourceExhaustedError(
            absl::StrCat("a bundle may have at most ", kMaxBundleRecords, " records"));
      }
      v1::Answer record;
      const absl::Status parsed = ParseJson(line, record);
      cut_line = !parsed.ok() && IsCutShort(line) ? number : 0;
      if (parsed.ok()) {
        if (record.bundle_lines() > 0) ++lines_by_count_[record.bundle_lines()];
        lines_.push_back({.number = number, .record = record.SerializeAsString()});
      } else {
        Reject(number, parsed.message());
      }
      return absl::OkStatus();
    };
    TT_RETURN_IF_ERROR(ForEachLine(path_, read_line));
    WarnOfMissingLines();
    if (cut_line == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        path_, ":", cut_line, ": the file is truncated inside a record; nothing was imported"));
  }

  absl::StatusOr<ImportSummary> Send(const Client& client) {
    for (std::span<const Line> rest = lines_; !rest.empty();) {
      v1::ImportRequest request;
      size_t bytes = 0;
      for (const Line& line : rest) {
        std::ignore = request.add_records()->ParseFromString(line.record);
        bytes += line.record.size() +
                 (request.records().rbegin()->has_table() ? kBytesPerCall / kTablesPerCall : 0);
        if (bytes >= kBytesPerCall || request.records_size() == kMaxBatch) break;
      }
      TT_ASSIGN_OR_RETURN(const v1::ImportResponse response, client.Import(request));
      summary_.added += response.added();
      summary_.replaced += response.replaced();
      summary_.kept += response.kept();
      summary_.provisional += response.provisional();
      for (const v1::Rejection& rejection : response.rejections()) {
        Reject(rest[std::min<size_t>(rejection.index(), rest.size() - 1)].number,
               rejection.reason());
      }
      rest = rest.subspan(request.records_size());
    }
    return summary_;
  }

 private:
  // Joined bundles are whole if, for each count, the lines that state it are a multiple of it.
  void WarnOfMissingLines() {
    if (lines_.empty() && summary_.rejected == 0)
      summary_.warnings.push_back(path_ + " holds no records");
    for (const auto& [count, lines] : lines_by_count_) {
      if (lines % count == 0 || summary_.warnings.size() == kRejectionsListed) continue;
      summary_.warnings.push_back(absl::StrCat(
          path_, " has ", lines % count, " of the ", count,
          " lines that its bundle was written with; unless it was edited, it has been cut"));
    }
  }

  void Reject(int64_t line, absl::string_view reason) {
    ++summary_.rejected;
    if (summary_.rejections.size() == kRejectionsListed) return;
    summary_.rejections.push_back(absl::StrCat(path_, ":", line, ": ", reason));
  }

  const std::string& path_;
  std::vector<Line> lines_;
  // For each value of bundle_lines, how many of the bundle's lines state that value.
  std::map<int32_t, int64_t> lines_by_count_;
  ImportSummary summary_;
};

}  // namespace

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

absl::StatusOr<ImportSummary> ImportBundle(const Client& client, const std::string& path) {
  Importer importer(path);
  TT_RETURN_IF_ERROR(importer.Read());
  return importer.Send(client);
}

}  // namespace tiletune
