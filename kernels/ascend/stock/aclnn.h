// The vendor's ready-made matmul, which is what PyTorch calls.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/ascend/runtime/device_buffer.h"
#include "kernels/ascend/runtime/npu.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {

struct Aclnn {
  // NOT_FOUND if the toolkit has no operator package.
  static absl::StatusOr<Aclnn> Load(const Toolkit& toolkit);

  void* (*aclCreateTensor)(const int64_t* view, uint64_t view_rank, int dtype,
                           const int64_t* strides, int64_t offset, int format,
                           const int64_t* storage, uint64_t storage_rank, void* data);
  int (*aclDestroyTensor)(const void* tensor);
  void* (*aclCreateScalar)(void* value, int dtype);
  int (*aclDestroyScalar)(const void* scalar);
  int (*aclnnMatmulGetWorkspaceSize)(const void* a, const void* b, void* c, int8_t math,
                                     uint64_t* workspace_bytes, void** executor);
  int (*aclnnMatmul)(void* workspace, uint64_t bytes, void* executor, void* stream);
  int (*aclnnAddmmGetWorkspaceSize)(const void* bias, const void* a, const void* b,
                                    const void* beta, const void* alpha, void* c, int8_t math,
                                    uint64_t* workspace_bytes, void** executor);
  int (*aclnnAddmm)(void* workspace, uint64_t bytes, void* executor, void* stream);
};

// Makes `folder` this process's knowledge bank, with nothing in it but `entries` in `file`. Call
// it before ACL is loaded.
absl::Status UsePrivateBank(const std::filesystem::path& folder, const std::string& file,
                            std::span<const std::string> entries);

// One product, of operands that outlive it.
class StockMatmul {
 public:
  StockMatmul(const Aclnn& aclnn, const Npu& npu, const MatmulShape& shape,
              const std::array<DeviceBuffer, 3>& inputs, const DeviceBuffer& output);

  absl::Status Enqueue();
  absl::Status RequireGuardsIntact() const;

 private:
  using Handle = std::unique_ptr<void, int (*)(const void*)>;

  Handle Tensor(const OperandLayout& stored, bool transposed, const DeviceBuffer& buffer) const;
  Handle Vector(const OperandLayout& stored, const DeviceBuffer& buffer) const;

  const Aclnn& aclnn_;
  const Npu& npu_;
  bool has_bias_;
  float one_value_ = 1;
  Handle a_, b_, bias_, c_, one_;
  DeviceBuffer workspace_;
};

}  // namespace tiletune::ascend
