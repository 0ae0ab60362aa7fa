#include "server/lookup/lookup.h"

#include <utility>

#include "base/status_macros.h"

namespace tiletune {

absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query) {
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(query));
  if (std::optional<v1::Answer> record = index.Find(key)) return *std::move(record);
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const v1::Tiling tiling, space->Default());
  return space->MakeAnswer(key, v1::SOURCE_DEFAULT, tiling);
}

}  // namespace tiletune
