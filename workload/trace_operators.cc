#include "workload/trace_operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/problem.h"

namespace tiletune::workload {
namespace {

constexpr const char* kAtenSoftmax = "aten::_softmax";

// An operator that multiplies matrices, and the places of its arguments. aten::linear is left out,
// because it calls these.
struct Product {
  const char* name;
  size_t a;  // B comes next.
  bool may_add_bias = false;
};
constexpr std::array<Product, 9> kProducts = {
    {{.name = "aten::mm", .a = 0},
     {.name = "aten::bmm", .a = 0},
     {.name = "aten::_int_mm", .a = 0},
     {.name = kAtenMatmul, .a = 0},
     {.name = "aten::baddbmm", .a = 1},
     {.name = "aten::baddbmm_", .a = 1},
     {.name = "aten::addmm_", .a = 1},
     {.name = "aten::addmm", .a = 1, .may_add_bias = true},
     {.name = "aten::_addmm_activation", .a = 1, .may_add_bias = true}}};

// Parts of the names of operators that multiply matrices in ways that are not modelled.
constexpr std::array kOtherProducts = {"aten::_scaled_dot_product_flash_attention",
                                       "aten::_scaled_dot_product_efficient_attention",
                                       "aten::_scaled_dot_product_cudnn_attention",
                                       "aten::_scaled_mm",
                                       "aten::_grouped_mm",
                                       "aten::_weight_int",
                                       "aten::addmv",
                                       "mkldnn::_linear",
                                       "mkl::_mkl_linear",
                                       "onednn::qlinear",
                                       "aten::_log_softmax",
                                       "quantized::linear"};

// torch_npu's and vLLM's own operators are too many to list, so they are told by their words.
bool IsOtherProduct(absl::string_view name) {
  constexpr std::array kWords = {"matmul", "_mm", "gemm", "attention", "softmax"};
  if (absl::StartsWith(name, "npu::") || absl::StartsWith(name, "_C::"))
    return std::ranges::any_of(kWords,
                               [&](const char* word) { return absl::StrContains(name, word); });
  return std::ranges::any_of(kOtherProducts,
                             [&](const char* start) { return absl::StartsWith(name, start); });
}

absl::StatusOr<v1::Dtype> TypeOf(const TraceEvent& event, size_t argument) {
  const std::string name = argument < event.types.size() ? event.types[argument] : "";
  if (name == "float") return v1::DTYPE_F32;
  if (name == "c10::Half") return v1::DTYPE_F16;
  if (name == "c10::BFloat16") return v1::DTYPE_BF16;
  if (name == "signed char") return v1::DTYPE_I8;
  return absl::InvalidArgumentError("its type \"" + Excerpt(name) + "\" is not supported");
}

absl::StatusOr<std::vector<int32_t>> SizesOf(const TraceEvent& event, size_t argument) {
  if (argument >= event.sizes.size()) {
    return absl::InvalidArgumentError(
        "it has no shapes; profile with record_shapes=True, or on Ascend give kernel_details.csv");
  }
  std::vector<int32_t> sizes;
  for (const double size : event.sizes[argument]) {
    if (std::isnan(size)) return absl::InvalidArgumentError("a size is not a number");
    if (size < 1 || size > INT32_MAX) {
      return absl::InvalidArgumentError("it is empty, or a size is above 2147483647");
    }
    sizes.push_back(static_cast<int32_t>(size));
  }
  return sizes;
}

struct Storage {
  bool is_transposed = false;
  std::optional<int32_t> leading;  // Set if the stored rows are padded.
  bool is_shared = false;          // Whether one matrix stands for the whole batch.
};

// PyTorch first copies a matrix whose strides fit neither order, which makes it dense.
Storage StorageOf(const std::vector<int32_t>& sizes, const std::vector<double>& strides) {
  const int32_t rows = sizes.end()[-2];
  const int32_t columns = sizes.back();
  const auto step = [&](int place) {
    const double stride = strides.end()[place];
    return stride >= 0 && stride <= INT32_MAX ? static_cast<int32_t>(stride) : 0;
  };
  Storage storage = {.is_transposed = step(-2) == 1 && step(-1) >= rows && rows > 1,
                     .is_shared = sizes.size() == 3 && sizes[0] > 1 && strides[0] == 0};
  if (storage.is_transposed && step(-1) > rows && columns > 1) storage.leading = step(-1);
  if (step(-1) == 1 && step(-2) > columns && rows > 1) storage.leading = step(-2);
  return storage;
}

absl::StatusOr<v1::Problem> MatmulOf(const TraceEvent& event, const Product& product,
                                     std::string& assumption) {
  TT_ASSIGN_OR_RETURN(const std::vector<int32_t> a, SizesOf(event, product.a));
  TT_ASSIGN_OR_RETURN(const std::vector<int32_t> b, SizesOf(event, product.a + 1));
  if (a.size() != b.size() || a.size() < 2 || a.size() > 3 || a.back() != b.end()[-2]) {
    return absl::InvalidArgumentError("its shapes do not multiply");
  }
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeOf(event, product.a));
  v1::Problem problem;
  v1::Matmul& matmul = *problem.mutable_matmul();
  matmul.set_dtype(dtype);
  matmul.set_m(a.end()[-2]);
  matmul.set_n(b.back());
  matmul.set_k(a.back());
  if (a.size() == 3) matmul.set_batch(a[0]);
  matmul.set_bias(product.may_add_bias && event.sizes[0] == std::vector<double>(1, b.back()));
  const auto has_strides = [&](size_t argument) {
    return argument < event.strides.size() && event.strides[argument].size() == a.size();
  };
  if (!has_strides(product.a) || !has_strides(product.a + 1)) {
    assumption = "assumed: B is transposed, as in a linear layer, since no strides are recorded";
    matmul.set_trans_b(true);
    return problem;
  }
  const Storage of_a = StorageOf(a, event.strides[product.a]);
  const Storage of_b = StorageOf(b, event.strides[product.a + 1]);
  matmul.set_trans_a(of_a.is_transposed);
  matmul.set_trans_b(of_b.is_transposed);
  matmul.set_shared_b(of_b.is_shared);
  if (of_a.leading) matmul.set_lda(*of_a.leading);
  if (of_b.leading) matmul.set_ldb(*of_b.leading);
  return problem;
}

absl::StatusOr<v1::Problem> SoftmaxOf(const TraceEvent& event, std::string& assumption) {
  TT_ASSIGN_OR_RETURN(const std::vector<int32_t> shape, SizesOf(event, 0));
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeOf(event, 0));
  v1::Problem problem;
  v1::Softmax& softmax = *problem.mutable_softmax();
  softmax.mutable_shape()->Add(shape.begin(), shape.end());
  softmax.set_dtype(dtype);
  if (int axis = 0; event.scalars.size() > 1 && absl::SimpleAtoi(event.scalars[1], &axis)) {
    softmax.set_axis(axis == std::ssize(shape) - 1 ? -1 : axis);
  } else {
    assumption = "assumed: a softmax is over the last axis, since its axis is not recorded";
  }
  if (event.scalars.size() > 2 && event.scalars[2] == "True") softmax.set_out_dtype(v1::DTYPE_F32);
  return problem;
}

