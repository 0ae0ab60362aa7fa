#include "answers/tables.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "answers/admission.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// Far above any real table. It keeps an import from filling the daemon's memory.
constexpr size_t kMaxTableBytes = size_t{256} << 10;

absl::Status RequireOrder(const v1::Table& table) {
  if (table.rows().empty() || table.ByteSizeLong() > kMaxTableBytes)
    return absl::InvalidArgumentError("a table must have rows, and at most 256 KiB");
  int64_t last = 0;
  for (const v1::TableRow& row : table.rows()) {
    if (row.least() <= last || row.greatest() < row.least() || row.written_for() < 1 ||
        std::max(row.greatest(), row.written_for()) > std::numeric_limits<int32_t>::max()) {
      return absl::InvalidArgumentError("the table's rows are out of order, or out of range");
    }
    last = row.greatest();
  }
  if (last - table.rows(0).least() < kMostTableSizes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a table may span at most ", kMostTableSizes, " sizes"));
}

absl::StatusOr<Layer> CanonicalLayerOf(const Catalog& catalog, const v1::Answer& given) {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(KeyOf(given)));
  std::optional<Layer> layer = Layer::Along(key, given.table().size());
  if (!layer) return absl::InvalidArgumentError("table.size is no size of the problem");
  return *std::move(layer);
}

absl::Status RequireLegalAt(const Catalog& catalog, const Layer& layer, int64_t size,
                            const v1::Tiling& tiling) {
  const absl::Status legal = [&] {
    TT_ASSIGN_OR_RETURN(const v1::Query key, KeyAt(catalog, layer, size));
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, SpaceToJudge(catalog, key, tiling));
    return space->IsLegal(tiling) ? absl::OkStatus() : space->RequireLegal(tiling);
  }();
  return legal.ok() ? legal
                    : WithContext(absl::StrCat("at ", layer.size_name(), " = ", size), legal);
}

absl::StatusOr<v1::Answer> AnswerWithLaunch(const Catalog& catalog, const v1::Query& key,
                                            const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, SpaceToJudge(catalog, key, tiling));
  return space->MakeAnswer(key, v1::SOURCE_COVERED, tiling);
}

// Whether a table's knobs are judged here by a rule of their kernel's own.
bool IsJudgedByRule(const Catalog& catalog, const v1::Answer& table) {
  if (!table.tiling().has_knobs()) return false;
  const absl::StatusOr<std::unique_ptr<Space>> space = catalog.MakeSpace(KeyOf(table));
  return space.ok() && (*space)->KnowsItsRules() && (*space)->MayBorrowFrom(table.kernel_version());
}

}  // namespace

absl::StatusOr<v1::Query> KeyAt(const Catalog& catalog, const Layer& layer, int64_t size) {
  const v1::Query wanted = layer.KeyAt(size);
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog.MakeKey(wanted));
  if (IdentityOf(key) != IdentityOf(wanted))
    return absl::InvalidArgumentError(
        "the constraints or strides mean something else at this size");
  return key;
}

absl::StatusOr<v1::Answer> CoveredAnswer(const Catalog& catalog, const v1::Answer& stored,
                                         const v1::Query& key) {
  const std::optional<Layer> layer = Layer::Along(key, stored.table().size());
  const v1::TableRow* row = layer ? RowOf(stored.table(), layer->size()) : nullptr;
  if (!layer || row == nullptr) return absl::NotFoundError("the table does not cover the key");
  v1::Answer answer = MakeAnswer(key, v1::SOURCE_COVERED, layer->TilingAt(*row, layer->size()));
  answer.set_kernel_version(stored.kernel_version());
  // Every size was checked when the table was admitted, so only a device's own form needs a space.
  if (stored.has_ascend() || IsStock(key)) {
    TT_ASSIGN_OR_RETURN(answer, AnswerWithLaunch(catalog, KeyOf(answer), answer.tiling()));
  }
  if (stored.has_search()) *answer.mutable_search() = stored.search();
  return answer;
}

absl::Status RequireSoundRows(const Catalog& catalog, const v1::Answer& given) {
  if (!given.has_table()) return absl::OkStatus();
  TT_RETURN_IF_ERROR(RequireOrder(given.table()));
  TT_ASSIGN_OR_RETURN(const Layer layer, CanonicalLayerOf(catalog, given));
  for (const v1::TableRow& row : given.table().rows())
    TT_RETURN_IF_ERROR(RequireLegalAt(catalog, layer, row.written_for(), row.tiling()));
  return absl::OkStatus();
}

absl::StatusOr<v1::Answer> AdmitTable(const Catalog& catalog, const v1::Answer& given) {
  const v1::Table& table = given.table();
  TT_RETURN_IF_ERROR(RequireSoundRows(catalog, given));
  TT_ASSIGN_OR_RETURN(const Layer layer, CanonicalLayerOf(catalog, given));
  for (const v1::TableRow& row : table.rows()) {
    for (int64_t size = row.least(); size <= row.greatest(); ++size)
      TT_RETURN_IF_ERROR(RequireLegalAt(catalog, layer, size, layer.TilingAt(row, size)));
  }

  const v1::TableRow& last = *table.rows().rbegin();
  TT_ASSIGN_OR_RETURN(v1::Answer admitted, AnswerWithLaunch(catalog, layer.KeyAt(last.greatest()),
                                                            layer.TilingAt(last, last.greatest())));
  if (given.search().device_busy()) admitted.mutable_search()->set_device_busy(true);
  if (given.search().entry_ignored()) admitted.mutable_search()->set_entry_ignored(true);
  *admitted.mutable_table() = table;
  if (IsJudgedByRule(catalog, admitted)) admitted.mutable_table()->set_allowed_by_rule(true);
  *admitted.mutable_provenance() = given.provenance();
  return admitted;
}

void DropHiddenTables(std::vector<v1::Answer>& tables) {
  std::ranges::sort(tables, Precedes);
  std::vector<v1::Answer> kept;
  const auto adds_a_size = [&](const v1::TableRow& row) {
    for (int64_t size = row.least(); size <= row.greatest();) {
      const auto first = std::ranges::find_if(
          kept, [&](const v1::Answer& other) { return RowOf(other.table(), size) != nullptr; });
      if (first == kept.end()) return true;
      size = RowOf(first->table(), size)->greatest() + 1;
    }
    return false;
  };
  for (v1::Answer& table : tables) {
    if (std::ranges::any_of(table.table().rows(), adds_a_size)) kept.push_back(std::move(table));
  }
  tables = std::move(kept);
}

}  // namespace tiletune
