// The vendor's library of ready-made operators, which is what PyTorch calls.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/shared_library.h"
#include "kernels/ascend/host/device_buffer.h"
#include "kernels/ascend/host/npu.h"

namespace tiletune::ascend {

// The functions of the vendor's aclnn library that every stock operator needs.
struct Aclnn {
  // Loads the aclnn libraries. Returns NOT_FOUND if the toolkit has no operator package.
  static absl::StatusOr<Aclnn> Load(const Toolkit& toolkit);

  // The library in which each operator finds its own functions.
  SharedLibrary operators;

  void* (*aclCreateTensor)(const int64_t* view, uint64_t view_rank, int dtype,
                           const int64_t* strides, int64_t offset, int format,
                           const int64_t* storage, uint64_t storage_rank, void* data);
  int (*aclDestroyTensor)(const void* tensor);
  void* (*aclCreateScalar)(void* value, int dtype);
  int (*aclDestroyScalar)(const void* scalar);
  // These two are null with a toolkit that cannot launch an executor twice.
  int (*aclSetAclOpExecutorRepeatable)(void* executor);
  int (*aclDestroyAclOpExecutor)(void* executor);
};

// Makes `folder` this process's knowledge bank, with nothing in it but `entries` in `file`. The
// toolkit reads its bank once, so this must come before ACL is loaded.
absl::Status UsePrivateBank(const std::filesystem::path& folder, const std::string& file,
                            std::span<const std::string> entries);

}  // namespace tiletune::ascend
