// Answers lookups from memory, without touching a device or the disk.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "answers/record_index.h"
#include "kernels/catalog.h"

namespace tiletune {

// Answers a query with its stored winner. Without a stored winner, the answer is the adapted winner
// of a near problem on the query's target, or else the default.
absl::StatusOr<v1::Answer> Lookup(const Catalog& catalog, const RecordIndex& index,
                                  const v1::Query& query);

// The space that a tiling from elsewhere is checked in. A kernel that is not registered here is
// held to the built-in kernel's rules, which are the hardware's.
absl::StatusOr<std::unique_ptr<Space>> SpaceToJudge(const Catalog& catalog, const v1::Query& key,
                                                    const v1::Tiling& tiling);

// The tilings that a search should try first: the adapted winners of near problems, of other kernel
// versions and of other targets. Every seed is legal for the key, and seeds may repeat.
std::vector<v1::Tiling> SeedsFor(const RecordIndex& index, const v1::Query& key,
                                 const Space& space);

}  // namespace tiletune
