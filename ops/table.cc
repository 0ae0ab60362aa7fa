#include "ops/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ops/key.h"
#include "ops/operator.h"

namespace tiletune {

Layer::Layer(v1::Query key, size_t index) : key_(std::move(key)), index_(index) {
  TableSize size = OperatorOf(key_.problem()).TableSizesOf(key_.problem())[index];
  size_name_ = std::move(size.name);
  size_ = size.value;
}

std::optional<Layer> Layer::Along(const v1::Query& key, absl::string_view size) {
  const std::vector<TableSize> sizes = OperatorOf(key.problem()).TableSizesOf(key.problem());
  const auto found = std::ranges::find(sizes, size, &TableSize::name);
  if (found == sizes.end()) return std::nullopt;
  return Layer(key, found - sizes.begin());
}

std::vector<Layer> Layer::AllOf(const v1::Query& key) {
  const size_t sizes = OperatorOf(key.problem()).TableSizesOf(key.problem()).size();
  std::vector<Layer> layers;
  layers.reserve(sizes);
  for (size_t index = 0; index < sizes; ++index) layers.emplace_back(key, index);
  return layers;
}

std::optional<Layer> Layer::Of(const v1::Answer& table) {
  return Along(KeyOf(table), table.table().size());
}

v1::Problem Layer::ProblemAt(int64_t size) const {
  v1::Problem problem = key_.problem();
  OperatorOf(problem).SetTableSize(problem, index_, size);
  return problem;
}

v1::Query Layer::KeyAt(int64_t size) const {
  v1::Query key = key_;
  OperatorOf(key.problem()).SetTableSize(*key.mutable_problem(), index_, size);
  return key;
}

// No problem has a size of 0, so the place of the 0 tells which size the layer runs along.
std::string Layer::Identity() const {
  v1::Query key = KeyAt(0);
  key.clear_kernel_version();
  return IdentityOf(key);
}

v1::Tiling Layer::TilingAt(const v1::TableRow& row, int64_t size) const {
  v1::Tiling tiling = row.tiling();
  if (size != row.written_for())
    OperatorOf(key_.problem()).Refit(ProblemAt(row.written_for()), ProblemAt(size), tiling);
  return tiling;
}

v1::Query LayerKeyOf(const v1::Answer& table) {
  const std::optional<Layer> layer = Layer::Of(table);
  return layer ? layer->KeyAt(0) : v1::Query();
}

const v1::TableRow* RowOf(const v1::Table& table, int64_t size) {
  const auto row = std::partition_point(table.rows().begin(), table.rows().end(),
                                        [&](const v1::TableRow& r) { return r.greatest() < size; });
  return row != table.rows().end() && row->least() <= size ? &*row : nullptr;
}

std::optional<v1::Tiling> TilingFromTable(const v1::Answer& stored, const v1::Problem& problem) {
  v1::Query key = KeyOf(stored);
  *key.mutable_problem() = problem;
  const std::optional<Layer> asked = Layer::Along(key, stored.table().size());
  const std::optional<Layer> held = Layer::Of(stored);
  if (!asked || !held || asked->Identity() != held->Identity()) return std::nullopt;
  const v1::TableRow* row = RowOf(stored.table(), asked->size());
  return row == nullptr ? std::nullopt : std::optional(asked->TilingAt(*row, asked->size()));
}

std::string DescribeTable(const v1::Table& table) {
  const int rows = table.rows_size();
  if (rows == 0) return "an empty table";
  return absl::StrFormat("%s %d..%d in %d row%s", table.size(), table.rows(0).least(),
                         table.rows(rows - 1).greatest(), rows, rows == 1 ? "" : "s");
}

}  // namespace tiletune
