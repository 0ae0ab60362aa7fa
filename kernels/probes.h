// What `doctor` tries on the back ends that run matmuls and softmaxes.
#pragma once

#include <string>
#include <vector>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Small, ragged matmuls and softmaxes with enough tiles for every schedule. Together their
// candidates reach every family of tilings. A user's kernel need not have an epilogue, hence the
// choice.
std::vector<v1::Query> StandardProbes(bool with_epilogue = true);

// The family of a matmul or softmax tiling, such as "matmul split_k mdl".
std::string StandardFamilyOf(const v1::Tiling& tiling);

}  // namespace tiletune
