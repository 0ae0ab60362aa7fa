#pragma once

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "server/lookup/record_index.h"

namespace tiletune {

// The stored winner for a query, or else the default. It touches neither a device nor the disk.
absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query);

}  // namespace tiletune
