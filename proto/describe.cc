#include "proto/describe.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "proto/words.h"

namespace tiletune {
namespace {

using google::protobuf::FieldDescriptor;

std::string Types(v1::Dtype in, v1::Dtype out) {
  if (out == in || out == v1::DTYPE_UNSPECIFIED) return Word(in);
  return absl::StrCat(Word(in), "->", Word(out));
}

std::string DescribeMatmul(const v1::Matmul& matmul) {
  std::string text = absl::StrFormat("matmul %dx%dx%d %s", matmul.m(), matmul.n(), matmul.k(),
                                     Types(matmul.dtype(), matmul.out_dtype()));
  if (matmul.batch() > 1) absl::StrAppend(&text, " batch=", matmul.batch());
  if (matmul.shared_b()) text += " shared_b";
  if (matmul.trans_a()) text += " trans_a";
  if (matmul.trans_b()) text += " trans_b";
  if (matmul.bias()) text += " bias";
  if (matmul.bias() && matmul.has_bias_dtype() && matmul.bias_dtype() != matmul.out_dtype()) {
    absl::StrAppend(&text, "=", Word(matmul.bias_dtype()));
  }
  if (matmul.activation() > v1::ACTIVATION_NONE) {
    absl::StrAppend(&text, " ", Word(matmul.activation()));
  }
  if (matmul.has_lda()) absl::StrAppend(&text, " lda=", matmul.lda());
  if (matmul.has_ldb()) absl::StrAppend(&text, " ldb=", matmul.ldb());
  if (matmul.has_ldc()) absl::StrAppend(&text, " ldc=", matmul.ldc());
  if (matmul.b_format() == v1::WEIGHT_FORMAT_NZ) text += " nz";
  return text;
}

std::string DescribeSoftmax(const v1::Softmax& softmax) {
  std::string text = absl::StrCat("softmax ", absl::StrJoin(softmax.shape(), "x"), " ",
                                  Types(softmax.dtype(), softmax.out_dtype()));
  if (softmax.has_axis() && softmax.axis() != -1 && softmax.axis() != softmax.shape_size() - 1) {
    absl::StrAppend(&text, " axis=", softmax.axis());
  }
  return text;
}

std::string DescribeRange(const v1::SizeRange& range) {
  const std::string low = range.has_min() ? absl::StrCat(range.min()) : "";
  const std::string high = range.has_max() ? absl::StrCat(range.max()) : "";
  return low == high ? low : absl::StrCat(low, "..", high);
}

std::string Cores(int count) { return absl::StrCat(count, count == 1 ? " core" : " cores"); }

std::string DescribeMatmulTiling(const v1::MatmulTiling& tiling) {
  if (tiling.ascend().no_entry()) return "the operator's own choice";
  std::string text = absl::StrFormat(
      "%s, %s %dx%dx%d, base %dx%dx%d, %s", Cores(tiling.used_cores()), Word(tiling.schedule()),
      tiling.single_core_m(), tiling.single_core_n(), tiling.single_core_k(), tiling.base_m(),
      tiling.base_n(), tiling.base_k(), Word(tiling.traversal()));
  if (tiling.group_m() > 0) absl::StrAppend(&text, ", group ", tiling.group_m());
  if (tiling.has_cpu()) {
    const v1::CpuMatmulTiling& cpu = tiling.cpu();
    absl::StrAppend(&text, ", ", absl::StripSuffix(Word(cpu.micro_kernel()), "_product"), " ",
                    cpu.register_m(), "x", cpu.register_n());
    if (cpu.pack_a() || cpu.pack_b()) {
      absl::StrAppend(&text, ", pack ", cpu.pack_a() ? "A" : "", cpu.pack_b() ? "B" : "");
    }
  }
  if (tiling.has_ascend()) {
    const v1::AscendMatmulTiling& ascend = tiling.ascend();
    absl::StrAppendFormat(&text, ", %s, L1 A %d (step %dx%d) B %d (step %dx%d)",
                          Word(ascend.template_()), ascend.depth_a1(), ascend.step_m(),
                          ascend.step_ka(), ascend.depth_b1(), ascend.step_kb(), ascend.step_n());
    if (ascend.double_buffer_l0c()) text += ", two in L0C";
    if (ascend.group_n() > 0) absl::StrAppend(&text, ", N group ", ascend.group_n());
    if (ascend.group_order() > 0) text += ascend.group_order() == 1 ? ", by rows" : ", by columns";
    if (ascend.ring_depth() > 0) absl::StrAppend(&text, ", fused, ring ", ascend.ring_depth());
  }
  return text;
}

}  // namespace

std::string DescribeField(const google::protobuf::Message& message, const FieldDescriptor& field) {
  const auto& reflection = *message.GetReflection();
  if (field.is_repeated()) {
    const bool sizes = field.cpp_type() == FieldDescriptor::CPPTYPE_INT32;
    std::vector<std::string> items(reflection.FieldSize(message, &field));
    for (int i = 0; i < std::ssize(items); ++i) {
      items[i] =
          sizes ? absl::StrCat(reflection.GetRepeatedInt32(message, &field, i))
                : EnumWord(*field.enum_type(), reflection.GetRepeatedEnumValue(message, &field, i));
    }
    return absl::StrJoin(items, sizes ? "x" : ",");
  }
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrCat(reflection.GetInt32(message, &field));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(reflection.GetInt64(message, &field));
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection.GetBool(message, &field) ? "on" : "off";
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumWord(*field.enum_type(), reflection.GetEnumValue(message, &field));
    case FieldDescriptor::CPPTYPE_STRING:
      return reflection.GetString(message, &field);
    default:
      return DescribeRange(
          static_cast<const v1::SizeRange&>(reflection.GetMessage(message, &field)));
  }
}

