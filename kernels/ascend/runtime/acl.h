// The part of the vendor's runtime, ACL, that we call. It is loaded at run time, and only in child
// processes, so that one binary serves all hosts and no fault of a driver reaches the daemon.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/ascend/model/soc.h"
#include "kernels/ascend/runtime/toolkit.h"

namespace tiletune::ascend {

struct Acl {
  static constexpr int kHugePagesFirst = 0;
  static constexpr int kHostToDevice = 1;
  static constexpr int kDeviceToHost = 2;
  static constexpr int kThreadLevel = 0;
  static constexpr uint32_t kEventTimeLine = 0x8;

  // Also initialises it.
  static absl::StatusOr<Acl> Load(const Toolkit& toolkit);

  // Turns a call's result into the errors that Runner lays down, with ACL's own explanation.
  absl::Status Check(int error, const char* call) const;

  // For the device that is set: what ApplyRuntimeFigures takes.
  std::vector<int64_t> ReadFigures(uint32_t device) const;

  int (*aclInit)(const char* config);
  const char* (*aclGetRecentErrMsg)();
  const char* (*aclrtGetSocName)();
  int (*aclrtGetDeviceCount)(uint32_t* count);
  int (*aclrtSetDevice)(int32_t device);
  int (*aclGetDeviceCapability)(uint32_t device, int what, int64_t* value);
  int (*aclrtSetOpExecuteTimeOut)(uint32_t seconds);
  int (*aclrtGetLastError)(int level);
  int (*aclrtMalloc)(void** data, size_t bytes, int policy);
  int (*aclrtFree)(void* data);
  int (*aclrtMemcpy)(void* to, size_t room, const void* from, size_t bytes, int kind);
  int (*aclrtMemset)(void* to, size_t room, int32_t value, size_t bytes);
  int (*aclrtCreateStream)(void** stream);
  int (*aclrtSynchronizeStreamWithTimeout)(void* stream, int32_t ms);
  int (*aclrtCreateEventExWithFlag)(void** event, uint32_t flag);
  int (*aclrtRecordEvent)(void* event, void* stream);
  int (*aclrtEventElapsedTime)(float* ms, void* start, void* end);
  int (*aclplatformGetDeviceInfo)(int what, char* text, uint32_t room);  // Null in older toolkits.
};

// Replaces the table's figures by those that the runtime gave.
void ApplyRuntimeFigures(const std::vector<int64_t>& figures, Soc& soc);

}  // namespace tiletune::ascend
