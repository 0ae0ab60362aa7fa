// Reads the GEMM.csv of a TraceLens report, in which a row sums up equal operators of a trace.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "workload/numbers.h"
#include "workload/readers.h"
#include "workload/trace_operators.h"

namespace tiletune::workload {
namespace {

// A row's cells, by the ColumnKey of their columns.
using GemmRow = std::map<std::string, std::string>;

constexpr const char* kKernelTime = "kerneltime";
constexpr std::array kKnownParameters = {"param:m",       "param:n",       "param:k",
                                         "param:b",       "param:bias",    "param:stridea",
                                         "param:strideb", "param:dtypeab", "param:transpose"};

// The items of a tuple as Python prints it.
Cells ItemsOfTuple(const std::string& cell) {
  Cells items = absl::StrSplit(cell, absl::ByAnyChar("()[],'"), absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

// The strides of the operand `index`: those that are given, or else those of a dense operand with
// the given transposition. Empty if the row has neither.
std::vector<double> StridesOfOperand(GemmRow& row, size_t index, const std::vector<double>& sizes) {
  std::vector<double> strides;
  for (const std::string& item :
       ItemsOfTuple(row[index == 0 ? "param:stridea" : "param:strideb"])) {
    if (double stride = 0; absl::SimpleAtod(item, &stride)) strides.push_back(stride);
  }
  const Cells transposed = ItemsOfTuple(row["param:transpose"]);
  if (!strides.empty() || transposed.size() != 2) return strides;
  const double rows = sizes[1];
  const double columns = sizes[2];
  // The transpositions are those of the column-major BLAS call, so B's comes first.
  return ParseSwitch(transposed[1 - index]).value_or(false)
             ? std::vector<double>{rows * columns, 1, rows}
             : std::vector<double>{rows * columns, columns, 1};
}

// The row as a call of aten::bmm, whichever operator ran it.
absl::StatusOr<TraceEvent> EventOfRow(GemmRow& row) {
  if (row["param:b"].empty()) row["param:b"] = "1";
  std::map<char, double> size;
  for (const char letter : {'b', 'm', 'n', 'k'}) {
    const std::string column = std::string("param:") + letter;
    TT_ASSIGN_OR_RETURN(size[letter], WithContext(column, ParseWhole(row[column])));
  }
  TraceEvent event = {
      .name = "aten::bmm",
      .sizes = {{size['b'], size['m'], size['k']}, {size['b'], size['k'], size['n']}},
      .types = ItemsOfTuple(row["param:dtypeab"])};
  for (size_t i = 0; i < 2; ++i) {
    std::vector<double>& strides =
        event.strides.emplace_back(StridesOfOperand(row, i, event.sizes[i]));
    if (strides.size() == 2) strides.insert(strides.begin(), 0);
  }
  return event;
}

absl::Status ReadGemmRow(GemmRow row, Builder& builder) {
  TT_ASSIGN_OR_RETURN(const TraceEvent event, EventOfRow(row));
  WorkItem item = {.name = row["name"]};
  if (row.contains(kKernelTime)) {
    TT_ASSIGN_OR_RETURN(item.weight, WithContext("the kernel time", ParseAmount(row[kKernelTime])));
  }
  absl::StatusOr<TracedProblem> traced = ProblemOfEvent(event);
  if (traced.ok() && (event.types.size() < 2 || event.types[0] != event.types[1])) {
    traced = absl::InvalidArgumentError("its inputs differ in type");
  } else if (traced.ok() && traced->problem.matmul().dtype() == v1::DTYPE_I8 &&
             item.name != "aten::_int_mm") {
    traced = absl::InvalidArgumentError("its scales are not recorded");
  }
  if (!traced.ok()) {
    builder.SkipTimed(absl::StrCat(item.name, ", since ", traced.status().message()), item.weight);
    return absl::OkStatus();
  }
  if (!traced->assumption.empty()) builder.NoteRow(traced->assumption);
  if (const std::string& bias = row["param:bias"]; !bias.empty()) {
    TT_ASSIGN_OR_RETURN(const bool has_bias, WithContext("param:bias", ParseSwitch(bias)));
    traced->problem.mutable_matmul()->set_bias(has_bias);
  }
  *item.query.mutable_problem() = std::move(traced->problem);
  return builder.Add(std::move(item));
}

}  // namespace

CsvSplitter::Visit TraceLensReader(const Cells& header, Builder& builder) {
  Cells keys;
  for (const std::string& cell : header) {
    std::string& key = keys.emplace_back(ColumnKey(cell));
    // The µ of "Kernel Time (µs)_sum" does not survive every editor.
    if (absl::StartsWith(key, kKernelTime) && absl::EndsWith(key, "sum")) key = kKernelTime;
  }
  const auto has = [&](const char* key) { return std::ranges::count(keys, key) > 0; };
  if (!has("param:m") || !has("param:n") || !has("param:k")) return {};
  if (!has(kKernelTime)) builder.NoteRow("assumed: equal weights, since no kernel time is given");
  for (size_t i = 0; i < keys.size(); ++i) {
    if (absl::StartsWith(keys[i], "param:") && std::ranges::count(kKnownParameters, keys[i]) == 0) {
      builder.NoteRow("ignored: the unknown column " + header[i]);
    }
  }
  return [&builder, header, keys](const Cells& cells) {
    if (cells == header) return absl::OkStatus();
    if (cells.size() != keys.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the row has ", cells.size(), " cells, and the header ", keys.size()));
    }
    GemmRow row;
    for (size_t i = 0; i < cells.size(); ++i) row[keys[i]] = cells[i];
    return ReadGemmRow(std::move(row), builder);
  };
}

}  // namespace tiletune::workload
