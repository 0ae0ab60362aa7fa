// The native CSV, in which every field of a Query, its problem and its constraints is a column of
// the same name.
#include "workload/native_csv.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/field_text.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/operator.h"
#include "re2/re2.h"
#include "workload/numbers.h"
#include "workload/readers.h"

namespace tiletune {
namespace workload {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
// A CSV row's cells that are not empty, by the column's name.
using Row = std::map<std::string, std::string>;

// The columns that every written table has, whether or not a row uses them.
constexpr std::array kUsualColumns = {"op",         "m",         "n",       "k",       "batch",
                                      "dtype",      "out_dtype", "trans_a", "trans_b", "bias",
                                      "activation", "shape",     "axis",    "weight",  "name"};

// The names of all columns of the native CSV, in the order in which they are written.
std::vector<std::string> AllColumns() {
  std::vector<std::string> names(kUsualColumns.begin(), kUsualColumns.end());
  const auto add = [&](const std::string& name) {
    if (name != "problem" && name != "constraints" && std::ranges::count(names, name) == 0)
      names.push_back(name);
  };
  for (const Operator* op : Operators()) {
    for (const FieldFlag& flag : op->facts().fields) add(flag.field);
  }
  for (const auto* type : {v1::Query::descriptor(), v1::Constraints::descriptor()}) {
    for (int i = 0; i < type->field_count(); ++i) add(std::string(type->field(i)->name()));
  }
  return names;
}

// Whether `has` accepts more than half of the fields that an operator requires. A row or header
// that lacks one of m, n and k is thus still taken for a matmul's, and is told which is missing.
bool HasMostRequired(const Operator& op, absl::FunctionRef<bool(const char*)> has) {
  int balance = 0;
  for (const FieldFlag& flag : op.facts().fields) {
    if (flag.required) balance += has(flag.field) ? 1 : -1;
  }
  return balance > 0;
}

// In a table that mixes operators, a row has cells in the other operators' columns. Those cells
// must hold nothing but a usual way of saying "does not apply".
bool SaysNothing(const std::string& column, const std::string& cell) {
  return !ParseSwitch(cell).value_or(true) || cell == "-" || ColumnKey(cell) == "none" ||
         (column == "axis" && cell == "-1") || (column == "batch" && cell == "1");
}

absl::Status SetCell(const std::string& column, const std::string& cell, const Operator& op,
                     WorkItem& item) {
  if (column == "name") {
    item.name = cell;
    return absl::OkStatus();
  }
  if (column == "weight") {
    TT_ASSIGN_OR_RETURN(item.weight, ParseAmount(cell));
    return absl::OkStatus();
  }
  if (std::ranges::count(op.facts().fields, column, &FieldFlag::field) > 0) {
    return op.SetField(*item.query.mutable_problem(), column, cell);
  }
  for (Message* message : {static_cast<Message*>(&item.query),
                           static_cast<Message*>(item.query.mutable_constraints())}) {
    if (const FieldDescriptor* field = message->GetDescriptor()->FindFieldByName(column)) {
      return SetFromText(*message, *field, cell);
    }
  }
  if (SaysNothing(column, cell)) return absl::OkStatus();
  return absl::InvalidArgumentError("this row's operator has no such field");
}

// Some lists, such as tritonbench's, give the length of the bias in place of a switch.
absl::Status ReadBiasLength(Row& row, Builder& builder) {
  if (!row.contains("bias") || !row.contains("n") || ParseSwitch(row["bias"]).ok())
    return absl::OkStatus();
  const std::vector<int32_t> none;
  const std::vector<int32_t> length = ParseSizesCell(row["bias"]).value_or(none);
  if (length.empty() || length != ParseSizesCell(row["n"]).value_or(none)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "bias: \"", Excerpt(row["bias"]), "\" is neither on or off, nor a length that equals n"));
  }
  row["bias"] = "1";
  builder.NoteRow("assumed: the column bias holds the bias's length");
  return absl::OkStatus();
}

absl::Status ReadProblems(const Operator& op, Row row, Grids& grids) {
  std::vector<SizeList> lists;
  for (const FieldFlag& flag : op.facts().fields) {
    if (flag.required && !row.contains(flag.field))
      return absl::InvalidArgumentError(absl::StrCat(flag.field, " is missing"));
    if (!row.contains(flag.field) || std::ranges::count(op.facts().list_fields, flag.field) == 0)
      continue;
    SizeList& list = lists.emplace_back(SizeList{.column = flag.field});
    TT_ASSIGN_OR_RETURN(list.sizes,
                        WithContext(list.column, ParseSizesCell(row.extract(flag.field).mapped())));
  }
  WorkItem item;
  for (const auto& [column, cell] : row)
    TT_RETURN_IF_ERROR(WithContext(column, SetCell(column, cell, op, item)));
  return grids.Add(op, std::move(item), std::move(lists));
}

// The operator that a row names in its `op` cell; null if there is none of that name. A row without
// that cell is for the last operator whose required fields it has, or else for the first operator.
const Operator* OperatorOfRow(const Row& row) {
  const auto given = row.find("op");
  const Operator* found = given == row.end() ? Operators().front() : nullptr;
  for (const Operator* op : Operators()) {
    const OperatorFacts& facts = op->facts();
    if (given == row.end()) {
      if (HasMostRequired(*op, [&](const char* field) { return row.contains(field); })) found = op;
    } else if (const std::string word = ColumnKey(given->second);
               word == ColumnKey(facts.name) || (!word.empty() && word == facts.alias)) {
      found = op;
    }
  }
  return found;
}

