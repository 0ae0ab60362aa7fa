// Checks a table, and answers from it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "ops/table.h"

namespace tiletune {

// The canonical key of one size of a layer. Fails if that size makes no key of this layer.
absl::StatusOr<v1::Query> KeyAt(const Catalog& catalog, const Layer& layer, int64_t size);

// The answer for a key that a table covers, without the table.
absl::StatusOr<v1::Answer> CoveredAnswer(const Catalog& catalog, const v1::Answer& stored,
                                         const v1::Query& key);

// Fails unless the rows of an answer's table, if it has one, are in order and legal at the sizes
// that they were written for. Only then can they be fitted to other sizes.
absl::Status RequireSoundRows(const Catalog& catalog, const v1::Answer& given);

// A table as it is stored: the answer for its greatest size. `given` is any answer with the table.
// Fails unless the rows are in order and each size's tiling is legal.
absl::StatusOr<v1::Answer> AdmitTable(const Catalog& catalog, const v1::Answer& given);

// Puts the tables of one layer in the order of Precedes, and drops each whose sizes are all served
// by earlier ones. What is left depends on neither their order nor when others were dropped.
void DropHiddenTables(std::vector<v1::Answer>& tables);

}  // namespace tiletune