// Folds aten::matmul's leading sizes into M if B is one matrix, and otherwise into one batch.
void FoldLeadingSizes(TraceEvent& event) {
  const ptrdiff_t rank = event.sizes.size() > 1 && event.sizes[1].size() == 2 ? 2 : 3;
  for (size_t i = 0; i < std::min<size_t>(event.sizes.size(), 2); ++i) {
    if (std::vector<double>& sizes = event.sizes[i]; std::ssize(sizes) > rank) {
      const auto kept = sizes.end() - rank;
      *kept = std::accumulate(sizes.begin(), kept, *kept, std::multiplies());
      sizes.erase(sizes.begin(), kept);
    }
    if (i < event.strides.size() && std::ssize(event.strides[i]) > rank)
      event.strides[i].erase(event.strides[i].begin(), event.strides[i].end() - rank);
  }
}

}  // namespace

bool IsProduct(absl::string_view name) {
  return std::ranges::count(kProducts, name, &Product::name) > 0 || name == kAtenSoftmax ||
         IsOtherProduct(name);
}

absl::StatusOr<TracedProblem> ProblemOfEvent(TraceEvent event) {
  if (IsOtherProduct(event.name)) return absl::InvalidArgumentError("it is not modelled");
  if (event.name == kAtenMatmul) FoldLeadingSizes(event);
  const auto* product = std::ranges::find(kProducts, event.name, &Product::name);
  TracedProblem traced;
  TT_ASSIGN_OR_RETURN(traced.problem, product == kProducts.end()
                                          ? SoftmaxOf(event, traced.assumption)
                                          : MatmulOf(event, *product, traced.assumption));
  TT_RETURN_IF_ERROR(CanonicalProblem(traced.problem).status());
  return traced;
}

}  // namespace tiletune::workload
