// oneDNN, through the C API of version 3. The few small handles made for each problem are not freed
// before the process exits.
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "dnnl.h"
#include "ops/matmul/reference.h"
#include "ops/softmax/shape.h"
#include "tests/bench/kernels/rivals.h"

namespace tiletune::bench {
namespace {

using Layout = const_dnnl_memory_desc_t;
using Dimensions = std::vector<int64_t>;

dnnl_data_type_t TypeOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return dnnl_f16;
    case v1::DTYPE_BF16:
      return dnnl_bf16;
    case v1::DTYPE_I32:
      return dnnl_s32;
    case v1::DTYPE_I8:
      return dnnl_s8;
    default:
      return dnnl_f32;
  }
}

Layout Strided(dnnl_data_type_t type, const Dimensions& sizes, const Dimensions& strides = {}) {
  dnnl_memory_desc_t layout = nullptr;
  dnnl_memory_desc_create_with_strides(&layout, static_cast<int>(sizes.size()), sizes.data(), type,
                                       strides.empty() ? nullptr : strides.data());
  return layout;
}

// The layout of an operand as it is stored or, with `any`, one that oneDNN chooses.
Layout LayoutOf(const OperandLayout& x, dnnl_data_type_t type, bool transposed, bool batched,
                bool any = false) {
  Dimensions sizes = {x.count, x.rows, x.columns};
  Dimensions strides = {x.rows * x.stride, x.stride, 1};
  for (Dimensions* list : {&sizes, &strides}) {
    if (transposed) std::swap((*list)[1], (*list)[2]);
    if (!batched) list->erase(list->begin());
  }
  if (!any) return Strided(type, sizes, strides);
  dnnl_memory_desc_t layout = nullptr;
  dnnl_memory_desc_create_with_tag(&layout, static_cast<int>(sizes.size()), sizes.data(), type,
                                   dnnl_format_tag_any);
  return layout;
}

// An argument of a primitive, and where its data is among the operands.
struct Argument {
  int role;
  Layout layout;
  const void* (*data)(const cpu::Operands&);
};

template <auto kMember>
const void* Member(const cpu::Operands& operands) {
  return operands.*kMember;
}

// One way to ask oneDNN for a matmul.
struct Route {
  bool inner_product = false;  // The primitive behind PyTorch's pre-packed linear layers.
  bool packed = false;
  bool unsigned_a = false;  // oneDNN's int8 is fastest with an unsigned A, as PyTorch gives it.
};

class OneDnn final : public Rival {
 public:
  absl::Status Start() {
    const bool ready = dnnl_engine_create(&engine_, dnnl_cpu, 0) == dnnl_success &&
                       dnnl_stream_create(&stream_, engine_, dnnl_stream_in_order) == dnnl_success;
    return ready ? absl::OkStatus() : absl::InternalError("oneDNN has no CPU engine");
  }

  std::string Version() const override {
    const dnnl_version_t& version = *dnnl_version();
    return absl::StrCat("oneDNN ", version.major, ".", version.minor, ".", version.patch);
  }

  std::vector<Entrant> EntrantsFor(const v1::Problem& problem, bool may_pack) const override {
    std::vector<Entrant> entrants;
    if (problem.has_softmax()) {
      AddSoftmax(problem, entrants);
      return entrants;
    }
    for (const bool unsigned_a : {false, true}) {
      if (unsigned_a && problem.matmul().dtype() != v1::DTYPE_I8) continue;
      AddMatmul(problem, {.unsigned_a = unsigned_a}, entrants);
      if (!may_pack) continue;
      AddMatmul(problem, {.packed = true, .unsigned_a = unsigned_a}, entrants);
      if (problem.matmul().batch() == 1)
        AddMatmul(problem, {.inner_product = true, .packed = true, .unsigned_a = unsigned_a},
                  entrants);
    }
    const auto gemm = [](const MatmulShape& s, const float* a, const float* b, float* c) {
      dnnl_sgemm(s.trans_a ? 'T' : 'N', s.trans_b ? 'T' : 'N', s.m, s.n, s.k, 1, a, s.a.stride, b,
                 s.b.stride, 0, c, s.c.stride);
    };
    if (IsBareProduct(problem, v1::DTYPE_F32))
      entrants.push_back(ByItem<float, float>("oneDNN sgemm", problem, gemm));
    return entrants;
  }

