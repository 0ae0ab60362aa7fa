#include "kernels/cpu/target.h"

#include "base/arithmetic.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"

namespace tiletune::test {
namespace {

TEST(TargetTest, ReadsTheModelAndCachesOfAnX86Host) {
  const TempDir root;
  WriteFile(root / "proc/cpuinfo",
            "processor\t: 0\ncpu family\t: 6\nmodel\t\t: 143\nmodel name\t: Intel(R) Xeon(R) Gold "
            "6430\n\n"
            "processor\t: 1\nmodel\t\t: 1\n");
  int index = 0;
  for (const auto& [level, type, size] :
       std::vector<std::array<std::string, 3>>{{"1", "Data", "48K"},
                                               {"1", "Instruction", "32K"},
                                               {"2", "Unified", "2048K"},
                                               {"3", "Unified", "61440K"}}) {
    const std::string cache =
        root / "sys/devices/system/cpu/cpu4/cache/index" + std::to_string(index++);
    WriteFile(cache + "/level", level);
    WriteFile(cache + "/type", type);
    WriteFile(cache + "/size", size);
  }
  const cpu::Target target = cpu::ReadTarget(root.path(), 4, 16);
  EXPECT_EQ(target.model, "intel-xeon-gold-6430-6-143");
  EXPECT_EQ(target.cores, 16);
  EXPECT_EQ(target.l1_bytes, 48 * kKiB);
  EXPECT_EQ(target.l2_bytes, 2 * kMiB);
  EXPECT_EQ(target.l3_bytes, 60 * kMiB);
}

TEST(TargetTest, NamesAnArmHostByThePartOfItsOwnCpu) {
  const TempDir root;
  WriteFile(root / "proc/cpuinfo",
            "processor\t: 0\nCPU implementer\t: 0x48\nCPU part\t: 0xd01\n\n"
            "processor\t: 1\nmodel name\t: HUAWEI Kunpeng 920 5250\nCPU implementer\t: 0x48\n"
            "CPU part\t: 0xd01\n\n"
            "processor\t: 2\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n\n");
  EXPECT_EQ(cpu::ReadTarget(root.path(), 0, 1).model, "0x48-0xd01");
  EXPECT_EQ(cpu::ReadTarget(root.path(), 1, 1).model, "0x48-0xd01");
  EXPECT_EQ(cpu::ReadTarget(root.path(), 2, 1).model, "0x41-0xd05");
  EXPECT_EQ(cpu::ReadTarget(root.path(), 96, 1).model, "0x48-0xd01");
}

TEST(TargetTest, CachesThatTheFirmwareGivesNoSizeKeepTheirTypicalOnes) {
  const TempDir root;
  const std::string caches = root / "sys/devices/system/cpu/cpu0/cache/index";
  for (const int index : {0, 1, 2}) {
    WriteFile(absl::StrCat(caches, index, "/level"), absl::StrCat(index + 1));
    WriteFile(absl::StrCat(caches, index, "/type"), "Unified");
  }
  WriteFile(caches + "0/size", "64K");
  const cpu::Target target = cpu::ReadTarget(root.path(), 0, 1);
  EXPECT_EQ(target.l1_bytes, 64 * kKiB);
  EXPECT_EQ(target.l3_bytes, cpu::Target().l3_bytes);
}

TEST(TargetTest, TheTightestCgroupQuotaLimitsTheCores) {
  const TempDir v2;
  WriteFile(v2 / "proc/self/cgroup", "0::/pod/container\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
  WriteFile(v2 / "sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu::ReadTarget(v2.path(), 0, 64).cores, 3);
  EXPECT_EQ(cpu::ReadTarget(v2.path(), 0, 2).cores, 2);

  const TempDir v1;
  WriteFile(v1 / "proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/not/mounted/here\n");
  WriteFile(v1 / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  WriteFile(v1 / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu::ReadTarget(v1.path(), 0, 64).cores, 1);
}

TEST(TargetTest, NamesRoundTrip) {
  EXPECT_EQ(Must(cpu::ParseTarget(cpu::HostTarget().Name())).Name(), cpu::HostTarget().Name());
  EXPECT_EQ(Must(cpu::ParseTarget("CPU/Zen/AVX512/12C")).isa.lanes, 16);
  EXPECT_EQ(Must(cpu::ParseTarget("cpu/zen/avx512+bf16+vnni/2c")).Name(),
            "cpu/zen/avx512+vnni+bf16/2c");
  for (const char* name : {"cpu/zen/avx2+i8mm/2c", "cpu/zen", "cpu/zen/mmx/2c", "cpu/zen/avx2/0c",
                           "cpu//avx2/2c", "cpus/zen/avx2/2c"}) {
    EXPECT_THAT(cpu::ParseTarget(name), IsInvalid(name));
  }
}

}  // namespace
}  // namespace tiletune::test
