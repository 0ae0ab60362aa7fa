// Every field of a Query, its problem and its constraints is a column of the same name.
#include "client/workload/native_csv.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "api/field_text.h"
#include "client/workload/numbers.h"
#include "client/workload/readers.h"
#include "tiletune/describe.h"

namespace tiletune {
namespace workload {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Row = std::map<std::string, std::string>;  // The cells that are not empty, by column.

constexpr std::array kUsualColumns = {"op",         "m",         "n",       "k",       "batch",
                                      "dtype",      "out_dtype", "trans_a", "trans_b", "bias",
                                      "activation", "shape",     "axis",    "weight",  "name"};
constexpr std::array kGridColumns = {"m", "n", "k", "batch"};

// All rows of a file together, duplicates included.
constexpr double kMostExpanded = 50.0 * kMaxWorkloadProblems;

// In the order in which they are written.
std::vector<std::string> AllColumns() {
  std::vector<std::string> names(kUsualColumns.begin(), kUsualColumns.end());
  for (const auto* type :
       {v1::Matmul::descriptor(), v1::Query::descriptor(), v1::Constraints::descriptor()}) {
    for (int i = 0; i < type->field_count(); ++i) {
      const std::string name(type->field(i)->name());
      if (name != "problem" && name != "constraints" && std::ranges::count(names, name) == 0) {
        names.push_back(name);
      }
    }
  }
  return names;
}

// A table that mixes operators has cells of the other's, which must then say nothing.
bool SaysNothing(const std::string& column, const std::string& cell) {
  return !ParseSwitch(cell).value_or(true) || cell == "-" || ColumnKey(cell) == "none" ||
         (column == "axis" && cell == "-1") || (column == "batch" && cell == "1");
}

absl::Status SetCell(const std::string& column, const std::string& cell, Message& op,
                     WorkItem& item) {
  if (column == "name") {
    item.name = cell;
    return absl::OkStatus();
  }
  if (column == "weight") {
    TT_ASSIGN_OR_RETURN(item.weight, ParseAmount(cell));
    return absl::OkStatus();
  }
  for (Message* message : {&op, static_cast<Message*>(&item.query),
                           static_cast<Message*>(item.query.mutable_constraints())}) {
    if (const FieldDescriptor* field = message->GetDescriptor()->FindFieldByName(column)) {
      return SetFromText(*message, *field, cell);
    }
  }
  if (SaysNothing(column, cell)) return absl::OkStatus();
  return absl::InvalidArgumentError("this row's operator has no such field");
}

// Adds one problem for each combination of the sizes.
absl::Status AddGrid(const std::array<std::vector<int32_t>, 4>& sizes, WorkItem item,
                     Builder& builder) {
  v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
  for (const int32_t m : sizes[0]) {
    matmul.set_m(m);
    for (const int32_t n : sizes[1]) {
      matmul.set_n(n);
      for (const int32_t k : sizes[2]) {
        matmul.set_k(k);
        for (const int32_t batch : sizes[3]) {
          matmul.set_batch(batch);
          TT_RETURN_IF_ERROR(builder.Add(item));
        }
      }
    }
  }
  return absl::OkStatus();
}

absl::Status ReadMatmul(Row row, double& expanded, Builder& builder) {
  row.emplace("batch", "1");
  std::array<std::vector<int32_t>, 4> sizes;
  double combinations = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto cell = row.extract(kGridColumns[i]);
    if (!cell) return absl::InvalidArgumentError(absl::StrCat(kGridColumns[i], " is missing"));
    TT_ASSIGN_OR_RETURN(sizes[i], WithContext(cell.key(), ParseSizesCell(cell.mapped())));
    combinations *= static_cast<double>(sizes[i].size());
  }
  expanded += combinations;
  if (combinations > kMaxWorkloadProblems || expanded > kMostExpanded) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the row expands to %.0f problems; the limit is %d for a row, and %.0f for a file",
        combinations, kMaxWorkloadProblems, kMostExpanded));
  }
  WorkItem item;
  v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
  for (const auto& [column, cell] : row) {
    TT_RETURN_IF_ERROR(WithContext(column, SetCell(column, cell, matmul, item)));
  }
  return AddGrid(sizes, std::move(item), builder);
}

