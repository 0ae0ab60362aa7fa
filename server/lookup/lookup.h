// Answers from memory. Nothing here touches a device or the disk.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "server/lookup/record_index.h"

namespace tiletune {

// The stored winner for a query; else that of a near problem on the same target, adapted; else the
// default.
absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query);

// Where a search should start: the adapted winners of near problems, of other kernel versions and
// of other targets. They are legal for the key, and may repeat.
std::vector<v1::Tiling> SeedsFor(const RecordIndex& index, const v1::Query& key,
                                 const Space& space);

}  // namespace tiletune
