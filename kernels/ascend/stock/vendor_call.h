#pragma once

#include "tiletune/v1/problem.pb.h"

namespace tiletune::ascend {

// The function of the vendor's aclnn library that a framework calls for a canonical problem. Empty
// if none takes the problem's types and layouts as they are.
const char* VendorCallOf(const v1::Problem& problem);

}  // namespace tiletune::ascend
