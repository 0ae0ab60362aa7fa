// Reads the matmuls and softmaxes of a PyTorch profiler's trace.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "ops/problem.h"
#include "workload/readers.h"
#include "workload/trace_events.h"

namespace tiletune::workload {
namespace {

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
     {.name = "aten::matmul", .a = 0},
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
  return absl::InvalidArgumentError("its type \"" + name + "\" is not supported");
}

absl::StatusOr<std::vector<int32_t>> SizesOf(const TraceEvent& event, size_t argument) {
  if (argument >= event.sizes.size()) {
    return absl::InvalidArgumentError("it has no shapes; profile with record_shapes=True");
  }
  std::vector<int32_t> sizes;
  for (const double size : event.sizes[argument]) {
    if (std::isnan(size) || size < 1 || size > INT32_MAX) {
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
                                     Builder& builder) {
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
    builder.NoteRow(
        "assumed: B is transposed, as in a linear layer, since no strides are recorded");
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

absl::StatusOr<v1::Problem> SoftmaxOf(const TraceEvent& event, Builder& builder) {
  TT_ASSIGN_OR_RETURN(const std::vector<int32_t> shape, SizesOf(event, 0));
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeOf(event, 0));
  v1::Problem problem;
  v1::Softmax& softmax = *problem.mutable_softmax();
  softmax.mutable_shape()->Add(shape.begin(), shape.end());
  softmax.set_dtype(dtype);
  if (int axis = 0; event.scalars.size() > 1 && absl::SimpleAtoi(event.scalars[1], &axis)) {
    softmax.set_axis(axis == std::ssize(shape) - 1 ? -1 : axis);
  } else {
    builder.NoteRow("assumed: a softmax is over the last axis, since its axis is not recorded");
  }
  if (event.scalars.size() > 2 && event.scalars[2] == "True") softmax.set_out_dtype(v1::DTYPE_F32);
  return problem;
}

absl::Status ReadEvent(const TraceEvent& event, Builder& builder) {
  const double time_us = std::isfinite(event.duration_us) ? std::max(event.duration_us, 0.0) : 0;
  const auto* product = std::ranges::find(kProducts, event.name, &Product::name);
  if (product == kProducts.end() && event.name != "aten::_softmax") {
    if (IsOtherProduct(event.name)) {
      builder.SkipTimed(event.name + ", which is not modelled", time_us);
    }
    return absl::OkStatus();
  }
  const absl::StatusOr<v1::Problem> problem =
      product == kProducts.end() ? SoftmaxOf(event, builder) : MatmulOf(event, *product, builder);
  const absl::Status usable = problem.ok() ? CanonicalProblem(*problem).status() : problem.status();
  if (!usable.ok()) {
    builder.SkipTimed(absl::StrCat(event.name, ", since ", usable.message()), time_us);
    return absl::OkStatus();
  }
  WorkItem item = {.weight = time_us, .name = event.name, .calls = 1};
  *item.query.mutable_problem() = *problem;
  return builder.Add(std::move(item));
}

// Folds aten::matmul's leading sizes into M if B is one matrix, and otherwise into one batch.
void FoldLeadingSizes(TraceEvent& event) {
  const size_t rank = event.sizes.size() > 1 && event.sizes[1].size() == 2 ? 2 : 3;
  for (size_t i = 0; i < std::min<size_t>(event.sizes.size(), 2); ++i) {
    for (std::vector<double>& sizes = event.sizes[i]; sizes.size() > rank;) {
      sizes[1] *= sizes[0];
      sizes.erase(sizes.begin());
    }
    if (i < event.strides.size() && event.strides[i].size() > rank)
      event.strides[i].erase(event.strides[i].begin(),
                             event.strides[i].end() - static_cast<ptrdiff_t>(rank));
  }
}

// aten::matmul usually calls another product, but on an NPU it launches a kernel itself. So it is
// held back until the events after it show which it did.
class EventReader {
 public:
  explicit EventReader(Builder& builder) : builder_(builder) {}

  absl::Status Read(const TraceEvent& event) {
    if (held_ && !IsWithin(event.start_us, *held_)) TT_RETURN_IF_ERROR(Finish());
    if (event.name == "aten::matmul") {
      if (!last_product_us_ || !IsWithin(*last_product_us_, event)) held_ = event;
      return absl::OkStatus();
    }
    if (std::ranges::count(kProducts, event.name, &Product::name) > 0 ||
        IsOtherProduct(event.name)) {
      held_.reset();
      last_product_us_ = event.start_us;
    }
    return ReadEvent(event, builder_);
  }

  absl::Status Finish() {
    std::optional<TraceEvent> event = std::exchange(held_, std::nullopt);
    if (!event) return absl::OkStatus();
    FoldLeadingSizes(*event);
    return ReadEvent(*event, builder_);
  }

 private:
  static bool IsWithin(double time_us, const TraceEvent& event) {
    return time_us >= event.start_us && time_us <= event.start_us + event.duration_us;
  }

  Builder& builder_;
  std::optional<TraceEvent> held_;
  std::optional<double> last_product_us_;
};

}  // namespace

bool IsTrace(absl::string_view start) {
  return absl::StrContains(start, "\"traceEvents\"") ||
         absl::StrContains(start, "\"deviceProperties\"");
}

absl::Status ReadTrace(std::streambuf& file, Builder& builder) {
  bool has_device = false;
  EventReader reader(builder);
  TT_RETURN_IF_ERROR(ForEachEvent(file, [&](const TraceEvent& event, int64_t line) {
    builder.set_line(line);
    has_device |= absl::EqualsIgnoreCase(event.category, "kernel");
    // Only operators are written in the order of their times.
    return absl::StrContains(event.name, "::") ? reader.Read(event) : absl::OkStatus();
  }));
  TT_RETURN_IF_ERROR(reader.Finish());
  if (has_device) {
    builder.WeighByWork();
    builder.Note("assumed: weights by arithmetic, as operators only launch a device's kernels");
  }
  return absl::OkStatus();
}

}  // namespace tiletune::workload