absl::Status ReadRow(Row row, Grids& grids, Builder& builder) {
  const Operator* op = OperatorOfRow(row);
  if (op == nullptr) {
    builder.SkipRow(absl::StrCat("op \"", row["op"], "\" is not ", OperatorNames()));
    return absl::OkStatus();
  }
  row.erase("op");
  TT_RETURN_IF_ERROR(ReadBiasLength(row, builder));
  return ReadProblems(*op, std::move(row), grids);
}

Row RowOf(const WorkItem& item) {
  const Operator& op = OperatorOf(item.query.problem());
  Row row = op.CellsOf(item.query.problem());
  row.insert({{"op", op.facts().name},
              {"weight", absl::StrFormat("%.10g", item.weight)},
              {"name", item.name}});
  row.merge(DescribeSetFields(item.query));
  row.merge(DescribeSetFields(item.query.constraints()));
  return row;
}

// Reads the columns that other tools' lists have for the batch and the type, if ours are absent.
void AdoptOtherNames(const Cells& header, Cells& columns, Builder& builder) {
  for (const auto& [field, pattern] :
       {std::pair("batch", "b|bs|batch(size|count)"),
        {"dtype", "(data|elem)type|(in|input|a|ab)d?type|dtype(a|in)|qdtypew|precision"}}) {
    const RE2 names(pattern);
    for (size_t i = 0; i < header.size(); ++i) {
      if (!columns[i].empty() || !RE2::FullMatch(ColumnKey(header[i]), names)) continue;
      if (std::ranges::count(columns, field) > 0) break;
      columns[i] = field;
      builder.NoteRow(absl::StrCat("assumed: the column ", header[i], " is ", field));
    }
  }
}

// Notes the columns that are not read, and the usual ones that are missing.
void NoteGaps(const Cells& header, const Cells& columns, Builder& builder) {
  for (size_t i = 0; i < header.size(); ++i) {
    if (columns[i].empty() && !ColumnKey(header[i]).empty()) {
      builder.NoteRow("ignored: the unknown column " + header[i]);
    }
  }
  const auto has = [&](const char* name) { return std::ranges::count(columns, name); };
  const WorkloadOptions& options = builder.options();
  if (has("dtype") + has("sizes") == 0 && !options.dtype) {
    const bool lacks_layout = has("k") > has("trans_b") && !options.trans_b;
    builder.NoteRow(lacks_layout ? "assumed: f32 and an untransposed B (see --dtype and --trans-b)"
                                 : "assumed: f32, since no type is given (see --dtype)");
  }
}

// Another tuner's list has its winners' settings beside their times. As constraints, those would
// give keys that no plain lookup finds.
void SetResultsAside(const Cells& header, Cells& columns, Builder& builder) {
  static const RE2 timing(R"([mun]s|.*(time|latency|flops|duration).*)");
  const bool has_times = std::ranges::any_of(
      header, [](const std::string& cell) { return RE2::FullMatch(ColumnKey(cell), timing); });
  for (size_t i = 0; i < header.size(); ++i) {
    if (v1::Constraints::descriptor()->FindFieldByName(columns[i]) == nullptr) continue;
    const bool is_ours = absl::EqualsIgnoreCase(header[i], columns[i]);
    if (has_times && !is_ours) {
      builder.NoteRow(absl::StrCat("ignored: the column ", header[i],
                                   ", as another tuner's result; name it ", columns[i],
                                   " to make it a constraint"));
      columns[i].clear();
    } else if (has_times || !is_ours) {
      builder.NoteRow(
          absl::StrCat("assumed: the column ", header[i], " is a constraint, not a result"));
    }
  }
}

}  // namespace

absl::StatusOr<CsvSplitter::Visit> NativeReader(const Cells& header, Grids& grids,
                                                Builder& builder) {
  std::map<std::string, std::string> by_key;
  for (const std::string& name : AllColumns()) by_key[ColumnKey(name)] = name;
  Cells columns;  // The field of each of the header's cells; empty for an unknown column.
  for (const std::string& cell : header) columns.push_back(by_key[ColumnKey(cell)]);
  const auto has = [&](const std::string& name) { return std::ranges::count(columns, name); };
  const auto describes = [&](const Operator* op) {
    return HasMostRequired(*op, [&](const char* field) { return has(field) > 0; });
  };
  if (std::ranges::none_of(Operators(), describes)) return CsvSplitter::Visit();
  for (const std::string& column : columns) {
    if (!column.empty() && has(column) > 1) {
      return absl::InvalidArgumentError("the header has the column " + column + " twice");
    }
  }
  AdoptOtherNames(header, columns, builder);
  NoteGaps(header, columns, builder);
  SetResultsAside(header, columns, builder);
  return [&grids, &builder, header, columns](const Cells& cells) {
    // CSV files that were concatenated repeat their header, so a repeated header is skipped.
    if (cells == header) return absl::OkStatus();
    Row row;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      if (i >= columns.size()) {
        return absl::InvalidArgumentError("the row has more cells than the header");
      }
      if (!columns[i].empty()) row[columns[i]] = std::string(WithoutGuard(cells[i]));
    }
    return ReadRow(std::move(row), grids, builder);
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
