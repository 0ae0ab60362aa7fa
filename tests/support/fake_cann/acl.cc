// A double of ACL: two small Ascend910B1s in host memory, whose kernels run as they are launched.
// Time is simulated. The host and the device have a clock each, and the device idles whenever the
// host has queued nothing.
//
// Files in the folder TILETUNE_TEST_ACL set it up: "launch_us" is the host's time for each launch,
// and "slice_cores" makes device 1 a virtual one. Each device that is opened is logged to "opened".
//
// If that folder has a file "<device>.<function>", each call takes the first word
// from the file and returns the word as its error code. "*N" returns N from all later calls too,
// and "hang" never returns.
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "tests/support/fake_cann/hooks.h"

namespace {

using tiletune::fake::Setting;
using tiletune::fake::TestFile;

constexpr int kInvalidParameter = 100000;
constexpr int kInvalidDevice = 107001;
constexpr int kNoContext = 107002;
constexpr int kCoreException = 507015;

struct State {
  bool initialised = false;
  int device = -1;
  std::map<const char*, size_t> allocations;
  std::deque<double> events;
  double host_us = 0;
  double device_us = 0;  // When the device will have finished all that is queued.
  double launch_us = Setting("launch_us");
  std::mutex mutex;
  bool broken = false;  // After an exception, the stream stays broken.
  // ACL gathers explanations until they are read, also from calls that succeed.
  std::string explanations, explained;
};

State& TheState() {
  static State state;
  return state;
}

int Scripted(const char* function) {
  const std::string path = TestFile(std::to_string(TheState().device) + "." + function);
  std::ifstream file(path);
  std::string word;
  if (!(file >> word)) return 0;
  if (word.front() == '*') return std::stoi(word.substr(1));
  const std::string rest(std::istreambuf_iterator<char>(file), {});
  std::ofstream(path) << rest;
  if (word == "hang") pause();
  return std::stoi(word);
}

int OnDevice(const char* function) {
  return TheState().device < 0 ? kNoContext : Scripted(function);
}

bool IsDeviceMemory(const void* data, size_t bytes) {
  const auto* start = static_cast<const char*>(data);
  const auto after = TheState().allocations.upper_bound(start);
  if (after == TheState().allocations.begin()) return false;
  const auto [first, size] = *std::prev(after);
  return start + bytes <= first + size;
}

}  // namespace

extern "C" {

// The script's numbers are the cube's percentage here, not errors. Memory is never reported.
int aclrtGetDeviceUtilizationRate(int32_t /*device*/, int32_t* percentages) {
  percentages[0] = Scripted(__func__);
  percentages[1] = percentages[2] = 0;
  percentages[3] = -1;
  return 0;
}

void tiletune_test_core_exception(const char* cause) {
  const std::scoped_lock lock(TheState().mutex);
  TheState().broken = true;
  TheState().explanations += cause;
}

void tiletune_test_spend(double microseconds) {
  State& state = TheState();
  state.host_us += state.launch_us;
  state.device_us = std::max(state.device_us, state.host_us) + microseconds;
}

void tiletune_test_delay_host(double microseconds) { TheState().host_us += microseconds; }

int aclInit(const char* /*config*/) {
  TheState().explanations += "A stale remark from the start. ";
  return std::exchange(TheState().initialised, true) ? 100002 : Scripted(__func__);
}

const char* aclGetRecentErrMsg() {
  State& state = TheState();
  state.explained = std::exchange(state.explanations, "");
  return state.explained.empty() ? nullptr : state.explained.c_str();
}

const char* aclrtGetSocName() { return "Ascend910B1"; }

int aclrtGetDeviceCount(uint32_t* count) {
  for (*count = 0; tiletune_test_physical_number(static_cast<int32_t>(*count)) >= 0;) ++*count;
  return TheState().initialised ? Scripted(__func__) : kInvalidParameter;
}

int aclrtGetPhyDevIdByLogicDevId(int32_t device, int32_t* physical) {
  *physical = tiletune_test_physical_number(device);
  return *physical < 0 ? kInvalidDevice : 0;
}

int aclrtSetDevice(int32_t device) {
  if (tiletune_test_physical_number(device) < 0) return kInvalidDevice;
  std::ofstream(TestFile("opened"), std::ios::app) << device << '\n';
  TheState().device = device;
  return Scripted(__func__);
}

// Reports four cube cores, eight vector cores and a small L2, even for a slice. The figures differ
// from the table of SoCs, so that tests can tell which source was used.
int aclGetDeviceCapability(uint32_t /*device*/, int what, int64_t* value) {
  *value = what == 2 ? 65536 : 4 << what;
  return 0;
}

int aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t* value) {
  const auto slice = device == 1 ? static_cast<int64_t>(Setting("slice_cores")) : 0;
  const int64_t cores = slice > 0 ? slice : 4;
  const std::map<int, int64_t> values = {
      {102, cores}, {201, 2 * cores}, {302, 16384 * cores}, {501, slice > 0 ? 1 : 0}};
  if (!values.contains(attribute)) return kInvalidParameter;
  *value = values.at(attribute);
  return 0;
}

