#include "kernels/ascend/stock/vendor_call.h"

#include "kernels/ascend/stock/gemm/description.h"

namespace tiletune::ascend {

const char* VendorCallOf(const v1::Problem& problem) {
  if (problem.has_softmax())
    return problem.softmax().dtype() == problem.softmax().out_dtype() ? "aclnnSoftmax" : "";
  const v1::Matmul& matmul = problem.matmul();
  const bool nz = matmul.b_format() == v1::WEIGHT_FORMAT_NZ;
  if (matmul.has_lda() || matmul.has_ldb() || matmul.has_ldc()) return "";
  if (matmul.has_scales()) {
    // An activation is a call of its own, after the matmul's.
    v1::Problem bare = problem;
    bare.mutable_matmul()->set_activation(v1::ACTIVATION_NONE);
    if (!QuantBatchMatmulV3().RequireTunable(bare).ok()) return "";
    return nz ? "aclnnQuantMatmulWeightNz" : "aclnnQuantMatmulV5";
  }
  if (matmul.out_dtype() != matmul.dtype() || (matmul.batch() > 1 && (matmul.bias() || nz)))
    return "";
  if (matmul.bias()) return nz ? "aclnnAddmmWeightNz" : "aclnnAddmm";
  return nz ? "aclnnMatmulWeightNz" : "aclnnMatmul";
}

}  // namespace tiletune::ascend
