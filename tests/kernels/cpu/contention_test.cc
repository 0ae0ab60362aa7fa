#include "kernels/cpu/contention.h"

#include <sched.h>

#include "absl/strings/str_cat.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"

namespace tiletune::test {
namespace {

using cpu::HostTimes;

// One second on two CPUs, in which we ran for 1.2 s.
bool CrowdedBy(double others, double stolen, int64_t throttlings = 0, int cores = 2) {
  return cpu::WasCrowded({.cpus = 2},
                         HostTimes{.wall = 1,
                                   .cpus = 2,
                                   .counted = 2,
                                   .idle = 0.8 - others - stolen,
                                   .stolen = stolen,
                                   .ours = 1.2,
                                   .throttlings = throttlings},
                         cores);
}

TEST(ContentionTest, OtherProcessesStealAndThrottlingEachCrowdAHost) {
  EXPECT_FALSE(CrowdedBy(0.1, 0.05));
  EXPECT_TRUE(CrowdedBy(0.7, 0));
  EXPECT_TRUE(CrowdedBy(0, 0.5));
  EXPECT_TRUE(CrowdedBy(0, 0, /*throttlings=*/1));
}

TEST(ContentionTest, OthersMayUseTheCpusBeyondAQuota) {
  EXPECT_FALSE(CrowdedBy(0.7, 0, 0, /*cores=*/1));
}

TEST(ContentionTest, AJobThatUsesUpItsOwnQuotaIsNotCrowded) {
  EXPECT_FALSE(CrowdedBy(0, 0, /*throttlings=*/1, /*cores=*/1));
}

TEST(ContentionTest, CountersThatStandStillShowNothing) {
  EXPECT_FALSE(cpu::WasCrowded({.cpus = 2}, {.wall = 1, .cpus = 2}, 2));
}

TEST(ContentionTest, TheCountersAreThoseOfTheCpusThatWeMayUse) {
  const TempDir root;
  WriteFile(root / "proc/stat",
            absl::StrCat("cpu  9 9 9 9 9 9 9 9\ncpu", sched_getcpu(),
                         " 100 0 0 250 50 0 0 200 0 0\ncpu1023 9 9 9 9 9 9 9 9\nintr 1\n"));
  WriteFile(root / "group/cpu.stat", "nr_periods 40\nnr_throttled 7\nthrottled_usec 900\n");
  const HostTimes times = HostTimes::Read(root.path(), {root / "group", root / "missing"});
  EXPECT_EQ(times.cpus, 1);
  EXPECT_DOUBLE_EQ(times.idle, 3);
  EXPECT_DOUBLE_EQ(times.stolen, 2);
  EXPECT_EQ(times.throttlings, 7);
}

}  // namespace
}  // namespace tiletune::test
