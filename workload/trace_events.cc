#include "workload/trace_events.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "rapidjson/error/en.h"
#include "rapidjson/reader.h"
#include "workload/model/json_file.h"

namespace tiletune::workload {
namespace {

// Limits the memory that one event, or one value outside the events, may take.
constexpr size_t kMaxEventBytes = size_t{16} << 20;
// Far beyond any trace. The cap keeps the sum of a trace's times finite.
constexpr double kLongestEventUs = 1e18;

// A RapidJSON stream, which seems to end if it is read too far past the last Mark.
class Stream {
 public:
  using Ch = char;

  explicit Stream(std::streambuf& file) : file_(file) {}

  char Peek() const {
    const int byte = file_.sgetc();
    return byte == EOF || IsOverrun() ? '\0' : static_cast<char>(byte);
  }
  char Take() {
    const char byte = Peek();
    file_.sbumpc();
    ++offset_;
    if (byte == '\n') ++line_;
    return byte;
  }
  size_t Tell() const { return offset_; }
  // The parser needs these declared, but calls them only when it parses in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*byte*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

  void Mark() { mark_ = offset_; }
  bool IsOverrun() const { return offset_ - mark_ > kMaxEventBytes; }
  int64_t line() const { return line_; }

 private:
  std::streambuf& file_;
  size_t offset_ = 0, mark_ = 0;
  int64_t line_ = 1;
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON dispatches statically.
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  using Visit = absl::FunctionRef<void(const TraceEvent&, int64_t)>;

  Handler(Stream& stream, Visit visit) : stream_(stream), visit_(visit) {}

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (depth_ == 1) is_in_events_ = absl::string_view(text, size) == "traceEvents";
    if (!is_in_events_) stream_.Mark();
    key_.assign(text, size);
    return true;
  }

  // Numbers come here as text too, since some profilers write them in quotes.
  bool String(const char* start, rapidjson::SizeType size, bool /*copy*/) {
    const absl::string_view text = absl::StripAsciiWhitespace({start, size});
    if (is_in_events_ && depth_ == kEvent) SetMember(text);
    if (double id = 0;
        IsAt(kArgument, "correlation") && absl::SimpleAtod(text, &id) && id >= 0 && id < 0x1p63)
      event_.correlation = static_cast<int64_t>(id);
    if (IsAt(kArgument, "Task Type")) event_.task_type = std::string(text);
    if (IsAt(kArgument, "Input type") || IsAt(kArgument, "Input Dims")) SetListFromText(text);
    if (IsAt(kList, "Input type")) event_.types.emplace_back(text);
    if (IsAt(kList, "Concrete Inputs")) event_.scalars.emplace_back(text);
    std::vector<std::vector<double>>* lists = ListsAt(kList + 1);
    if (double number = 0; lists != nullptr && !lists->empty() && absl::SimpleAtod(text, &number))
      lists->back().push_back(number);
    return true;
  }

  bool StartObject() {
    if (++depth_ > kDeepestJson) {
      status_ = absl::InvalidArgumentError(
          absl::StrCat("it is nested deeper than the limit of ", kDeepestJson));
    }
    return status_.ok();
  }

  bool StartArray() {
    // A bare array of events is read as if it stood under "traceEvents".
    if (depth_ == 0) {
      depth_ = 1;
      is_in_events_ = true;
    }
    if (std::vector<std::vector<double>>* lists = ListsAt(kList)) lists->emplace_back();
    return StartObject();
  }

  bool EndObject(rapidjson::SizeType /*members*/) {
    if (depth_-- == kEvent && is_in_events_) {
      event_.thread = absl::StrCat(std::exchange(process_, ""), " ", event_.thread);
      visit_(event_, stream_.line());
      event_ = {};
      stream_.Mark();
    }
    return true;
  }

  bool EndArray(rapidjson::SizeType /*elements*/) { return --depth_ >= 0; }

  const absl::Status& status() const { return status_; }

 private:
  // The depths of an event's members, of those of its "args", and of the items of a list there.
  static constexpr int kEvent = 3;
  static constexpr int kArgument = 4;
  static constexpr int kList = 5;

  // torch_npu writes a list as one text, such as "8,64;\r\n64,32".
  void SetListFromText(absl::string_view text) {
    // No operator has more, and each item takes far more memory than its text.
    constexpr int kMostItems = 64;
    if (text.empty()) return;
    for (const absl::string_view item : absl::StrSplit(text, absl::MaxSplits(';', kMostItems))) {
      if (key_ == "Input type") {
        event_.types.emplace_back(absl::StripAsciiWhitespace(item));
        continue;
      }
      std::vector<double>& sizes = event_.sizes.emplace_back();
      for (const absl::string_view size : absl::StrSplit(item, ',', absl::SkipWhitespace())) {
        if (!absl::SimpleAtod(size, &sizes.emplace_back())) sizes.back() = std::nan("");
      }
    }
  }

  void SetMember(absl::string_view text) {
    if (key_ == "ph") event_.phase = std::string(text);
    if (key_ == "id") event_.id = std::string(text);
    if (key_ == "name") event_.name = std::string(text);
    if (key_ == "cat") event_.category = std::string(text);
    if (key_ == "pid") process_ = std::string(text);
    if (key_ == "tid") event_.thread = std::string(text);
    double number = 0;
    if ((key_ != "ts" && key_ != "dur") || !absl::SimpleAtod(text, &number) ||
        !std::isfinite(number))
      return;
    if (key_ == "ts") event_.start_us = number;
    if (key_ == "dur") event_.duration_us = std::clamp(number, 0.0, kLongestEventUs);
  }

  bool IsAt(int depth, absl::string_view key) const {
    return is_in_events_ && depth_ == depth && key_ == key;
  }

  std::vector<std::vector<double>>* ListsAt(int depth) {
    return IsAt(depth, "Input Dims")      ? &event_.sizes
           : IsAt(depth, "Input Strides") ? &event_.strides
                                          : nullptr;
  }

  Stream& stream_;
  Visit visit_;
  int depth_ = 0;
  bool is_in_events_ = false;
  std::string key_;
  std::string process_;
  TraceEvent event_;
  absl::Status status_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

absl::Status ForEachEvent(std::streambuf& file,
                          absl::FunctionRef<void(const TraceEvent&, int64_t)> visit) {
  constexpr unsigned kFlags = rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseCommentsFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseTrailingCommasFlag;
  Stream stream(file);
  Handler handler(stream, visit);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, handler);
  absl::Status status = handler.status();
  if (stream.IsOverrun()) {
    status.Update(absl::ResourceExhaustedError("an event is larger than the limit of 16 MiB"));
  } else if (!result) {
    status.Update(absl::InvalidArgumentError(
        absl::StrCat("bad JSON: ", rapidjson::GetParseError_En(result.Code()))));
  }
  return WithContext(absl::StrCat("line ", stream.line()), status);
}

}  // namespace tiletune::workload
