#include "kernels/probes.h"

#include "absl/strings/str_cat.h"
#include "api/json.h"
#include "tiletune/words.h"

namespace tiletune {

std::vector<v1::Query> StandardProbes(bool with_epilogue) {
  std::vector<v1::Query> probes;
  for (
      const char* json : {
          R"({"problem": {"matmul": {"m": 72, "n": 200, "k": 300, "dtype": "DTYPE_F16", "trans_b": true}},
        "constraints": {"max_cores": 4, "base_m": {"max": 32}, "base_n": {"max": 80}}})",
          R"({"problem": {"softmax": {"shape": [200, 12], "dtype": "DTYPE_F16"}}})",
          R"({"problem": {"softmax": {"shape": [3, 200, 40], "axis": 1, "dtype": "DTYPE_F16"}}})"}) {
    ParseJson(json, probes.emplace_back()).IgnoreError();
  }
  if (with_epilogue) {
    v1::Matmul& matmul = *probes.front().mutable_problem()->mutable_matmul();
    matmul.set_bias(true);
    matmul.set_activation(v1::ACTIVATION_LEAKY_RELU);
  }
  return probes;
}

std::string StandardFamilyOf(const v1::Tiling& tiling) {
  if (tiling.has_softmax()) return "softmax " + Word(tiling.softmax().template_());
  const v1::MatmulTiling& matmul = tiling.matmul();
  return absl::StrCat(
      "matmul ", matmul.ascend().ring_depth() > 0 ? "fused" : Word(matmul.schedule()), " ",
      matmul.has_ascend() ? Word(matmul.ascend().template_()) : Word(matmul.cpu().micro_kernel()));
}

}  // namespace tiletune
