// A double of ACL: two small Ascend910B1s in host memory, whose kernels run as they are launched.
//
// If the folder TILETUNE_TEST_ACL has a file "<device>.<function>", each call takes the first word
// from the file and returns the word as its error code. "*N" returns N from all later calls too,
// and "hang" never returns.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kInvalidParameter = 100000;
constexpr int kInvalidDevice = 107001;
constexpr int kNoContext = 107002;
constexpr int kCoreException = 507015;

struct State {
  bool initialised = false;
  int device = -1;
  std::map<const char*, size_t> allocations;
  std::deque<Clock::time_point> events;
  // Replaces the real clock from the first call of tiletune_test_spend.
  std::optional<Clock::time_point> simulated;
  std::mutex mutex;
  std::string exception;  // After an exception, the stream stays broken.
};

State& TheState() {
  static State state;
  return state;
}

int Scripted(const char* function) {
  const char* folder = std::getenv("TILETUNE_TEST_ACL");
  const std::string path = std::string(folder == nullptr ? "" : folder) + "/" +
                           std::to_string(TheState().device) + "." + function;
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
  TheState().exception = cause;
}

void tiletune_test_spend(double microseconds) {
  std::optional<Clock::time_point>& now = TheState().simulated;
  now = now.value_or(Clock::now()) +
        std::chrono::nanoseconds(static_cast<int64_t>(1e3 * microseconds));
}

int aclInit(const char* /*config*/) {
  return std::exchange(TheState().initialised, true) ? 100002 : Scripted(__func__);
}

const char* aclGetRecentErrMsg() {
  return TheState().exception.empty() ? nullptr : TheState().exception.c_str();
}

const char* aclrtGetSocName() { return "Ascend910B1"; }

int aclrtGetDeviceCount(uint32_t* count) {
  *count = 2;
  return TheState().initialised ? Scripted(__func__) : kInvalidParameter;
}

int aclrtSetDevice(int32_t device) {
  if (device < 0 || device >= 2) return kInvalidDevice;
  TheState().device = device;
  return Scripted(__func__);
}

// Reports four cube cores, eight vector cores and a small L2. The figures differ from the table of
// SoCs, so that tests can tell which source was used.
int aclGetDeviceCapability(uint32_t /*device*/, int what, int64_t* value) {
  *value = what == 2 ? 65536 : 4 << what;
  return 0;
}

int aclrtSetOpExecuteTimeOut(uint32_t /*seconds*/) { return OnDevice(__func__); }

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
  if (!TheState().exception.empty()) return kCoreException;
  const int error = OnDevice(__func__);
  if (error != 0) TheState().exception = "scripted";
  return error;
}

int aclrtCreateEventExWithFlag(void** event, uint32_t flag) {
  *event = &TheState().events.emplace_back();
  return flag == 0x8 ? OnDevice(__func__) : kInvalidParameter;
}

int aclrtRecordEvent(void* event, void* stream) {
  *static_cast<Clock::time_point*>(event) = TheState().simulated.value_or(Clock::now());
  return stream == &TheState() ? 0 : kInvalidParameter;
}

int aclrtEventElapsedTime(float* ms, void* start, void* end) {
  *ms = std::chrono::duration<float, std::milli>(*static_cast<Clock::time_point*>(end) -
                                                 *static_cast<Clock::time_point*>(start))
            .count();
  return OnDevice(__func__);
}

}  // extern "C"
