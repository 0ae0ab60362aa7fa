// What the daemon does with a table beyond holding it: check it, and answer from it.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "ops/table.h"

namespace tiletune {

// The canonical key of one size of a layer. Fails if that size makes no key of this layer.
absl::StatusOr<v1::Query> KeyAt(const Catalog& catalog, const Layer& layer, int64_t size);

// The answer for a key that a table covers, without the table.
absl::StatusOr<v1::Answer> CoveredAnswer(const Catalog& catalog, const v1::Answer& holder,
                                         const v1::Query& key);

// A table as it is stored: the answer for its greatest size. `given` is any answer with the table.
// Fails unless the rows are in order and each size's tiling is legal.
absl::StatusOr<v1::Answer> AdmitTable(const Catalog& catalog, const v1::Answer& given);

// Gives a table the rows that another of its layer has beyond its ends, and returns whether it got
// any. It gets none that are less trusted than its own, or that would pass a table's limits.
bool ExtendTable(const Catalog& catalog, const v1::Answer& other, v1::Answer& holder);

}  // namespace tiletune
