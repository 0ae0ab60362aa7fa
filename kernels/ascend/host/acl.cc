#include "kernels/ascend/host/acl.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "kernels/runner.h"

namespace tiletune::ascend {
namespace {

// The places in the vector that ReadFigures returns, in which 0 stands for a figure that the
// runtime did not give. The chip's figures have the values of ACL's aclplatformDevInfo.
enum Figure {
  kUbSize = 1,
  kCubeCores = 2,
  kVectorCores = 3,
  kL2Size = 4,
  kCubeMhz = 6,
  kBiasTableSize = 8,
  kL0aSize = 9,
  kL0bSize = 10,
  kL0cSize = 11,
  kL1Size = 12,
  // The device's own figures, which differ from the chip's if the device is a slice of it.
  kOwnCubeCores = 13,
  kOwnVectorCores = 14,
  kOwnL2Size = 15,
  kIsVirtual = 16,
  kFigureCount = 17,
};

// ACL's explanations can run to pages. Their end is kept, since that is the latest.
constexpr size_t kLongestExplanation = 500;

// aclInit's error for a process that has initialised ACL already, which is harmless.
constexpr int kRepeatInitialize = 100002;

bool IsAnyOf(int error, std::initializer_list<int> codes) {
  return std::ranges::find(codes, error) != codes.end();
}

}  // namespace

absl::StatusOr<Acl> Acl::Load(const Toolkit& toolkit) {
  // ACL's libraries are opened by their full paths, since the toolkit's devlib folder has stubs of
  // the same names. A toolkit without libacl_rt.so has the functions in libascendcl.so.
  std::filesystem::path path = toolkit.libraries() / "libacl_rt.so";
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    path.replace_filename("libascendcl.so");
  }
  TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open(path));
  Acl acl{};
  absl::Status status;
#define TILETUNE_FIND(name) status.Update(library.Find(#name, acl.name))
  TILETUNE_FIND(aclInit);
  TILETUNE_FIND(aclGetRecentErrMsg);
  TILETUNE_FIND(aclrtGetSocName);
  TILETUNE_FIND(aclrtGetDeviceCount);
  TILETUNE_FIND(aclrtSetDevice);
  TILETUNE_FIND(aclGetDeviceCapability);
  TILETUNE_FIND(aclrtSetOpExecuteTimeOut);
  TILETUNE_FIND(aclrtGetLastError);
  TILETUNE_FIND(aclrtMalloc);
  TILETUNE_FIND(aclrtFree);
  TILETUNE_FIND(aclrtMemcpy);
  TILETUNE_FIND(aclrtMemset);
  TILETUNE_FIND(aclrtCreateStream);
  TILETUNE_FIND(aclrtSynchronizeStreamWithTimeout);
  TILETUNE_FIND(aclrtCreateEventExWithFlag);
  TILETUNE_FIND(aclrtRecordEvent);
  TILETUNE_FIND(aclrtEventElapsedTime);
  TILETUNE_FIND(aclrtQueryEventStatus);
  TILETUNE_FIND(aclrtMemcpyAsync);
#undef TILETUNE_FIND
  TT_RETURN_IF_ERROR(status);
  library.Find("aclrtGetDeviceUtilizationRate", acl.aclrtGetDeviceUtilizationRate).IgnoreError();
  library.Find("aclrtGetDeviceInfo", acl.aclrtGetDeviceInfo).IgnoreError();
  library.Find("aclrtGetPhyDevIdByLogicDevId", acl.aclrtGetPhyDevIdByLogicDevId).IgnoreError();
  if (const auto platform = SharedLibrary::Open(toolkit.libraries() / "libplatform.so");
      platform.ok()) {
    platform->Find("aclplatformGetDeviceInfo", acl.aclplatformGetDeviceInfo).IgnoreError();
  }
  if (const int error = acl.aclInit(nullptr); error != kRepeatInitialize) {
    TT_RETURN_IF_ERROR(acl.Check(error, "aclInit"));
  }
  acl.ForgetExplanations();
  return acl;
}

