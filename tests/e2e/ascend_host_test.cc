// The ways in which the real runtime and real hosts differ from a plain toolkit on a plain chip.
#include <csignal>

#include "tests/support/fake_npu_test.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kStock =
    " matmul --m 20 --n 160 --k 192 --dtype f16 --kernel MatMulV3 --max-cores 1 --base-m 32 "
    "--base-n 160";

using AscendHostTest = FakeNpuTest;

TEST_F(AscendHostTest, AContainerThatSourcedNoScriptLoadsTheRuntimeAndCompiles) {
  launcher_ = {"/usr/bin/env", "-i", "TILETUNE_ASSUME_QUIET=1"};
  for (const char* name : {"ASCEND_HOME_PATH", "TILETUNE_TEST_ACL", "TILETUNE_KERNEL_CACHE",
                           "TILETUNE_LOCK_DIR", "ASAN_OPTIONS", "QEMU_CPU", "QEMU_LD_PREFIX"}) {
    if (const char* value = std::getenv(name)) launcher_.push_back(absl::StrCat(name, "=", value));
  }
  Start();
  EXPECT_EQ(AnswerOf("tune softmax --shape 2,16 --max-cores 1").target(), "Ascend910B1");
}

TEST_F(AscendHostTest, ASliceOfAChipIsATargetOfItsOwn) {
  WriteFile(folder_ / "slice_cores", "2");
  Start();
  EXPECT_THAT(OutputOf("devices"),
              ContainsRegex("npu0 +Ascend910B1 +4 .*\nnpu1 +Ascend910B1/2c +2 .* 4 vector cores"));
  const std::string problem = " softmax --shape 64,16";
  const v1::Answer answer = AnswerOf("tune --target ascend910b1/2C" + problem);
  EXPECT_EQ(answer.provenance().device(), "npu1");
  EXPECT_LE(answer.ascend().block_dim(), 4);
  EXPECT_EQ(Cli("lookup --require-measured" + problem).exit_code, 3);

  Stop(SIGTERM);
  unsetenv("ASCEND_HOME_PATH");
  Start();
  EXPECT_EQ(Cli("lookup --require-measured --target Ascend910B1/2c" + problem).exit_code, 0);
  EXPECT_EQ(Cli("lookup --target Ascend910B1/25c" + problem).exit_code, 2);
}

TEST_F(AscendHostTest, AMaskedDeviceIsLockedByItsPhysicalNumberAndAReservedOneIsNeverOpened) {
  launcher_ = {"/usr/bin/env", "ASCEND_RT_VISIBLE_DEVICES=6,3"};
  Start({"--tune-devices", "npu1"});
  OutputOf(std::string("tune") + kStock);
  EXPECT_TRUE(std::filesystem::exists(folder_ / "tiletune-npu3.lock"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "tiletune-npu1.lock"));
  EXPECT_TRUE(std::filesystem::exists(folder_ / "cache/banks/" + HostName() + "-npu3"));
  EXPECT_THAT(LinesOf(ReadFile(folder_ / "opened")), Each("1"));
}

TEST_F(AscendHostTest, BanksNeedNoCompilerAndTheDoctorFindsThemWorking) {
  UseToolkitWithoutCompiler();
  Start({"--tune-devices", "npu0"});
  EXPECT_THAT(Cli("doctor").out,
              AllOf(ContainsRegex("failed +npu0: load ascend_matmul .*no bisheng"),
                    ContainsRegex("ok +npu0: MatMulV3 bank .*128x128x32768 f16")));
}

TEST_F(AscendHostTest, TheHostsTimeIsNoPartOfALaunchs) {
  const std::vector<std::string> flags = {"--ascend-kernel",
                                          "mine=" + toolkit_ + "/libown_kernel.so"};
  Start(flags);
  const double undisturbed_us = AnswerOf(std::string("tune") + kStock).default_time_us();
  WriteFile(folder_ / "first_launch_us", "20000");
  WriteFile(folder_ / "plan_us", "3000");
  WriteFile(folder_ / "launch_us", "30");
  for (const char* one_shot : {"0", "1"}) {
    WriteFile(folder_ / "one_shot", one_shot);
    for (const char* mode : {"cold", "warm"}) {
      EXPECT_NEAR(
          AnswerOf(absl::StrCat("tune --force", kStock, " --cache-mode ", mode)).default_time_us(),
          undisturbed_us, 0.01);
    }
  }
  // The user's kernel is so slow that its checked launch is its only sample.
  v1::Query query = QueryFor("matmul {m: 16 n: 16 k: 32}", "base_k {min: 32}");
  query.set_kernel("mine");
  Must(Connect().Tune(TuneRequestFor(query, kAmpleSeconds)));
  EXPECT_THAT(TrialsOf(query),
              Each(testing::Property(&v1::Trial::time_us, testing::DoubleNear(6000, 1))));
}

TEST_F(AscendHostTest, AnErrorHasOnlyItsOwnExplanationAndNotAllOfIt) {
  Start();
  ScriptBoth("aclrtMalloc", "*207001");
  EXPECT_THAT(Cli(std::string("tune") + kStock).err,
              AllOf(HasSubstr("207001"), Not(HasSubstr("stale"))));
  ScriptBoth("aclrtMalloc", "");
  ScriptBoth("aclrtSynchronizeStreamWithTimeout", "*507054");
  const std::string error = Cli(std::string("tune") + kStock).err;
  EXPECT_THAT(error, HasSubstr("...scripted"));
  EXPECT_LT(error.size(), 1500);
}

TEST_F(AscendHostTest, CancellingAJobEndsItsCompiler) {
  const std::string hangs = folder_ / "softmax.asc.hangs";
  WriteFile(hangs, "");
  Start();
  const Process tune(Command("tune softmax --shape 4,4"));
  WaitUntil([&] { return ReadFile(hangs).ends_with('\n'); });
  const pid_t compiler = std::stoi(ReadFile(hangs));
  ASSERT_TRUE(IsRunning(compiler));
  OutputOf("cancel 1");
  WaitUntil([&] { return !IsRunning(compiler); });
}

}  // namespace
}  // namespace tiletune::test
