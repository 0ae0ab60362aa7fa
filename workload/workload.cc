#include "workload/workload.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "re2/re2.h"
#include "tiletune/v1/service.pb.h"
#include "workload/input_file.h"
#include "workload/model/config.h"
#include "workload/model/safetensors.h"
#include "workload/other_formats.h"
#include "workload/readers.h"
#include "workload/record.h"

namespace tiletune {
namespace {

using workload::Builder;
using workload::Cells;
using workload::CsvSplitter;

// A table may have a title above its header, but a file with no header by this line is refused.
constexpr int kMostLinesAboveHeader = 100;

// Reads a line that holds an answer, a query or a miss, as --json prints them.
absl::Status ReadJsonLine(absl::string_view line, Builder& builder) {
  if (v1::Miss miss; absl::StrContains(line, "\"query\"")) {
    TT_RETURN_IF_ERROR(ParseJson(line, miss));
    return builder.Add(
        {.query = miss.query(), .weight = static_cast<double>(miss.count()), .name = kMissName});
  }
  v1::Answer answer;
  TT_RETURN_IF_ERROR(ParseJson(line, answer));
  return builder.Add({.query = KeyOf(answer)});
}

// A spreadsheet's error in a row's first cell starts with # too, and must not hide the row.
bool IsHashComment(absl::string_view text) {
  static const RE2 error("^#(N/A|DIV/0!|(REF|VALUE|NUM|NULL|SPILL)!|NAME\\?)");
  return text.front() == '#' && !RE2::PartialMatch({text.data(), text.size()}, error);
}

// Takes a file line by line, and hands it to the reader that its first lines call for.
class Dispatcher {
 public:
  explicit Dispatcher(Builder& builder) : builder_(builder), grids_(builder) {}

  absl::Status Feed(absl::string_view line, int64_t number) {
    builder_.set_line(number);
    const absl::string_view text = absl::StripAsciiWhitespace(line);
    if (format_ == Format::kUnknown && IsComment(text)) return absl::OkStatus();
    if (format_ == Format::kUnknown && unrecognised_ == 0 && text.front() == '{') {
      format_ = Format::kJsonLines;
    }
    if (format_ == Format::kJsonLines) return ReadJsonLine(text, builder_);
    if (IsHashComment(text) && (table_ == nullptr || table_->Finish().ok()))
      return absl::OkStatus();
    return table_ != nullptr ? table_->Feed(line) : LookForHeader(line, number);
  }

  absl::Status Finish() {
    if (format_ == Format::kUnknown) return Unrecognised();
    if (table_ != nullptr) TT_RETURN_IF_ERROR(table_->Finish());
    return grids_.Flush();
  }

 private:
  enum class Format { kUnknown, kJsonLines, kTable };

  // Recognises the comments of C and of JSON, which may name m, n and k and yet are no header.
  bool IsComment(absl::string_view text) {
    const bool is_in_block = is_in_comment_ || absl::StartsWith(text, "/*");
    is_in_comment_ = is_in_block && !absl::StrContains(text, "*/");
    return is_in_block || absl::StartsWith(text, "//");
  }

  absl::Status Unrecognised() const {
    return absl::InvalidArgumentError(
        absl::StrCat("from line ", first_line_,
                     " on, this is no workload: expected a CSV with the columns m, n and k (or "
                     "shape), a model's config.json, an Ascend profile, a PyTorch trace, "
                     "TraceLens's GEMM.csv or a TunableOp file"));
  }

  absl::Status LookForHeader(absl::string_view line, int64_t number) {
    for (const char separator : {',', ';', '\t', '|'}) {
      Cells row;
      TT_RETURN_IF_ERROR(CsvSplitter(separator, [&](const Cells& cells) {
                           row = cells;
                           return absl::OkStatus();
                         }).Feed(line));
      TT_ASSIGN_OR_RETURN(CsvSplitter::Visit reader, workload::ProfileReader(row, builder_));
      if (!reader) reader = workload::TraceLensReader(row, builder_);
      if (!reader) {
        TT_ASSIGN_OR_RETURN(reader, workload::NativeReader(row, grids_, builder_));
      }
      const bool headless = !reader && workload::IsTunableOpRow(row);
      if (headless) {
        reader = [this](const Cells& cells) { return workload::ReadTunableOpRow(cells, builder_); };
      }
      if (!reader) continue;
      format_ = Format::kTable;
      table_ = std::make_unique<CsvSplitter>(separator, std::move(reader));
      return headless ? table_->Feed(line) : absl::OkStatus();
    }
    if (unrecognised_ == 0) first_line_ = number;
    return ++unrecognised_ > kMostLinesAboveHeader ? Unrecognised() : absl::OkStatus();
  }

