#include "answers/tables.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "answers/borrowing.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "ops/provisional.h"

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

absl::Status RequireLegalAt(const Catalog& catalog, const Layer& layer, int64_t size,
                            const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const v1::Query key, KeyAt(catalog, layer, size));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, SpaceToJudge(catalog, key, tiling));
  return space->IsLegal(tiling) ? absl::OkStatus() : space->RequireLegal(tiling);
}

absl::StatusOr<v1::Answer> AnswerWithLaunch(const Catalog& catalog, const v1::Query& key,
                                            const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, SpaceToJudge(catalog, key, tiling));
  return space->MakeAnswer(key, v1::SOURCE_COVERED, tiling);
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

absl::StatusOr<v1::Answer> CoveredAnswer(const Catalog& catalog, const v1::Answer& holder,
                                         const v1::Query& key) {
  const std::optional<Layer> layer = Layer::Along(key, holder.table().size());
  const v1::TableRow* row = layer ? RowOf(holder.table(), layer->size()) : nullptr;
  if (!layer || row == nullptr) return absl::NotFoundError("the table does not cover the key");
  v1::Answer answer = MakeAnswer(key, v1::SOURCE_COVERED, layer->TilingAt(*row, layer->size()));
  answer.set_kernel_version(holder.kernel_version());
  // Every size was checked when the table was admitted, so only a device's own form needs a space.
  if (holder.has_ascend() || IsStock(key)) {
    TT_ASSIGN_OR_RETURN(answer, AnswerWithLaunch(catalog, KeyOf(answer), answer.tiling()));
  }
  if (holder.has_search()) *answer.mutable_search() = holder.search();
  return answer;
}

absl::StatusOr<v1::Answer> AdmitTable(const Catalog& catalog, const v1::Answer& given) {
  const v1::Table& table = given.table();
  TT_RETURN_IF_ERROR(RequireOrder(table));
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(KeyOf(given)));
  const std::optional<Layer> layer = Layer::Along(key, table.size());
  if (!layer) return absl::InvalidArgumentError("table.size is no size of the problem");
  for (const v1::TableRow& row : table.rows()) {
    const auto context = [&](int64_t size) {
      return absl::StrCat("at ", table.size(), " = ", size);
    };
    // Fitting divides by the tiling's sizes, so the tiling itself is checked first.
    TT_RETURN_IF_ERROR(
        WithContext(context(row.written_for()),
                    RequireLegalAt(catalog, *layer, row.written_for(), row.tiling())));
    for (int64_t size = row.least(); size <= row.greatest(); ++size) {
      const absl::Status legal = RequireLegalAt(catalog, *layer, size, layer->TilingAt(row, size));
      if (!legal.ok()) return WithContext(context(size), legal);
    }
  }

  const v1::TableRow& last = *table.rows().rbegin();
  TT_ASSIGN_OR_RETURN(v1::Answer admitted,
                      AnswerWithLaunch(catalog, layer->KeyAt(last.greatest()),
                                       layer->TilingAt(last, last.greatest())));
  if (given.search().device_busy()) admitted.mutable_search()->set_device_busy(true);
  if (given.search().entry_ignored()) admitted.mutable_search()->set_entry_ignored(true);
  *admitted.mutable_table() = table;
  *admitted.mutable_provenance() = given.provenance();
  return admitted;
}

bool ExtendTable(const Catalog& catalog, const v1::Answer& other, v1::Answer& holder) {
  if (!holder.has_table() || (IsProvisional(other) && !IsProvisional(holder)) ||
      other.search().entry_ignored() != holder.search().entry_ignored()) {
    return false;
  }
  const auto& own = holder.table().rows();
  const auto& others = other.table().rows();
  const int64_t least = own.begin()->least();
  const int64_t greatest = own.rbegin()->greatest();
  // A sweep takes a table to cover all between its ends, so tables that lie apart are not joined.
  if (others.begin()->least() > greatest + 1 || others.rbegin()->greatest() < least - 1)
    return false;
  v1::Answer joined = holder;
  auto& rows = *joined.mutable_table()->mutable_rows();
  rows.Clear();
  for (v1::TableRow row : others) {
    row.set_greatest(std::min(row.greatest(), least - 1));
    if (row.least() < least) *rows.Add() = std::move(row);
  }
  rows.MergeFrom(own);
  for (v1::TableRow row : others) {
    row.set_least(std::max(row.least(), greatest + 1));
    if (row.greatest() > greatest) *rows.Add() = std::move(row);
  }
  if (rows.size() == own.size()) return false;
  absl::StatusOr<v1::Answer> admitted = AdmitTable(catalog, joined);
  if (admitted.ok()) holder = *admitted;
  return admitted.ok();
}

}  // namespace tiletune
