// Commands as a rollout runs them: in pipes, side by side, and with records from other hosts.
#include "base/system.h"
#include "tests/support/records_fixture.h"
#include "tiletune/bundle.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

class RolloutTest : public RecordsTest {
 protected:
  Finished SweepMisses() const {
    return RunProgram({"/bin/bash", "-o", "pipefail", "-c",
                       R"("$0" --db "$1" misses | "$0" --db "$1" sweep --budget 30s -)",
                       SiblingProgram("tiletune"), db_});
  }
};

TEST_F(RolloutTest, MissesArePipedIntoASweepOfTheSameFile) {
  EXPECT_EQ(SweepMisses().exit_code, 0);
  Alone("tilings.db", "lookup softmax --shape 2,9");
  const Finished pipe = SweepMisses();
  EXPECT_EQ(pipe.exit_code, 0) << pipe.err;
  EXPECT_EQ(Alone("tilings.db", "lookup softmax --shape 2,9 --require-measured").exit_code, 0);
  EXPECT_EQ(Alone("tilings.db", "misses --json").out, "");
}

TEST_F(RolloutTest, RanksShareAFileWithEachOtherAndWithItsDaemon) {
  const auto run_ranks = [&](const std::string& shape, int exit_code) {
    std::vector<std::unique_ptr<Process>> ranks(4);
    for (auto& rank : ranks) {
      rank = std::make_unique<Process>(std::vector<std::string>{
          "tiletune", "--db", db_, "lookup", "softmax", "--shape", shape, "--require-measured"});
    }
    for (const auto& rank : ranks) EXPECT_EQ(rank->Wait().exit_code, exit_code) << rank->err();
  };
  Alone("tilings.db", "import /dev/null");
  run_ranks("2,7", 3);
  EXPECT_THAT(Alone("tilings.db", "misses --json").out, HasSubstr(R"("count":4)"));
  Start();
  OutputOf("tune softmax --shape 2,9 --budget 30s");
  run_ranks("2,9", 0);
  run_ranks("2,7", 3);
  OutputOf("tune softmax --shape 2,10 --budget 30s");
  EXPECT_THAT(Alone("tilings.db", "forget --all").err, HasSubstr("is in use by"));
}

TEST_F(RolloutTest, AMissForAnotherTargetIsSkippedAndCanBeCleared) {
  Alone("tilings.db", "import /dev/null");
  Alone("tilings.db", "lookup softmax --shape 2,9");
  Alone("tilings.db", "lookup softmax --shape 2,9 --target Ascend910B1");
  EXPECT_THAT(Lines(Alone("tilings.db", "misses --json --target ascend910b1").out), SizeIs(1));
  const Finished pipe = SweepMisses();
  EXPECT_EQ(pipe.exit_code, 0);
  EXPECT_THAT(pipe.err, AllOf(HasSubstr("skipped 1 misses"), HasSubstr("1 tuned")));
  EXPECT_EQ(Alone("tilings.db", "misses --clear").out, "1 forgotten\n");
  EXPECT_EQ(Alone("tilings.db", "misses --json").out, "");
}

TEST_F(RolloutTest, ARecordForAnotherTargetOrVersionIsNamedBesideOurs) {
  Start();
  OutputOf("import" + File("bundle", FormatBundle({Record(8, "cpu/other/neon/4c", 5)})));
  const std::string ours = Must(Connect().ListDevices()).back().target();
  const auto names_both = HasSubstr(
      "stored for target cpu/other/neon/4c with kernel version 1, but this is target " + ours);
  const std::string lookup = "lookup matmul --m 8 --n 256 --k 256";
  EXPECT_THAT(OutputOf(lookup), names_both);
  EXPECT_THAT(Cli("lookup --require-measured -f" + File("w.csv", "m,n,k\n8,256,256\n")).err,
              names_both);
  EXPECT_THAT(Cli(lookup + " --require-measured --target cpu/other/neon/4c --kernel-version 2").err,
              HasSubstr("stored for kernel version 1, but this is kernel version 2"));
  EXPECT_THAT(OutputOf(lookup + " --trans-b"), Not(HasSubstr("is stored for")));
}

