#pragma once

#include "kernels/catalog.h"
#include "tests/support/expect.h"

namespace tiletune::test {

// A key and its space, for a target that this host need not have.
struct SpaceFor {
  explicit SpaceFor(v1::Query query, const std::string& target = "Ascend910B1") {
    static const Catalog kCatalog(BuiltInBackends());
    query.set_target(target);
    key = Must(kCatalog.MakeKey(query));
    space = Must(kCatalog.MakeSpace(key));
  }

  const Space* operator->() const { return space.get(); }

  v1::Answer AnswerWith(const v1::Tiling& tiling) const {
    return space->MakeAnswer(key, v1::SOURCE_CANDIDATE, tiling);
  }

  v1::Query key;
  std::unique_ptr<Space> space;
};

}  // namespace tiletune::test