absl::Status ReadRow(Row row, double& expanded, Builder& builder) {
  const auto given = row.extract("op");
  const std::string op = given                   ? ColumnKey(given.mapped())
                         : row.contains("shape") ? "softmax"
                                                 : "matmul";
  if (op == "matmul" || op == "gemm") return ReadMatmul(std::move(row), expanded, builder);
  if (op != "softmax") {
    builder.NoteRow(absl::StrCat("skipped: op \"", given.mapped(), "\" is not matmul or softmax"));
    return absl::OkStatus();
  }
  WorkItem item;
  v1::Softmax& softmax = *item.query.mutable_problem()->mutable_softmax();
  for (const auto& [column, cell] : row) {
    TT_RETURN_IF_ERROR(WithContext(column, SetCell(column, cell, softmax, item)));
  }
  return builder.Add(std::move(item));
}

void PutFields(const Message& message, Row& row) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr && field->message_type() != v1::SizeRange::descriptor()) {
      continue;
    }
    std::string& cell = row[std::string(field->name())] = DescribeField(message, *field);
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) cell = cell == "on" ? "1" : "0";
  }
}

Row RowOf(const WorkItem& item) {
  const v1::Problem& problem = item.query.problem();
  Row row = {
      {"op", "softmax"}, {"weight", absl::StrFormat("%.10g", item.weight)}, {"name", item.name}};
  if (problem.has_matmul()) {
    row["op"] = "matmul";
    row["trans_a"] = row["trans_b"] = row["bias"] = "0";
    v1::Matmul matmul = problem.matmul();
    if (matmul.b_format() == v1::WEIGHT_FORMAT_ND) matmul.clear_b_format();
    if (matmul.bias_dtype() == matmul.out_dtype()) matmul.clear_bias_dtype();
    PutFields(matmul, row);
  } else {
    PutFields(problem.softmax(), row);
  }
  PutFields(item.query, row);
  PutFields(item.query.constraints(), row);
  return row;
}

}  // namespace

absl::StatusOr<CsvSplitter::Visit> NativeReader(const Cells& header, Builder& builder) {
  std::map<std::string, std::string> by_key;
  for (const std::string& name : AllColumns()) by_key[ColumnKey(name)] = name;
  Cells columns;  // Empty for one that is not ours.
  for (const std::string& cell : header) columns.push_back(by_key[ColumnKey(cell)]);
  const auto has = [&](const std::string& name) { return std::ranges::count(columns, name); };
  if (has("shape") == 0 && has("m") + has("n") + has("k") < 2) return CsvSplitter::Visit();
  for (const auto& [key, name] : by_key) {
    if (name.empty() && !key.empty()) builder.NoteRow("ignored: the unknown column " + key);
    if (!name.empty() && has(name) > 1) {
      return absl::InvalidArgumentError("the header has the column " + name + " twice");
    }
  }
  return [&builder, header, columns, expanded = 0.0](const Cells& cells) mutable {
    if (cells == header) return absl::OkStatus();  // Files were joined.
    Row row;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      if (i >= columns.size()) {
        return absl::InvalidArgumentError("the row has more cells than the header");
      }
      if (!columns[i].empty()) row[columns[i]] = std::string(WithoutGuard(cells[i]));
    }
    return ReadRow(std::move(row), expanded, builder);
  };
}

}  // namespace workload

std::vector<workload::Cells> NativeTable(const std::vector<WorkItem>& items) {
  std::vector<workload::Row> rows;
  std::set<std::string> used(workload::kUsualColumns.begin(), workload::kUsualColumns.end());
  for (const WorkItem& item : items) {
    for (const auto& [column, cell] : rows.emplace_back(workload::RowOf(item))) used.insert(column);
  }
  std::vector<workload::Cells> table = {workload::AllColumns()};
  std::erase_if(table.front(), [&](const std::string& column) { return !used.contains(column); });
  for (workload::Row& row : rows) {
    workload::Cells cells;
    for (const std::string& column : table.front()) cells.push_back(std::move(row[column]));
    table.push_back(std::move(cells));
    row.clear();
  }
  return table;
}

void WriteCsv(const std::vector<workload::Cells>& table, std::ostream& out) {
  for (const workload::Cells& row : table) out << workload::JoinCsv(row) << '\n';
}

}  // namespace tiletune
