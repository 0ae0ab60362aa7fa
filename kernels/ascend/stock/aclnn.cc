#include "kernels/ascend/stock/aclnn.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {
namespace {

namespace fs = std::filesystem;

// aclDataType, aclFormat and cubeMathType.
constexpr int kFloat = 0;
constexpr int kFloat16 = 1;
constexpr int kBfloat16 = 27;
constexpr int kNd = 2;
constexpr int8_t kKeepDtype = 0;

int CodeOf(v1::Dtype dtype) {
  return dtype == v1::DTYPE_F32 ? kFloat : dtype == v1::DTYPE_F16 ? kFloat16 : kBfloat16;
}

// CANN 9 divides the operators among libraries, and that of the matmuls needs that of the others.
absl::StatusOr<SharedLibrary> OpenOperators(const fs::path& folder) {
  std::error_code ignored;
  if (fs::exists(folder / "libopapi_nn.so", ignored)) {
    TT_RETURN_IF_ERROR(SharedLibrary::Open(folder / "libopapi_math.so", RTLD_GLOBAL).status());
    return SharedLibrary::Open(folder / "libopapi_nn.so");
  }
  if (fs::exists(folder / "libopapi.so", ignored)) {
    return SharedLibrary::Open(folder / "libopapi.so");
  }
  return absl::NotFoundError(absl::StrCat(
      "CANN's operator package is not installed: there is no libopapi_nn.so or libopapi.so in ",
      folder.string()));
}

}  // namespace

absl::StatusOr<Aclnn> Aclnn::Load(const Toolkit& toolkit) {
  TT_ASSIGN_OR_RETURN(const SharedLibrary operators, OpenOperators(toolkit.libraries()));
  TT_ASSIGN_OR_RETURN(const SharedLibrary base,
                      SharedLibrary::Open(toolkit.libraries() / "libnnopbase.so"));
  Aclnn aclnn{};
  absl::Status status;
#define TILETUNE_FIND(library, name) status.Update((library).Find(#name, aclnn.name))
  TILETUNE_FIND(base, aclCreateTensor);
  TILETUNE_FIND(base, aclDestroyTensor);
  TILETUNE_FIND(base, aclCreateScalar);
  TILETUNE_FIND(base, aclDestroyScalar);
  TILETUNE_FIND(operators, aclnnMatmulGetWorkspaceSize);
  TILETUNE_FIND(operators, aclnnMatmul);
  TILETUNE_FIND(operators, aclnnAddmmGetWorkspaceSize);
  TILETUNE_FIND(operators, aclnnAddmm);
#undef TILETUNE_FIND
  TT_RETURN_IF_ERROR(status);
  return aclnn;
}

absl::Status UsePrivateBank(const fs::path& folder, const std::string& file,
                            std::span<const std::string> entries) {
  // The toolkit caches what it has looked up, so its cache starts empty too.
  const fs::path bank = folder / "bank";
  const fs::path cache = folder / "cache";
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) fs::create_directories(cache, error);
  if (!error) fs::create_directories((bank / file).parent_path(), error);
  if (error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot make a private bank in ", folder.string(), ": ", error.message()));
  }
  std::string text;
  for (const std::string& entry : entries) absl::StrAppend(&text, entry, "\n");
  if (!entries.empty()) TT_RETURN_IF_ERROR(ReplaceFile(bank / file, text));
  setenv("TUNE_BANK_PATH", bank.c_str(), 1);
  setenv("ASCEND_CACHE_PATH", cache.c_str(), 1);
  return absl::OkStatus();
}

StockMatmul::StockMatmul(const Aclnn& aclnn, const Npu& npu, const MatmulShape& shape,
                         const std::array<DeviceBuffer, 3>& inputs, const DeviceBuffer& output)
    : aclnn_(aclnn),
      npu_(npu),
      has_bias_(shape.bias.count > 0),
      a_(Tensor(shape.a, shape.trans_a, inputs[0])),
      b_(Tensor(shape.b, shape.trans_b, inputs[1])),
      bias_(has_bias_ ? Vector(shape.bias, inputs[2]) : Handle(nullptr, nullptr)),
      c_(Tensor(shape.c, false, output)),
      one_(aclnn.aclCreateScalar(&one_value_, kFloat), aclnn.aclDestroyScalar) {}

// An executor serves one launch. The operator itself refuses a handle that could not be made.
absl::Status StockMatmul::Enqueue() {
  uint64_t bytes = 0;
  void* executor = nullptr;
  const int refusal = has_bias_ ? aclnn_.aclnnAddmmGetWorkspaceSize(
                                      bias_.get(), a_.get(), b_.get(), one_.get(), one_.get(),
                                      c_.get(), kKeepDtype, &bytes, &executor)
                                : aclnn_.aclnnMatmulGetWorkspaceSize(a_.get(), b_.get(), c_.get(),
                                                                     kKeepDtype, &bytes, &executor);
  const char* name = has_bias_ ? "aclnnAddmm" : "aclnnMatmul";
  if (const absl::Status planned = npu_.acl().Check(refusal, name); !planned.ok()) {
    return absl::FailedPreconditionError(planned.message());
  }
  // Only the first launch allocates, and that one is not timed.
  if (const auto size = static_cast<int64_t>(bytes); size > workspace_.size()) {
    TT_ASSIGN_OR_RETURN(workspace_, DeviceBuffer::Allocate(npu_.acl(), size));
    TT_RETURN_IF_ERROR(workspace_.Poison(size));
  }
  const auto launch = has_bias_ ? aclnn_.aclnnAddmm : aclnn_.aclnnMatmul;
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

}  // namespace tiletune::ascend