  Builder& builder_;
  workload::Grids grids_;
  bool is_in_comment_ = false;
  Format format_ = Format::kUnknown;
  int unrecognised_ = 0;
  int64_t first_line_ = 1;
  std::unique_ptr<CsvSplitter> table_;
};

// Leaves out, with a note, the problems that their stock operator cannot take. A model always has
// some, such as its softmaxes, and they are no reason to leave the others untuned.
void DropWhatStockCannotTune(Workload& workload) {
  std::map<std::string, int> reasons;
  std::erase_if(workload.items, [&](const WorkItem& item) {
    const StockOperator* stock = FindStockOperator(item.query.kernel());
    if (stock == nullptr) return false;
    const absl::Status tunable = stock->RequireTunable(item.query.problem());
    if (!tunable.ok()) ++reasons[std::string(tunable.message())];
    return !tunable.ok();
  });
  for (const auto& [reason, count] : reasons) {
    workload.is_partial = true;
    workload.notes.push_back(absl::StrCat("skipped ", count, " of the problems: ", reason));
  }
}

// A file's start without the blank lines and the comments at its top.
absl::string_view WithoutPreamble(absl::string_view start) {
  static const RE2 preamble(R"((?:\s|(?:#|//)[^\r\n]*|(?s:/\*.*?\*/))*)", RE2::Latin1);
  re2::StringPiece rest(start.data(), start.size());
  RE2::Consume(&rest, preamble);
  return {rest.data(), rest.size()};
}

// Tells a model's configuration from JSON Lines, and from JSON in UTF-16.
bool IsConfig(absl::string_view json) {
  const absl::string_view line = json.substr(0, json.find_first_of("\r\n"));
  return absl::StartsWith(line, "{") && !absl::StrContains(line, "\"problem\"") &&
         !absl::StrContains(line, '\0');
}

absl::Status ReadContents(workload::InputFile& file, const std::filesystem::path& path,
                          Builder& builder) {
  TT_RETURN_IF_ERROR(WithContext(path.string(), workload::RefuseOtherFormats(file.Start())));
  const absl::string_view start = WithoutPreamble(file.Start());
  if (workload::IsTrace(start))
    return WithContext(path.string(), workload::ReadTrace(file, builder));
  if (IsConfig(start)) {
    const auto preamble = static_cast<ptrdiff_t>(file.Start().size() - start.size());
    TT_ASSIGN_OR_RETURN(std::string json, file.ReadAll(workload::kMaxConfigBytes));
    // The preamble's line ends stay, so that the parser's errors name the right line.
    std::replace_if(json.begin(), json.begin() + preamble, [](char c) { return c != '\n'; }, ' ');
    // Only a model's own config.json is sure to belong with the files beside it.
    const std::string folder = path.filename() == "config.json" ? ("." / path).parent_path() : "";
    return WithContext(path.string(), workload::ReadModel(json, folder, builder));
  }
  Dispatcher dispatcher(builder);
  std::istream stream(&file);
  TT_RETURN_IF_ERROR(ForEachLine(stream, path, [&](absl::string_view line, int64_t number) {
    return dispatcher.Feed(line, number);
  }));
  return WithContext(path.string(), dispatcher.Finish());
}

absl::Status ReadFile(const std::filesystem::path& path, Builder& builder) {
  workload::InputFile file(path);
  const absl::Status status = ReadContents(file, path, builder);
  return file.status().ok() ? status : file.status();
}

absl::Status ReadPath(const std::filesystem::path& path, Builder& builder) {
  if (workload::IsRecord(path)) return workload::ReadRecord(path, builder);
  if (builder.options().widen || !builder.options().knobs.empty()) {
    return absl::InvalidArgumentError(
        "--widen and --knobs need a record, as `tiletune run --record` makes");
  }
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::filesystem::path folder = is_folder ? path : ("." / path).parent_path();
  TT_ASSIGN_OR_RETURN(const std::vector<std::string> files, workload::CheckpointFiles(path));
  if (!files.empty()) return workload::ReadCheckpoint(files, folder, builder);
  if (is_folder && !std::filesystem::exists(path / "config.json", ignored)) {
    return absl::InvalidArgumentError(
        path.string() +
        " is no record, and has neither a model's safetensors nor its config.json; GGUF, ONNX and "
        "PyTorch's own "
        "checkpoints are not read, and a profile or a trace is given as a file");
  }
  if (path.filename() != "config.json" && absl::EndsWith(path.string(), "config.json") &&
      std::filesystem::exists(folder / "quant_model_description.json", ignored)) {
    builder.Note(
        "ignored: quant_model_description.json, which counts only beside a file called "
        "config.json");
  }
  return ReadFile(is_folder ? path / "config.json" : path, builder);
}

}  // namespace

absl::StatusOr<Workload> ReadWorkload(const std::string& path, const WorkloadOptions& options) {
  if (std::min({options.tensor_parallel, options.context.value_or(1),
                options.expert_parallel.value_or(1), options.sampled.value_or(1)}) < 1) {
    return absl::InvalidArgumentError("--tp, --ep, --sampled and --context must be at least 1");
  }
  Builder builder(options);
  TT_RETURN_IF_ERROR(ReadPath(path, builder));
  Workload workload = std::move(builder).Finish();
  DropWhatStockCannotTune(workload);
  // A file whose rows were all skipped is an error, so that `--require-measured` cannot pass on it.
  if (workload.items.empty() && !workload.notes.empty() && !workload::IsRecord(path)) {
    return absl::InvalidArgumentError(absl::StrCat(path, " has no ", OperatorNames(), " to use; ",
                                                   absl::StrJoin(workload.notes, "; ")));
  }
  return workload;
}

std::vector<WorkItem> ShardOf(std::vector<WorkItem> items, int index, int count) {
  std::vector<std::tuple<double, std::string, size_t>> order;
  order.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    order.emplace_back(-items[i].weight, IdentityOf(items[i].query), i);
  }
  std::ranges::sort(order);
  std::vector<WorkItem> shard;
  for (size_t i = index; i < order.size(); i += count) {
    shard.push_back(std::move(items[std::get<2>(order[i])]));
  }
  return shard;
}

}  // namespace tiletune
