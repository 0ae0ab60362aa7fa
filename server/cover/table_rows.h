#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/catalog.h"
#include "ops/table.h"

namespace tiletune {

// A tiling that has won at one size of a layer.
struct Winner {
  v1::Tiling At(const Layer& layer, int64_t size) const;

  int64_t written_for = 0;
  v1::Tiling tiling;
};

// The sizes that a winner is meant to serve.
struct Stretch {
  int64_t least, greatest;
  Winner winner;
};

// Null if the kernel does not take this size.
std::unique_ptr<Space> SpaceAt(const Catalog& catalog, const Layer& layer, int64_t size);

// Joins stretches, which must follow each other, into a table that is legal at every size. Where a
// winner is illegal, a neighbour's serves, or else an adapted tiling or the default. A size that
// the kernel does not take is left out.
v1::Table LegalTable(const Catalog& catalog, const Layer& layer,
                     const std::vector<Stretch>& stretches);

}  // namespace tiletune
