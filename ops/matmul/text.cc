#include "ops/matmul/text.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "ops/matmul/shape.h"
#include "ops/phrases.h"

namespace tiletune {
namespace {

std::string DescribeAscendPart(const v1::AscendMatmulTiling& ascend) {
  std::string text;
  absl::StrAppendFormat(&text, ", %s, L1 A %d (step %dx%d) B %d (step %dx%d)",
                        Word(ascend.template_()), ascend.depth_a1(), ascend.step_m(),
                        ascend.step_ka(), ascend.depth_b1(), ascend.step_kb(), ascend.step_n());
  if (ascend.double_buffer_l0c()) text += ", two in L0C";
  if (ascend.deterministic_split_k()) text += ", deterministic";
  if (ascend.group_n() > 0) absl::StrAppend(&text, ", N group ", ascend.group_n());
  if (ascend.group_order() > 0) text += ascend.group_order() == 1 ? ", by rows" : ", by columns";
  if (ascend.ring_depth() > 0) absl::StrAppend(&text, ", fused, ring ", ascend.ring_depth());
  return text;
}

}  // namespace

std::string DescribeScales(v1::Scales scales) {
  return absl::StrReplaceAll(Word(scales), {{"_", ","}});
}

absl::StatusOr<v1::Scales> ParseScales(absl::string_view text) {
  const std::set<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(",;+_ "), absl::SkipEmpty());
  using Words = std::set<std::string>;
  if (words == Words{"none"}) return v1::SCALES_UNSPECIFIED;
  if (words == Words{"channel"}) return v1::SCALES_CHANNEL;
  if (words == Words{"channel", "token"}) return v1::SCALES_CHANNEL_TOKEN;
  return absl::InvalidArgumentError(
      absl::StrCat("unknown value \"", Excerpt(text),
                   R"("; choose from "channel", "channel,token" and "none")"));
}

std::string DescribeMatmul(const v1::Matmul& matmul) {
  std::string text = absl::StrFormat("matmul %dx%dx%d %s", matmul.m(), matmul.n(), matmul.k(),
                                     DescribeTypes(matmul.dtype(), matmul.out_dtype()));
  if (matmul.has_scales()) absl::StrAppend(&text, " scales=", DescribeScales(matmul.scales()));
  if (matmul.batch() > 1) absl::StrAppend(&text, " batch=", matmul.batch());
  if (matmul.shared_b()) text += " shared_b";
  if (matmul.trans_a()) text += " trans_a";
  if (matmul.trans_b()) text += " trans_b";
  if (matmul.bias()) text += " bias";
  if (matmul.bias() && matmul.has_bias_dtype() && matmul.bias_dtype() != DefaultBiasType(matmul)) {
    absl::StrAppend(&text, "=", Word(matmul.bias_dtype()));
  }
  if (matmul.activation() > v1::ACTIVATION_NONE) {
    absl::StrAppend(&text, " ", Word(matmul.activation()));
  }
  if (matmul.has_lda()) absl::StrAppend(&text, " lda=", matmul.lda());
  if (matmul.has_ldb()) absl::StrAppend(&text, " ldb=", matmul.ldb());
  if (matmul.has_ldc()) absl::StrAppend(&text, " ldc=", matmul.ldc());
  if (matmul.b_format() > v1::WEIGHT_FORMAT_ND)
    absl::StrAppend(&text, " ", Word(matmul.b_format()));
  return text;
}

std::string DescribeMatmulTiling(const v1::MatmulTiling& tiling) {
  if (tiling.ascend().no_entry()) return "the operator's own choice";
  std::string text =
      absl::StrFormat("%s, %s %dx%dx%d, base %dx%dx%d, %s", DescribeCores(tiling.used_cores()),
                      Word(tiling.schedule()), tiling.single_core_m(), tiling.single_core_n(),
                      tiling.single_core_k(), tiling.base_m(), tiling.base_n(), tiling.base_k(),
                      Word(tiling.traversal()));
  if (tiling.group_m() > 0) absl::StrAppend(&text, ", group ", tiling.group_m());
  if (tiling.has_cpu()) {
    const v1::CpuMatmulTiling& cpu = tiling.cpu();
    absl::StrAppend(&text, ", ", absl::StripSuffix(Word(cpu.micro_kernel()), "_product"), " ",
                    cpu.register_m(), "x", cpu.register_n());
    if (cpu.pack_a() || cpu.pack_b()) {
      absl::StrAppend(&text, ", pack ", cpu.pack_a() ? "A" : "", cpu.pack_b() ? "B" : "");
    }
    if (cpu.stream_b()) text += ", stream B";
    if (cpu.has_streams()) absl::StrAppend(&text, ", ", cpu.streams(), " streams");
  }
  if (tiling.has_ascend()) text += DescribeAscendPart(tiling.ascend());
  if (tiling.double_buffer()) text += ", double buffer";
  return text;
}

}  // namespace tiletune
