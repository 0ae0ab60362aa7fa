// Carries the winners of near problems over to a key that has none.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "answers/record_index.h"
#include "kernels/catalog.h"

namespace tiletune {

// The adapted winner of a near problem on a canonical key's target, or else the default.
absl::StatusOr<v1::Answer> BorrowOrDefault(const Catalog& catalog, const RecordIndex& index,
                                           const v1::Query& key);

// The tilings that a search should try first: the adapted winners of near problems, of other kernel
// versions and of other targets. Every seed is legal for the key, and seeds may repeat.
std::vector<v1::Tiling> SeedsFor(const RecordIndex& index, const v1::Query& key,
                                 const Space& space);

}  // namespace tiletune