absl::Status Acl::Check(int error, const char* call) const {
  if (error == 0) return absl::OkStatus();
  absl::string_view explanation = absl::NullSafeStringView(aclGetRecentErrMsg());
  explanation.remove_prefix(explanation.size() - std::min(explanation.size(), kLongestExplanation));
  const auto message = [&](const char* meaning) {
    std::string text = absl::StrCat(call, " gave ACL error ", error, meaning);
    if (!explanation.empty()) absl::StrAppend(&text, ": ", explanation);
    // The message ends up in a proto's string, which must be UTF-8, and ACL's explanation may not
    // be.
    std::ranges::replace_if(text, [](char c) { return !absl::ascii_isprint(c); }, ' ');
    return text;
  };
  // ACL's codes for a failed allocation and for exhausted device memory.
  if (IsAnyOf(error, {200000, 207001, 207018})) {
    return absl::ResourceExhaustedError(message(" (out of device memory)"));
  }
  // ACL's codes for a timeout: of a task, a cube core, a vector core, a wait on a stream or an
  // event, and a mixed kernel.
  if (IsAnyOf(error, {107019, 107020, 507014, 507034, 507046, 507047, 507048})) {
    return absl::DeadlineExceededError(message(" (timeout)"));
  }
  // ACL's codes for a failure of the device: of its heartbeat, set-up, memory, link or driver.
  if (IsAnyOf(error, {507010, 507033, 507053, 507054, 507055, 507056, 507899})) {
    return DeviceFault(message(""));
  }
  // ACL's codes for an exception or a trap: on a cube core, on a vector core and in a mixed kernel.
  const bool exception = IsAnyOf(error, {507015, 507016, 507035, 507036, 507049, 507050});
  return absl::AbortedError(message(exception ? " (core exception)" : ""));
}

std::vector<int64_t> Acl::ReadFigures(uint32_t device) const {
  std::vector<int64_t> figures(kFigureCount);
  // Only the figures in use are asked for, since ACL logs an error for one that a chip lacks.
  for (const Figure what : {kUbSize, kCubeCores, kVectorCores, kL2Size, kCubeMhz, kBiasTableSize,
                            kL0aSize, kL0bSize, kL0cSize, kL1Size}) {
    std::array<char, 64> text{};
    if (aclplatformGetDeviceInfo == nullptr ||
        aclplatformGetDeviceInfo(what, text.data(), text.size() - 1) != 0 ||
        !absl::SimpleAtoi(text.data(), &figures[what])) {
      figures[what] = 0;
    }
  }
  // aclGetDeviceCapability, which older toolkits have too, overrides the core counts and the size
  // of L2. It numbers the three figures in the order of aclDeviceInfo. Its source is a static file,
  // so it describes the whole chip even where the device is a slice of one.
  int what = 0;
  for (const Figure figure : {kCubeCores, kVectorCores, kL2Size}) {
    if (int64_t value = 0; aclGetDeviceCapability(device, what++, &value) == 0 && value > 0) {
      figures[figure] = value;
    }
  }
  // The numbers are those of ACL's aclrtDevAttr.
  for (const auto& [figure, attribute] : {std::pair(kOwnCubeCores, 102),
                                          {kOwnVectorCores, 201},
                                          {kOwnL2Size, 302},
                                          {kIsVirtual, 501}}) {
    if (aclrtGetDeviceInfo == nullptr ||
        aclrtGetDeviceInfo(device, attribute, &figures[figure]) != 0)
      figures[figure] = 0;
  }
  ForgetExplanations();
  return figures;
}

int32_t Acl::PhysicalNumberOf(int32_t device) const {
  int32_t physical = device;
  if (aclrtGetPhyDevIdByLogicDevId != nullptr &&
      aclrtGetPhyDevIdByLogicDevId(device, &physical) == 0)
    return physical;
  ForgetExplanations();
  // An older toolkit cannot be asked, so at least its mask is undone.
  const std::vector<std::string> visible =
      absl::StrSplit(absl::NullSafeStringView(std::getenv("ASCEND_RT_VISIBLE_DEVICES")), ',');
  return device < std::ssize(visible) && absl::SimpleAtoi(visible[device], &physical) ? physical
                                                                                      : device;
}

void ApplyRuntimeFigures(const std::vector<int64_t>& figures, Soc& soc) {
  const auto apply = [&]<typename T>(Figure figure, T& field) {
    if (figure < std::ssize(figures) && figures[figure] > 0)
      field = static_cast<T>(figures[figure]);
  };
  apply(kUbSize, soc.ub_bytes);
  apply(kCubeCores, soc.cube_cores);
  apply(kVectorCores, soc.vector_cores);
  apply(kL2Size, soc.l2_bytes);
  apply(kCubeMhz, soc.mhz);
  apply(kBiasTableSize, soc.bias_table_bytes);
  apply(kL0aSize, soc.l0a_bytes);
  apply(kL0bSize, soc.l0b_bytes);
  apply(kL0cSize, soc.l0c_bytes);
  apply(kL1Size, soc.l1_bytes);
  int own_cores = soc.cube_cores;
  bool is_virtual = false;
  apply(kOwnCubeCores, own_cores);
  apply(kIsVirtual, is_virtual);
  if (!is_virtual && own_cores >= soc.cube_cores) return;
  soc = soc.Slice(own_cores);
  apply(kOwnVectorCores, soc.vector_cores);
  apply(kOwnL2Size, soc.l2_bytes);
}

}  // namespace tiletune::ascend