 private:
  // The scales and the activation. A float bias follows the token scales, so it is added among
  // them.
  static dnnl_primitive_attr_t EpilogueOf(const MatmulShape& s, Route route, bool late_bias,
                                          std::vector<Argument>& arguments) {
    const bool batched = s.batch > 1;
    dnnl_primitive_attr_t attributes = nullptr;
    dnnl_post_ops_t steps = nullptr;
    dnnl_primitive_attr_create(&attributes);
    dnnl_post_ops_create(&steps);
    const auto add_binary = [&](dnnl_alg_kind_t kind, Layout layout,
                                decltype(Argument::data) data) {
      arguments.push_back(
          {.role = DNNL_ARG_ATTR_MULTIPLE_POST_OP(dnnl_post_ops_len(steps)) | DNNL_ARG_SRC_1,
           .layout = layout,
           .data = data});
      dnnl_post_ops_append_binary(steps, kind, layout);
    };
    if (s.scaled()) {
      dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS,
                                          route.inner_product ? 1
                                          : batched           ? 4
                                                              : 2);
      arguments.push_back({.role = DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                           .layout = Strided(dnnl_f32, {s.n}),
                           .data = Member<&cpu::Operands::channel_scales>});
    }
    if (s.token_scales.count > 0) {
      add_binary(dnnl_binary_mul,
                 Strided(dnnl_f32, batched ? Dimensions{s.batch, s.m, 1} : Dimensions{s.m, 1}),
                 Member<&cpu::Operands::token_scales>);
    }
    if (late_bias)
      add_binary(dnnl_binary_add, LayoutOf(s.bias, TypeOf(s.bias.dtype), false, batched),
                 Member<&cpu::Operands::bias>);
    if (s.activation != v1::ACTIVATION_NONE) {
      const dnnl_alg_kind_t kind = s.activation == v1::ACTIVATION_GELU ? dnnl_eltwise_gelu_erf
                                   : s.activation == v1::ACTIVATION_GELU_TANH
                                       ? dnnl_eltwise_gelu_tanh
                                   : s.activation == v1::ACTIVATION_SILU ? dnnl_eltwise_swish
                                                                         : dnnl_eltwise_relu;
      const float alpha = s.activation == v1::ACTIVATION_LEAKY_RELU ? check::kLeakyReluSlope
                          : s.activation == v1::ACTIVATION_SILU     ? 1
                                                                    : 0;
      dnnl_post_ops_append_eltwise(steps, kind, alpha, 0);
    }
    dnnl_primitive_attr_set_post_ops(attributes, steps);
    return attributes;
  }

  void AddMatmul(const v1::Problem& problem, Route route, std::vector<Entrant>& entrants) const {
    const MatmulShape s(problem.matmul());
    const bool batched = s.batch > 1;
    const dnnl_data_type_t type = TypeOf(s.b.dtype);
    // An inner product's weights have N first.
    const bool swapped = s.trans_b != route.inner_product;
    const Layout a = LayoutOf(s.a, route.unsigned_a ? dnnl_u8 : type, s.trans_a, batched);
    const Layout b = LayoutOf(s.b, type, swapped, batched, route.packed);
    const Layout c = LayoutOf(s.c, TypeOf(s.c.dtype), false, batched);
    std::vector<Argument> arguments = {
        {.role = DNNL_ARG_SRC, .layout = a, .data = Member<&cpu::Operands::input>},
        {.role = DNNL_ARG_DST, .layout = c, .data = Member<&cpu::Operands::output>}};
    const bool late_bias = s.bias.count > 0 && s.token_scales.count > 0;
    Layout bias = nullptr;
    if (s.bias.count > 0 && !late_bias) {
      bias = route.inner_product ? Strided(TypeOf(s.bias.dtype), {s.n})
                                 : LayoutOf(s.bias, TypeOf(s.bias.dtype), false, batched);
      arguments.push_back(
          {.role = DNNL_ARG_BIAS, .layout = bias, .data = Member<&cpu::Operands::bias>});
    }
    dnnl_primitive_attr_t epilogue = EpilogueOf(s, route, late_bias, arguments);
    dnnl_primitive_desc_t plan = nullptr;
    if (route.inner_product) {
      dnnl_inner_product_forward_primitive_desc_create(&plan, engine_, dnnl_forward_inference, a, b,
                                                       bias, c, epilogue);
    } else {
      dnnl_matmul_primitive_desc_create(&plan, engine_, a, b, bias, c, epilogue);
    }
    if (plan == nullptr) return;
    const Layout chosen = dnnl_primitive_desc_query_md(plan, dnnl_query_weights_md, 0);
    arguments.push_back(
        {.role = DNNL_ARG_WEIGHTS, .layout = chosen, .data = Member<&cpu::Operands::weights>});
    Entrant& entrant = entrants.emplace_back(
        Entrant{.name = absl::StrCat("oneDNN ", route.inner_product ? "inner product" : "matmul",
                                     route.unsigned_a ? " u8" : "", route.packed ? " packed" : ""),
                .launch = LaunchOf(plan, arguments),
                .problem = problem,
                .reads_a_unsigned = route.unsigned_a});
    if (route.packed) entrant.weights = Reordering(LayoutOf(s.b, type, swapped, batched), chosen);
  }

  cpu::WeightLayout Reordering(Layout from, Layout to) const {
    dnnl_primitive_desc_t plan = nullptr;
    dnnl_reorder_primitive_desc_create(&plan, from, engine_, to, engine_, nullptr);
    const auto reorder = LaunchOf(
        plan, {{.role = DNNL_ARG_FROM, .layout = from, .data = Member<&cpu::Operands::input>},
               {.role = DNNL_ARG_TO, .layout = to, .data = Member<&cpu::Operands::output>}});
    // A failed reordering shows when the product is verified.
    return {.bytes = static_cast<int64_t>(dnnl_memory_desc_get_size(to)),
            .convert = [reorder](const std::byte* plain, std::byte* packed) {
              reorder({.input = plain, .output = packed}).IgnoreError();
            }};
  }

  void AddSoftmax(const v1::Problem& problem, std::vector<Entrant>& entrants) const {
    const SoftmaxShape s(problem.softmax());
    Dimensions sizes = {s.a1, s.r};
    if (s.a0 > 1) sizes.push_back(s.a0);
    const Layout x = Strided(TypeOf(s.dtype), sizes);
    const Layout y = Strided(TypeOf(s.out_dtype), sizes);
    dnnl_primitive_desc_t plan = nullptr;
    dnnl_softmax_forward_primitive_desc_create(&plan, engine_, dnnl_forward_inference,
                                               dnnl_softmax_accurate, x, y, 1, nullptr);
    if (plan == nullptr) return;
    entrants.push_back(
        {.name = "oneDNN softmax",
         .launch = LaunchOf(
             plan, {{.role = DNNL_ARG_SRC, .layout = x, .data = Member<&cpu::Operands::input>},
                    {.role = DNNL_ARG_DST, .layout = y, .data = Member<&cpu::Operands::output>}}),
         .problem = problem});
  }

  decltype(Entrant::launch) LaunchOf(dnnl_primitive_desc_t plan,
                                     const std::vector<Argument>& arguments) const {
    dnnl_primitive_t primitive = nullptr;
    dnnl_primitive_create(&primitive, plan);
    std::vector<dnnl_exec_arg_t> bound;
    for (const Argument& argument : arguments) {
      bound.push_back({.arg = argument.role});
      dnnl_memory_create(&bound.back().memory, argument.layout, engine_, nullptr);
    }
    return [this, primitive, arguments, bound](const cpu::Operands& in) {
      // oneDNN takes every buffer as writable, but writes only to the output.
      for (size_t i = 0; i < bound.size(); ++i)
        dnnl_memory_set_data_handle(bound[i].memory, const_cast<void*>(arguments[i].data(in)));
      const dnnl_status_t status =
          dnnl_primitive_execute(primitive, stream_, static_cast<int>(bound.size()), bound.data());
      return status == dnnl_success ? absl::OkStatus() : absl::InternalError("oneDNN failed");
    };
  }

  dnnl_engine_t engine_ = nullptr;
  dnnl_stream_t stream_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Rival>> LoadOneDnn(int threads) {
  setenv("OMP_NUM_THREADS", std::to_string(threads).c_str(), 1);
  setenv("KMP_BLOCKTIME", "3", 1);
  auto rival = std::make_unique<OneDnn>();
  absl::Status status = rival->Start();
  if (!status.ok()) return status;
  return rival;
}

}  // namespace tiletune::bench