int aclrtSetOpExecuteTimeOut(uint32_t /*seconds*/) {
  TheState().explanations += "A stale remark from the set-up. ";
  return OnDevice(__func__);
}

int aclrtGetLastError(int /*level*/) { return OnDevice(__func__); }

int aclrtMalloc(void** data, size_t bytes, int /*policy*/) {
  if (const int error = bytes == 0 ? kInvalidParameter : OnDevice(__func__)) return error;
  *data = std::malloc(bytes);
  TheState().allocations[static_cast<char*>(*data)] = bytes;
  return 0;
}

int aclrtFree(void* data) {
  if (TheState().allocations.erase(static_cast<char*>(data)) == 0) return kInvalidParameter;
  std::free(data);
  return 0;
}

int aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, int kind) {
  if (bytes > room || IsDeviceMemory(to, bytes) != (kind == 1) ||
      IsDeviceMemory(from, bytes) != (kind == 2)) {
    return kInvalidParameter;
  }
  std::memcpy(to, from, bytes);
  return OnDevice(__func__);
}

int aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes, int kind,
                     void* stream) {
  if (bytes > room || kind != 3 || !IsDeviceMemory(to, bytes) || !IsDeviceMemory(from, bytes) ||
      stream != &TheState()) {
    return kInvalidParameter;
  }
  std::memcpy(to, from, bytes);
  tiletune_test_spend(static_cast<double>(bytes) / 1000);
  return 0;
}

int aclrtMemset(void* to, size_t room, int32_t value, size_t bytes) {
  if (bytes == 0 || bytes > room || !IsDeviceMemory(to, bytes)) return kInvalidParameter;
  std::memset(to, value, bytes);
  return OnDevice(__func__);
}

int aclrtCreateStream(void** stream) {
  *stream = &TheState();
  return OnDevice(__func__);
}

int aclrtSynchronizeStreamWithTimeout(void* stream, int32_t /*ms*/) {
  if (stream != &TheState()) return kInvalidParameter;
  State& state = TheState();
  state.host_us = std::max(state.host_us, state.device_us);
  if (state.broken) return kCoreException;
  const int error = OnDevice(__func__);
  state.broken = error != 0;
  if (state.broken) state.explanations += std::string(5000, '.') + "scripted";
  return error;
}

int aclrtCreateEventExWithFlag(void** event, uint32_t flag) {
  *event = &TheState().events.emplace_back();
  return flag == 0x8 ? OnDevice(__func__) : kInvalidParameter;
}

int aclrtRecordEvent(void* event, void* stream) {
  State& state = TheState();
  *static_cast<double*>(event) = state.device_us = std::max(state.device_us, state.host_us);
  return stream == &state ? 0 : kInvalidParameter;
}

int aclrtQueryEventStatus(void* event, int* status) {
  *status = *static_cast<double*>(event) < TheState().host_us ? 1 : 0;
  return 0;
}

int aclrtEventElapsedTime(float* ms, void* start, void* end) {
  *ms = static_cast<float>((*static_cast<double*>(end) - *static_cast<double*>(start)) / 1000);
  return OnDevice(__func__);
}

}  // extern "C"
