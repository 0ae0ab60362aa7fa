#include <map>

#include "absl/strings/str_cat.h"
#include "answers/bundle_file.h"
#include "api/json.h"
#include "api/limits.h"
#include "base/line_reader.h"
#include "base/status_macros.h"
#include "rapidjson/reader.h"
#include "tiletune/bundle.h"

namespace tiletune {
namespace {

// Every rejected line is counted, and only this many keep their reasons.
constexpr size_t kRejectionsListed = 100;
// Protobuf takes far longer to start parsing than to parse a record, so lines are parsed together,
// in about this many bytes. A bad line makes each of its batch be parsed alone.
constexpr size_t kBytesParsedTogether = size_t{128} << 10;

// Finds the two fields that describe a line's bundle. They are read apart from the record, since a
// later format need not parse as an Answer.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON calls these by name.
struct FormatFields : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, FormatFields> {
  bool Default() {
    next = nullptr;
    return true;
  }
  bool StartObject() {
    ++open_objects;
    return Default();
  }
  bool EndObject(rapidjson::SizeType /*members*/) { return --open_objects >= 0; }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const absl::string_view name(text, size);
    next = name == "bundle_version" ? &version : name == "bundle_lines" ? &lines : nullptr;
    return true;
  }
  bool Uint(unsigned value) {
    if (next != nullptr) *next = value;
    return Default();
  }

  int64_t version = 0;
  int64_t lines = 0;
  int64_t open_objects = 0;
  int64_t* next = nullptr;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

class BundleReader {
 public:
  explicit BundleReader(const std::string& path)
      : path_(path), file_{.rejected = RejectedLines(path)} {}

  absl::StatusOr<BundleFile> Read(bool may_lack_lines) {
    TT_RETURN_IF_ERROR(ForEachLine(
        path_, [&](absl::string_view line, int64_t number) { return Add(line, number); }));
    ParseBatch();
    if (cut_line_ != 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(path_, ":", cut_line_,
                       ": the file is truncated inside a record, or its last line is damaged"));
    }
    if (count_ == 0) file_.warnings.push_back(path_ + " holds no records");
    if (const std::string lack = DescribeLack(); !lack.empty()) {
      if (!may_lack_lines) {
        return absl::InvalidArgumentError(
            lack + "; if it was edited on purpose, `tiletune import --allow-partial` takes it");
      }
      file_.warnings.push_back(lack);
    }
    return std::move(file_);
  }

 private:
  absl::Status Add(absl::string_view line, int64_t number) {
    if (++count_ > kMaxBundleRecords) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a bundle may have at most ", kMaxBundleRecords, " records"));
    }
    std::string text(line);
    FormatFields fields;
    rapidjson::StringStream stream(text.c_str());
    const bool is_json =
        !rapidjson::Reader().Parse<rapidjson::kParseIterativeFlag>(stream, fields).IsError();
    if (fields.version > kBundleVersion) {
      return absl::InvalidArgumentError(
          absl::StrCat("bundle_version ", fields.version, " needs a later release"));
    }
    cut_line_ = fields.open_objects > 0 ? number : 0;
    if (is_json && fields.lines > 0) ++lines_by_count_[fields.lines];
    if (!is_json) {
      ++damaged_;
      ParseBatch();
    }
    batch_bytes_ += text.size();
    batch_.push_back({.number = number, .record = std::move(text)});
    if (!is_json || batch_bytes_ >= kBytesParsedTogether) ParseBatch();
    return absl::OkStatus();
  }

  void ParseBatch() {
    v1::ExportResponse page;
    std::string list;
    for (const BundleFile::Line& line : batch_)
      absl::StrAppend(&list, list.empty() ? "" : ",", line.record);
    const bool are_parsed = batch_.size() > 1 &&
                            ParseJson(absl::StrCat("{\"records\":[", list, "]}"), page).ok() &&
                            page.records_size() == std::ssize(batch_);
    for (int i = 0; const BundleFile::Line& line : batch_) {
      v1::Answer alone;
      const absl::Status parsed = are_parsed ? absl::OkStatus() : ParseJson(line.record, alone);
      if (parsed.ok()) {
        const v1::Answer& record = are_parsed ? page.records(i++) : alone;
        file_.lines.push_back({.number = line.number, .record = record.SerializeAsString()});
      } else {
        file_.rejected.Add(line.number, parsed.message());
      }
    }
    batch_.clear();
    batch_bytes_ = 0;
  }

  // Joined bundles are whole if, for each count, the lines that state it are a multiple of it. A
  // damaged line cannot state its count, and is reported by itself.
  std::string DescribeLack() const {
    int64_t spare = damaged_;
    for (const auto& [count, lines] : lines_by_count_) {
      spare -= (count - lines % count) % count;
      if (spare >= 0) continue;
      return absl::StrCat(path_, " has ", lines % count, " of the ", count,
                          " lines that its bundle was written with, so it has been cut");
    }
    return "";
  }

  const std::string& path_;
  BundleFile file_;
  std::vector<BundleFile::Line> batch_;  // Lines that are still text.
  size_t batch_bytes_ = 0;
  int64_t count_ = 0;
  int64_t damaged_ = 0;
  int64_t cut_line_ = 0;
  // For each value of bundle_lines, how many of the bundle's lines state that value.
  std::map<int64_t, int64_t> lines_by_count_;
};

}  // namespace

void RejectedLines::Add(int64_t line, absl::string_view reason) {
  ++count_;
  if (reasons_.size() < kRejectionsListed)
    reasons_.push_back(absl::StrCat(path_, ":", line, ": ", reason));
}

absl::StatusOr<BundleFile> ReadBundle(const std::string& path, bool may_lack_lines) {
  return BundleReader(path).Read(may_lack_lines);
}

}  // namespace tiletune
