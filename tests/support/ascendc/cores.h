// Runs a kernel's blocks on the host, with the cross-core flags of a mixed kernel.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stdexcept>
#include <thread>

// Called when a kernel breaks a rule of the device. Defined by the test, or by the double of ACL.
extern "C" void tiletune_test_core_exception(const char* cause);
// Called with the time that each launch took. Defined likewise.
extern "C" void tiletune_test_spend(double microseconds);

namespace standin {

inline void Require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

enum class Kind { kCube, kVector, kMix };

// One cube core and its two vector cores.
class Group {
 public:
  static constexpr int kCube = 2;

  void Set(int from, int flag) {
    const std::scoped_lock lock(mutex_);
    for (int vector = 0; vector < 2; ++vector) {
      if (from != kCube && from != vector) continue;
      Require(++Counter(from == kCube, vector, flag) <= 15, "a flag's counter overflowed");
    }
    changed_.notify_all();
  }

  void Wait(int at, int flag) {
    std::unique_lock lock(mutex_);
    for (int vector = 0; vector < 2; ++vector) {
      if (at != kCube && at != vector) continue;
      int& counter = Counter(at != kCube, vector, flag);
      Require(changed_.wait_for(lock, std::chrono::seconds(20), [&] { return counter > 0; }),
              "the cores are deadlocked");
      --counter;
    }
  }

  bool Balanced() const { return counters_ == decltype(counters_){}; }

 private:
  int& Counter(bool to_vector, int vector, int flag) {
    return counters_.at(flag)[(to_vector ? 2 : 0) + vector];
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<std::array<int, 4>, 16> counters_{};
};

struct Core {
  bool is_cube = false;
  int64_t index = 0;
  int64_t blocks = 1;
  Group* group = nullptr;

  int place() const { return is_cube ? Group::kCube : static_cast<int>(index % 2); }
};

inline thread_local Core this_core;

template <typename Kernel>
void RunOn(const Core& core, const Kernel& kernel) {
  this_core = core;
  try {
    kernel();
  } catch (const std::logic_error& error) {
    tiletune_test_core_exception(error.what());
  }
}

template <typename Kernel>
void RunBlocks(Kind kind, int64_t blocks, const Kernel& kernel) {
  for (int64_t block = 0; block < blocks; ++block) {
    if (kind != Kind::kMix) {
      RunOn({.is_cube = kind == Kind::kCube, .index = block, .blocks = blocks}, kernel);
      continue;
    }
    Group group;
    const auto vector = [&](int64_t index) {
      RunOn({.is_cube = false, .index = index, .blocks = blocks, .group = &group}, kernel);
    };
    std::thread first(vector, 2 * block);
    std::thread second(vector, 2 * block + 1);
    RunOn({.is_cube = true, .index = block, .blocks = blocks, .group = &group}, kernel);
    first.join();
    second.join();
    if (!group.Balanced()) tiletune_test_core_exception("a flag was left set");
  }
}

template <typename Kernel>
void Launch(Kind kind, int64_t blocks, const Kernel& kernel) {
  const auto start = std::chrono::steady_clock::now();
  RunBlocks(kind, blocks, kernel);
  tiletune_test_spend(
      std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
}

}  // namespace standin

#define TILETUNE_LAUNCH(cores, kernel, blocks, stream, ...) \
  (static_cast<void>(stream),                               \
   ::standin::Launch(::standin::Kind::k##cores, blocks, [&] { kernel(__VA_ARGS__); }))
