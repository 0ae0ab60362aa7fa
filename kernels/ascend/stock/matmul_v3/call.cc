#include "kernels/ascend/stock/matmul_v3/call.h"

#include <algorithm>
#include <array>

#include "base/status_macros.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"

namespace tiletune::ascend {
namespace {

// Values of the vendor's enums aclDataType, aclFormat and cubeMathType.
constexpr int kFloat = 0;
constexpr int kFloat16 = 1;
constexpr int kBfloat16 = 27;
constexpr int kNd = 2;
constexpr int8_t kKeepDtype = 0;

int CodeOf(v1::Dtype dtype) {
  return dtype == v1::DTYPE_F32 ? kFloat : dtype == v1::DTYPE_F16 ? kFloat16 : kBfloat16;
}

struct Functions {
  int (*aclnnMatmulGetWorkspaceSize)(const void* a, const void* b, void* c, int8_t math,
                                     uint64_t* workspace_bytes, void** executor);
  int (*aclnnMatmul)(void* workspace, uint64_t bytes, void* executor, void* stream);
  int (*aclnnAddmmGetWorkspaceSize)(const void* bias, const void* a, const void* b,
                                    const void* beta, const void* alpha, void* c, int8_t math,
                                    uint64_t* workspace_bytes, void** executor);
  int (*aclnnAddmm)(void* workspace, uint64_t bytes, void* executor, void* stream);
};

class StockMatmul final : public StockCall {
 public:
  StockMatmul(const Aclnn& aclnn, const Functions& functions, const Npu& npu,
              const MatmulShape& shape, std::span<const DeviceBuffer> inputs,
              const DeviceBuffer& output);

  absl::Status Enqueue() override;
  absl::Status RequireGuardsIntact() const override;

 private:
  using Handle = std::unique_ptr<void, int (*)(const void*)>;

  Handle Tensor(const OperandLayout& stored, bool transposed, const DeviceBuffer& buffer) const;
  Handle Vector(const OperandLayout& stored, const DeviceBuffer& buffer) const;

  const Aclnn& aclnn_;
  Functions functions_;
  const Npu& npu_;
  bool has_bias_;
  float one_value_ = 1;
  Handle a_, b_, bias_, c_, one_;
  DeviceBuffer workspace_;
};

StockMatmul::StockMatmul(const Aclnn& aclnn, const Functions& functions, const Npu& npu,
                         const MatmulShape& shape, std::span<const DeviceBuffer> inputs,
                         const DeviceBuffer& output)
    : aclnn_(aclnn),
      functions_(functions),
      npu_(npu),
      has_bias_(shape.bias.count > 0),
      a_(Tensor(shape.a, shape.trans_a, inputs[0])),
      b_(Tensor(shape.b, shape.trans_b, inputs[1])),
      bias_(has_bias_ ? Vector(shape.bias, inputs[2]) : Handle(nullptr, nullptr)),
      c_(Tensor(shape.c, false, output)),
      one_(aclnn.aclCreateScalar(&one_value_, kFloat), aclnn.aclDestroyScalar) {}

// An aclnn executor serves one launch, so each launch plans anew. A tensor handle that could not be
// made is null, which the operator itself refuses.
absl::Status StockMatmul::Enqueue() {
  uint64_t bytes = 0;
  void* executor = nullptr;
  const int refusal = has_bias_ ? functions_.aclnnAddmmGetWorkspaceSize(
                                      bias_.get(), a_.get(), b_.get(), one_.get(), one_.get(),
                                      c_.get(), kKeepDtype, &bytes, &executor)
                                : functions_.aclnnMatmulGetWorkspaceSize(
                                      a_.get(), b_.get(), c_.get(), kKeepDtype, &bytes, &executor);
  const char* name = has_bias_ ? "aclnnAddmm" : "aclnnMatmul";
  if (const absl::Status planned = npu_.acl().Check(refusal, name); !planned.ok()) {
    return absl::FailedPreconditionError(planned.message());
  }
  // Only the first launch allocates a workspace, and no sample includes the first launch.
  if (const auto size = static_cast<int64_t>(bytes); size > workspace_.size()) {
    TT_ASSIGN_OR_RETURN(workspace_, DeviceBuffer::Allocate(npu_.acl(), size));
    TT_RETURN_IF_ERROR(workspace_.Poison(size));
  }
  const auto launch = has_bias_ ? functions_.aclnnAddmm : functions_.aclnnMatmul;
  return npu_.acl().Check(launch(workspace_.data(), bytes, executor, npu_.stream()), name);
}

absl::Status StockMatmul::RequireGuardsIntact() const {
  if (workspace_.data() == nullptr) return absl::OkStatus();
  return workspace_.RequireGuardsIntact(workspace_.size(), "workspace");
}

// A transposition is a view with its strides swapped, as in PyTorch.
StockMatmul::Handle StockMatmul::Tensor(const OperandLayout& stored, bool transposed,
                                        const DeviceBuffer& buffer) const {
  const std::array<int64_t, 2> storage = {stored.rows, stored.columns};
  std::array<int64_t, 2> view = storage;
  std::array<int64_t, 2> strides = {stored.stride, 1};
  if (transposed) {
    std::ranges::reverse(view);
    std::ranges::reverse(strides);
  }
  return {aclnn_.aclCreateTensor(view.data(), view.size(), CodeOf(stored.dtype), strides.data(), 0,
                                 kNd, storage.data(), storage.size(), buffer.data()),
          aclnn_.aclDestroyTensor};
}

StockMatmul::Handle StockMatmul::Vector(const OperandLayout& stored,
                                        const DeviceBuffer& buffer) const {
  const int64_t stride = 1;
  return {aclnn_.aclCreateTensor(&stored.columns, 1, CodeOf(stored.dtype), &stride, 0, kNd,
                                 &stored.columns, 1, buffer.data()),
          aclnn_.aclDestroyTensor};
}

}  // namespace

absl::StatusOr<std::unique_ptr<StockCall>> MakeMatMulV3Call(const Aclnn& aclnn, const Npu& npu,
                                                            const v1::Problem& problem,
                                                            std::span<const DeviceBuffer> inputs,
                                                            const DeviceBuffer& output) {
  Functions functions{};
  const SharedLibrary& library = aclnn.operators;
  TT_RETURN_IF_ERROR(
      library.Find("aclnnMatmulGetWorkspaceSize", functions.aclnnMatmulGetWorkspaceSize));
  TT_RETURN_IF_ERROR(library.Find("aclnnMatmul", functions.aclnnMatmul));
  TT_RETURN_IF_ERROR(
      library.Find("aclnnAddmmGetWorkspaceSize", functions.aclnnAddmmGetWorkspaceSize));
  TT_RETURN_IF_ERROR(library.Find("aclnnAddmm", functions.aclnnAddmm));
  return std::make_unique<StockMatmul>(aclnn, functions, npu, MatmulShape(problem.matmul()), inputs,
                                       output);
}

}  // namespace tiletune::ascend
