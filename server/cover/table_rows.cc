#include "server/cover/table_rows.h"

#include <optional>

#include "answers/tables.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// Each choice is tried in turn. An earlier stand-in goes before a new one, so that rows stay long.
std::optional<Winner> LegalWinner(const Layer& layer, const Space& space, int64_t size,
                                  const std::vector<const Winner*>& choices) {
  for (const Winner* choice : choices) {
    if (space.IsLegal(choice->At(layer, size))) return *choice;
  }
  const Winner& own = *choices.front();
  if (std::optional<v1::Tiling> adapted =
          space.Adapt(layer.KeyAt(own.written_for).problem(), own.tiling))
    return Winner{.written_for = size, .tiling = *std::move(adapted)};
  const absl::StatusOr<v1::Tiling> default_tiling = space.Default();
  if (!default_tiling.ok()) return std::nullopt;
  return Winner{.written_for = size, .tiling = *default_tiling};
}

void Append(const Layer& layer, const Winner& winner, int64_t size, v1::Table& table) {
  if (!table.rows().empty()) {
    v1::TableRow& last = *table.mutable_rows()->rbegin();
    if (last.greatest() + 1 == size &&
        IdentityOf(layer.TilingAt(last, size)) == IdentityOf(winner.At(layer, size)))
      return last.set_greatest(size);
  }
  v1::TableRow& row = *table.add_rows();
  row.set_least(size);
  row.set_greatest(size);
  row.set_written_for(winner.written_for);
  *row.mutable_tiling() = winner.tiling;
}

}  // namespace

v1::Tiling Winner::At(const Layer& layer, int64_t size) const {
  v1::TableRow row;
  row.set_written_for(written_for);
  *row.mutable_tiling() = tiling;
  return layer.TilingAt(row, size);
}

std::unique_ptr<Space> SpaceAt(const Catalog& catalog, const Layer& layer, int64_t size) {
  const absl::StatusOr<v1::Query> key = KeyAt(catalog, layer, size);
  absl::StatusOr<std::unique_ptr<Space>> space = key.ok() ? catalog.MakeSpace(*key) : key.status();
  return space.ok() ? *std::move(space) : nullptr;
}

v1::Table LegalTable(const Catalog& catalog, const Layer& layer,
                     const std::vector<Stretch>& stretches) {
  v1::Table table;
  table.set_size(layer.size_name());
  for (size_t i = 0; i < stretches.size(); ++i) {
    std::optional<Winner> last;
    for (int64_t size = stretches[i].least; size <= stretches[i].greatest; ++size) {
      const std::unique_ptr<Space> space = SpaceAt(catalog, layer, size);
      if (space == nullptr) continue;
      std::vector<const Winner*> choices = {&stretches[i].winner};
      if (last) choices.push_back(&*last);
      if (i + 1 < stretches.size()) choices.push_back(&stretches[i + 1].winner);
      if (i > 0) choices.push_back(&stretches[i - 1].winner);
      last = LegalWinner(layer, *space, size, choices);
      if (last) Append(layer, *last, size, table);
    }
  }
  return table;
}

}  // namespace tiletune