std::string Describe(const v1::Problem& problem) {
  return problem.has_matmul() ? DescribeMatmul(problem.matmul())
                              : DescribeSoftmax(problem.softmax());
}

std::string Describe(const v1::Constraints& constraints) {
  std::vector<const FieldDescriptor*> fields;
  v1::Constraints::GetReflection()->ListFields(constraints, &fields);
  return absl::StrJoin(fields, " ", [&](std::string* out, const FieldDescriptor* field) {
    absl::StrAppend(out, field->name(), "=", DescribeField(constraints, *field));
  });
}

std::string Describe(const v1::Query& query) {
  std::string text = Describe(query.problem());
  if (query.problem().has_matmul() && query.cache_mode() == v1::CACHE_MODE_WARM) text += " warm";
  const std::string constraints = Describe(query.constraints());
  if (!constraints.empty()) absl::StrAppend(&text, " [", constraints, "]");
  return text;
}

std::string Describe(const v1::Tiling& tiling) {
  const v1::SoftmaxTiling& softmax = tiling.softmax();
  std::string text =
      tiling.has_matmul()
          ? DescribeMatmulTiling(tiling.matmul())
          : absl::StrFormat("%s, %s, tile %dx%d", Cores(softmax.used_cores()),
                            Word(softmax.template_()), softmax.tile_a(), softmax.tile_r());
  if (tiling.matmul().double_buffer() || softmax.double_buffer()) text += ", double buffer";
  return text;
}

std::string DescribeBytes(double bytes) {
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
    if (bytes < 1024) return absl::StrFormat("%.4g %s", bytes, unit);
    bytes /= 1024;
  }
  return absl::StrFormat("%.4g TiB", bytes);
}

std::string DescribeMicroseconds(double time_us) {
  if (time_us < 1e3) return absl::StrFormat("%.*f us", time_us < 10 ? 2 : 1, time_us);
  if (time_us < 1e6) return absl::StrFormat("%.2f ms", time_us / 1e3);
  return absl::StrFormat("%.2f s", time_us / 1e6);
}

}  // namespace tiletune
