// The functions that tiletune calls in the vendor's runtime, ACL. ACL is loaded at run time, so
// that one binary serves all hosts, and only in child processes, so that no fault of a driver
// reaches the daemon.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/ascend/host/toolkit.h"
#include "kernels/ascend/model/soc.h"

namespace tiletune::ascend {

struct Acl {
  // Values from acl_rt.h, repeated here so that the build needs no toolkit.
  static constexpr int kHugePagesFirst = 0;  // A policy of aclrtMalloc.
  static constexpr int kHostToDevice = 1;    // A direction of aclrtMemcpy.
  static constexpr int kDeviceToHost = 2;    // A direction of aclrtMemcpy.
  static constexpr int kDeviceToDevice = 3;  // A direction of aclrtMemcpyAsync.
  static constexpr int kEventComplete = 1;   // A result of aclrtQueryEventStatus.
  static constexpr int kThreadLevel = 0;     // Asks aclrtGetLastError about the calling thread.
  static constexpr uint32_t kEventTimeLine = 0x8;  // Makes an event record a timestamp.

  // aclrtUtilizationInfo. Each figure is a percentage, or -1 where the chip does not give it.
  struct Utilisation {
    int32_t cube = 0, vector = 0, ai_cpu = 0, memory = 0;
    void* reserved = nullptr;
  };

  // Loads a toolkit's ACL library, and initialises ACL.
  static absl::StatusOr<Acl> Load(const Toolkit& toolkit);

  // Turns the result of an ACL call into the status that Runner's contract lays down, with ACL's
  // own explanation in the message.
  absl::Status Check(int error, const char* call) const;

  // Throws away the explanations that ACL has gathered. ACL keeps them until they are read, even
  // those of calls that succeeded, and would give them with the next error.
  void ForgetExplanations() const { aclGetRecentErrMsg(); }

  // Reads the core counts, clock and buffer sizes of a device, in the form that ApplyRuntimeFigures
  // takes. The device need not be open.
  std::vector<int64_t> ReadFigures(uint32_t device) const;

  // The number by which the driver knows a device. Containers and ASCEND_RT_VISIBLE_DEVICES number
  // the devices that they show from 0.
  int32_t PhysicalNumberOf(int32_t device) const;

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
  int (*aclrtQueryEventStatus)(void* event, int* status);
  int (*aclrtMemcpyAsync)(void* to, size_t room, const void* from, size_t bytes, int kind,
                          void* stream);
  // Each of the following is null with a toolkit that lacks it.
  int (*aclrtGetDeviceInfo)(uint32_t device, int attribute, int64_t* value);
  int (*aclrtGetPhyDevIdByLogicDevId)(int32_t device, int32_t* physical);
  int (*aclrtGetDeviceUtilizationRate)(int32_t device, Utilisation* utilisation);
  int (*aclplatformGetDeviceInfo)(int what, char* text, uint32_t room);
};

// Replaces a SoC's figures from the built-in table by each figure that Acl::ReadFigures obtained.
// If the device is a slice of a chip, so is the result.
void ApplyRuntimeFigures(const std::vector<int64_t>& figures, Soc& soc);

}  // namespace tiletune::ascend
