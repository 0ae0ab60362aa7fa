#include <chrono>
#include <set>

#include "tests/support/expect.h"
#include "tiletune/cpu_thread_pool.h"

namespace tiletune::test {
namespace {

TEST(ThreadPoolTest, RunsEachTaskOnceOnItsOwnThread) {
  cpu::ThreadPool pool(4);
  for (int count = 0; count <= 9; ++count) {
    std::vector<int> calls(count);
    std::vector<std::thread::id> threads(count);
    pool.Run(count, [&](int task) {
      ++calls[task];
      threads[task] = std::this_thread::get_id();
    });
    EXPECT_THAT(calls, testing::Each(1));
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), std::min(count, 4));
  }
}

TEST(ThreadPoolTest, ServesConcurrentCallersAcrossSleeps) {
  cpu::ThreadPool pool(3);
  std::atomic<int> total = 0;
  const auto call = [&] {
    for (int i = 0; i < 300; ++i) {
      if (i % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      pool.Run(3, [&](int task) { total += task; });
    }
  };
  std::thread other(call);
  call();
  other.join();
  EXPECT_EQ(total, 2 * 300 * (0 + 1 + 2));
}

}  // namespace
}  // namespace tiletune::test
