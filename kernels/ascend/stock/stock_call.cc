#include "kernels/ascend/stock/stock_call.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/arithmetic.h"
#include "kernels/ascend/model/matmul_layout.h"
#include "kernels/ascend/stock/vendor_call.h"
#include "ops/matmul/reference.h"

namespace tiletune::ascend {
namespace {

// Values of the vendor's enums aclDataType, aclFormat and cubeMathType.
constexpr int kFloat = 0;
constexpr int kFloat16 = 1;
constexpr int kInt8 = 2;
constexpr int kInt32 = 3;
constexpr int kUint64 = 10;
constexpr int kBfloat16 = 27;
constexpr int kNd = 2;
constexpr int kFractalNz = 29;
constexpr int8_t kKeepDtype = 0;

int CodeOf(v1::Dtype dtype) {
  switch (dtype) {
    case v1::DTYPE_F16:
      return kFloat16;
    case v1::DTYPE_BF16:
      return kBfloat16;
    case v1::DTYPE_I8:
      return kInt8;
    case v1::DTYPE_I32:
      return kInt32;
    default:
      return kFloat;
  }
}

std::vector<int64_t> DenseStrides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

}  // namespace

absl::StatusOr<std::unique_ptr<StockCall>> StockCall::Make(const Aclnn& aclnn, const Npu& npu,
                                                           const v1::Problem& problem,
                                                           std::span<const DeviceBuffer> inputs,
                                                           const DeviceBuffer& output) {
  std::unique_ptr<StockCall> call(new StockCall(aclnn, npu));
  TT_RETURN_IF_ERROR(problem.has_softmax() ? call->AddSoftmax(problem, inputs[0], output)
                                           : call->AddMatmul(problem, inputs, output));
  return call;
}

absl::Status StockCall::Plan(int launches) {
  for (const auto& step : steps_) TT_RETURN_IF_ERROR(step->Plan(launches));
  return absl::OkStatus();
}

absl::Status StockCall::Enqueue() {
  for (const auto& step : steps_) TT_RETURN_IF_ERROR(step->Enqueue());
  return absl::OkStatus();
}

absl::Status StockCall::RequireGuardsIntact() const {
  for (const auto& step : steps_) TT_RETURN_IF_ERROR(step->RequireGuardsIntact());
  return absl::OkStatus();
}

template <typename... Arguments>
absl::Status StockCall::AddStep(const std::string& name, Arguments... arguments) {
  TT_ASSIGN_OR_RETURN(std::unique_ptr<AclnnStep> step,
                      AclnnStep::Make(aclnn_, npu_, name, arguments...));
  steps_.push_back(std::move(step));
  return absl::OkStatus();
}

absl::Status StockCall::AddSoftmax(const v1::Problem& problem, const DeviceBuffer& input,
                                   const DeviceBuffer& output) {
  const v1::Softmax& softmax = problem.softmax();
  const Sizes sizes(softmax.shape().begin(), softmax.shape().end());
  return AddStep(VendorCallOf(problem), Dense(sizes, CodeOf(softmax.dtype()), input),
                 int64_t{softmax.axis()}, Dense(sizes, CodeOf(softmax.out_dtype()), output));
}

absl::Status StockCall::AddMatmul(const v1::Problem& problem, std::span<const DeviceBuffer> inputs,
                                  const DeviceBuffer& output) {
  const MatmulShape shape(problem.matmul());
  const std::string name = VendorCallOf(problem);
  const bool nz = problem.matmul().b_format() == v1::WEIGHT_FORMAT_NZ;
  void* const absent = nullptr;
  void* a = Matrix(shape.a, shape.trans_a, false, inputs[check::kInputA]);
  void* b = Matrix(shape.b, shape.trans_b, nz, inputs[check::kInputB]);
  void* c = Matrix(shape.c, false, false, output);
  void* bias = shape.bias.count == 0
                   ? absent
                   : Dense({shape.n}, CodeOf(shape.bias.dtype), inputs[check::kInputBias]);
  if (shape.scaled()) {
    void* token = shape.token_scales.count == 0
                      ? absent
                      : Dense({shape.m}, kFloat, inputs[check::kInputTokenScales]);
    TT_ASSIGN_OR_RETURN(void* channel, ChannelScales(shape, inputs[check::kInputChannelScales]));
    // There is no output scale, no offset and no group. The views carry the transpositions.
    TT_RETURN_IF_ERROR(AddStep(name, a, b, token, channel, absent, absent, absent, absent, bias,
                               false, false, int64_t{0}, c));
  } else if (shape.bias.count > 0) {
    TT_RETURN_IF_ERROR(AddStep(name, bias, a, b, Scalar(1), Scalar(1), c, kKeepDtype));
  } else {
    TT_RETURN_IF_ERROR(AddStep(name, a, b, c, kKeepDtype));
  }
  if (shape.activation == v1::ACTIVATION_RELU) return AddStep("aclnnInplaceRelu", c);
  if (shape.activation != v1::ACTIVATION_LEAKY_RELU) return absl::OkStatus();
  return AddStep("aclnnInplaceLeakyRelu", c, Scalar(check::kLeakyReluSlope));
}

// For an f16 output without token scales the cube applies the scales, and takes each as a 64-bit
// word with an f32 in its low half.
absl::StatusOr<void*> StockCall::ChannelScales(const MatmulShape& shape,
                                               const DeviceBuffer& scales) {
  if (shape.c.dtype != v1::DTYPE_F16 || shape.token_scales.count > 0)
    return Dense({shape.n}, kFloat, scales);
  std::vector<uint32_t> narrow(shape.n);
  TT_RETURN_IF_ERROR(scales.Download(std::as_writable_bytes(std::span(narrow))));
  const std::vector<uint64_t> wide(narrow.begin(), narrow.end());
  TT_ASSIGN_OR_RETURN(wide_scales_,
                      DeviceBuffer::Upload(npu_.acl(), std::as_bytes(std::span(wide))));
  return Dense({shape.n}, kUint64, wide_scales_);
}

void* StockCall::Dense(const Sizes& sizes, int dtype, const DeviceBuffer& buffer) {
  return handles_
      .emplace_back(
          aclnn_.aclCreateTensor(sizes.data(), sizes.size(), dtype, DenseStrides(sizes).data(), 0,
                                 kNd, sizes.data(), sizes.size(), buffer.data()),
          aclnn_.aclDestroyTensor)
      .get();
}

// A transposition is a view with its last two strides swapped, as in PyTorch. An NZ matrix has the
// view of a row-major one, and the fractals as its storage.
void* StockCall::Matrix(const OperandLayout& stored, bool transposed, bool nz,
                        const DeviceBuffer& buffer) {
  Sizes view = {stored.rows, stored.columns};
  if (stored.count > 1) view.insert(view.begin(), stored.count);
  const int64_t c0 = kBlockBytes / ElementBytes(stored.dtype);
  const Sizes storage =
      nz ? Sizes{CeilDiv(stored.columns, c0), CeilDiv(stored.rows, kFractalRows), kFractalRows, c0}
         : view;
  Sizes strides = DenseStrides(view);
  if (transposed) {
    std::swap(view.end()[-1], view.end()[-2]);
    std::swap(strides.end()[-1], strides.end()[-2]);
  }
  return handles_
      .emplace_back(aclnn_.aclCreateTensor(view.data(), view.size(), CodeOf(stored.dtype),
                                           strides.data(), 0, nz ? kFractalNz : kNd, storage.data(),
                                           storage.size(), buffer.data()),
                    aclnn_.aclDestroyTensor)
      .get();
}

// aclCreateScalar copies the value.
void* StockCall::Scalar(float value) {
  return handles_.emplace_back(aclnn_.aclCreateScalar(&value, kFloat), aclnn_.aclDestroyScalar)
      .get();
}

}  // namespace tiletune::ascend