TEST_F(RolloutTest, AMissingDeviceIsOneCauseAndIsSaidOnce) {
  const Finished warmup =
      Alone("tilings.db", "warmup --target Ascend910B1" + File("w.csv", "m,n,k\n1..21,64,64\n"));
  EXPECT_NE(warmup.exit_code, 0);
  const auto says_only_that = testing::MatchesRegex("tiletune: this host has no NPU[^\n]*\n");
  EXPECT_THAT(warmup.err, says_only_that);
  const std::string with_note = File("noted.csv", "B,m,n,k\n1,16,64,64\n");
  EXPECT_THAT(Alone("tilings.db", "warmup --bank-out " + folder_ / "bank" + with_note).err,
              says_only_that);
  EXPECT_THAT(Alone("tilings.db", "sweep --kernel MatMulV3" + with_note).err, says_only_that);

  const Finished elsewhere = Alone(
      "tilings.db", "warmup --target cpu/other/neon/4c" + File("w.csv", "m,n,k\n1..21,64,64\n"));
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(elsewhere.err, "no such device")), SizeIs(2))
      << elsewhere.err;
}

TEST_F(RolloutTest, HeadroomPlansForAConfigurationWithoutADevice) {
  const std::string config = File("config.json", R"({"model_type": "mixtral", "hidden_size": 4096,
      "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8,
      "num_hidden_layers": 2, "vocab_size": 32000, "torch_dtype": "bfloat16"})");
  const std::string command = "headroom --target Ascend910B3 --tokens 8,4096 --name [qe]*" + config;
  const Finished plan = Alone("tilings.db", command);
  ASSERT_EQ(plan.exit_code, 0) << plan.err;
  EXPECT_THAT(plan.err, HasSubstr("nothing was measured"));
  EXPECT_THAT(plan.out,
              testing::ContainsRegex("ROUTE\nmatmul 8x6144x4096 [^\n]* MatMulV2 .* medium "));
  EXPECT_THAT(plan.out, testing::ContainsRegex("4096x6144x4096 [^\n]* low +MatMulV3 bank\n"));
  EXPECT_THAT(plan.out, testing::ContainsRegex("expert_down +GroupedMatmul [^\n]* none\n"));
  EXPECT_THAT(plan.out, HasSubstr("config.json --target=Ascend910B3 --tokens=8,4096 '--name=[qe]*' "
                                  "--bank-out bank --total-budget 4m\n"));
  const std::string json = Alone("tilings.db", "--json " + command).out;
  EXPECT_THAT(json, HasSubstr(R"("measured":false)"));
  EXPECT_THAT(json, Not(testing::ContainsRegex("profiled_us|saving|doctor")));
}

TEST_F(RolloutTest, AnNpuKernelWithoutItsToolkitLeavesTheCpuAlone) {
  WriteFile(folder_ / "libmine.so", "");
  Start({"--ascend-kernel", "mine=" + folder_ / "libmine.so"});
  EXPECT_EQ(Cli("lookup softmax --shape 2,9").exit_code, 0);
}

TEST_F(RolloutTest, AReadOnlyDaemonRefusesToTuneMisses) {
  Alone("tilings.db", "list");
  const Finished daemon = Process({"tiletuned", "--db", db_, "--listen",
                                   "unix:" + folder_ / "socket", "--read-only", "--tune-on-miss"})
                              .Wait();
  EXPECT_EQ(daemon.exit_code, 2);
  EXPECT_THAT(daemon.err, HasSubstr("cannot go with --read-only"));
}

TEST_F(RolloutTest, AFilesTextCannotDriveOrFloodATerminal) {
  const std::string named = File("w.csv", "m,n,k,name\n8,8,8,a\x1b[2J\xc2\x9b\n");
  for (const char* command : {"shapes", "lookup -f", "report", "report --format csv"}) {
    const Finished finished = Alone("tilings.db", command + named);
    EXPECT_EQ(finished.exit_code, 0) << command << finished.err;
    EXPECT_THAT(finished.out + finished.err,
                Not(testing::AnyOf(HasSubstr("\x1b"), HasSubstr("\x9b"))))
        << command;
  }
  const Finished flooded =
      Alone("tilings.db", "import" + File("b", "{\"" + std::string(1000000, 'x') + "\": 1}\n"));
  EXPECT_EQ(flooded.exit_code, 2);
  EXPECT_LT(flooded.err.size(), 5000);
}

}  // namespace
}  // namespace tiletune::test
