// Decides whether a record or a table from elsewhere may be served, and which of two is trusted
// more.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"

namespace tiletune {

// The space that a tiling from elsewhere is checked in. A kernel that is not registered here is
// held to the built-in kernel's rules, which are the hardware's.
absl::StatusOr<std::unique_ptr<Space>> SpaceToJudge(const Catalog& catalog, const v1::Query& key,
                                                    const v1::Tiling& tiling);

// A record or a table in the form that is stored. Fails unless it was measured, and is legal.
absl::StatusOr<v1::Answer> Admit(const Catalog& catalog, const v1::Answer& record);

// Whether `a` is served in place of `b`, where both answer one key. Their measured times have no
// part in this order, since times from two hosts do not compare.
bool Precedes(const v1::Answer& a, const v1::Answer& b);

}  // namespace tiletune
