#pragma once

#include <memory>

#include "kernels/cpu/target.h"
#include "kernels/space.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune::cpu {

std::unique_ptr<Space> MakeMatmulSpace(const v1::Query& key, const Target& target);
std::unique_ptr<Space> MakeSoftmaxSpace(const v1::Query& key, const Target& target);

}  // namespace tiletune::cpu
