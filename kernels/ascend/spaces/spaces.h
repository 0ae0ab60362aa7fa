#pragma once

#include <memory>

#include "kernels/ascend/model/kernel_support.h"
#include "kernels/ascend/model/soc.h"
#include "kernels/space.h"

namespace tiletune::ascend {

// The variants of the built-in kernels. Each is compiled from the file device/VARIANT.asc.
inline constexpr const char* kMatmulVariant = "matmul";
inline constexpr const char* kFusedMatmulVariant = "fused_matmul";
inline constexpr const char* kSoftmaxVariant = "softmax";

// The variant of the built-in kernels that runs a tiling of a problem. A W8A8 variant has
// "scaled_" before its name.
inline std::string BuiltInVariantOf(const v1::Tiling& tiling, bool scaled = false) {
  if (tiling.has_softmax()) return kSoftmaxVariant;
  return std::string(scaled ? "scaled_" : "") +
         (tiling.matmul().ascend().ring_depth() > 0 ? kFusedMatmulVariant : kMatmulVariant);
}

std::unique_ptr<Space> MakeMatmulSpace(const v1::Query& key, const Soc& soc,
                                       const KernelSupport& support);
std::unique_ptr<Space> MakeSoftmaxSpace(const v1::Query& key, const Soc& soc,
                                        const KernelSupport& support);

}  // namespace tiletune::ascend
