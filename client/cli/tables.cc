#include "client/cli/tables.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "ops/layers.h"
#include "ops/operator.h"
#include "ops/problem.h"

namespace tiletune::cli {
namespace {

// A bank's keys round M up to a multiple of this.
constexpr int64_t kKeyRows = 16;

}  // namespace

absl::StatusOr<std::vector<v1::Answer>> TablesCovering(const std::vector<v1::Answer>& answers,
                                                       const Client& client) {
  std::map<std::string, std::vector<int64_t>> sizes_by_table;
  for (const v1::Answer& answer : answers) {
    for (const Layer& layer : Layer::AllOf(KeyOf(answer)))
      sizes_by_table[IdentityOf(layer.KeyAt(0))].push_back(layer.size());
  }
  std::vector<v1::Answer> tables;
  TT_RETURN_IF_ERROR(client.ListTables({}, [&](const v1::Answer& table) {
    const auto is_covered = [&](int64_t size) { return RowOf(table.table(), size) != nullptr; };
    if (std::ranges::any_of(sizes_by_table[IdentityOf(LayerKeyOf(table))], is_covered))
      tables.push_back(table);
  }));
  return tables;
}

absl::Status ExpandBankTables(std::vector<v1::Answer>& records, const Client& client) {
  std::vector<v1::Query> queries;
  for (const v1::Answer& record : records) {
    const StockOperator* stock = FindStockOperator(record.kernel());
    const std::optional<Layer> layer = record.has_table() ? Layer::Of(record) : std::nullopt;
    if (stock == nullptr || !layer) continue;
    // What was measured for a key stands, even if that was to give it no entry.
    std::set<uint32_t> ids;
    for (const v1::Answer& other : records) {
      if (other.source() == v1::SOURCE_MEASURED && other.target() == record.target() &&
          other.kernel() == record.kernel() && other.kernel_version() == record.kernel_version()) {
        ids.insert(stock->EntryId(other.problem()));
      }
    }
    // The sizes fall, since an entry is tuned for the greatest size of its key.
    for (const v1::TableRow& row : std::views::reverse(record.table().rows())) {
      for (int64_t size = row.greatest(); size >= row.least(); --size) {
        v1::Query key = layer->KeyAt(size);
        if (ids.insert(stock->EntryId(key.problem())).second) queries.push_back(std::move(key));
      }
    }
  }
  std::erase_if(records,
                [](const v1::Answer& record) { return record.source() == v1::SOURCE_COVERED; });
  TT_ASSIGN_OR_RETURN(const auto answers, client.FindCovered(queries));
  for (const absl::StatusOr<v1::Answer>& answer : answers) {
    TT_ASSIGN_OR_RETURN(records.emplace_back(), answer);
  }
  return absl::OkStatus();
}

absl::Status AddKeysBetween(std::vector<WorkItem>& items) {
  std::vector<v1::Query> keys;
  for (const WorkItem& item : items)
    TT_RETURN_IF_ERROR(CanonicaliseProblem(*keys.emplace_back(item.query).mutable_problem()));
  TT_ASSIGN_OR_RETURN(const std::vector<KeyGroup> groups, GroupIntoLayers(keys, kAutomaticCover));
  for (const KeyGroup& group : groups) {
    if (!group.layer || group.layer->size_name() != "m") continue;
    const Layer& layer = *group.layer;
    const std::string name = items[group.members.front()].name;
    for (int64_t end = RoundUp(group.least, kKeyRows); end < group.greatest; end += kKeyRows) {
      for (const int64_t m : {end, end + 1})
        items.push_back({.query = layer.KeyAt(m), .weight = 0, .name = name});
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune::cli
