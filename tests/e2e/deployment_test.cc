// Sweeps, warm-ups, bundles and the client's cache, against the real daemon.
#include <csignal>

#include "absl/strings/str_replace.h"
#include "api/json.h"
#include "base/system.h"
#include "tests/support/records_fixture.h"
#include "tiletune/bundle.h"
#include "tiletune/cache.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::SizeIs;

class DeploymentTest : public RecordsTest {
 protected:
  // A workload of twenty matmuls, the heaviest first, all tiny but the sixth. With `stall`, the
  // faulty worker hangs on the sixth problem's default, which is a tiling of no other problem.
  std::string TwentyProblems(bool stall) const {
    std::string csv = "m,n,k,weight,cache_mode,max_cores,base_k\n";
    for (int i = 1; i <= 20; ++i) {
      absl::StrAppend(&csv, i == 6 ? "8192,8192,8192," : absl::StrCat(i, ",2,2,"), 100 - i,
                      ",warm,1,", i == 6 ? "" : "2", "\n");
    }
    if (stall) {
      v1::Query slow = QueryFor("matmul {m: 8192 n: 8192 k: 8192}", "max_cores: 1");
      slow.set_cache_mode(v1::CACHE_MODE_WARM);
      const auto answers = Must(Connect().BatchLookup({slow}, /*counted=*/false));
      SetFaults("hang " + ToJson(Must(answers[0]).tiling()));
    }
    return File("twenty.csv", csv);
  }

  void AwaitStall() const {
    WaitUntil([&] { return !ReadFile(folder_ / "faults.hung").empty(); });
  }
};

TEST_F(DeploymentTest, AKilledSweepResumesByItselfAndMeasuresOnlyTheRest) {
  StartFaulty();
  Process sweep(Command("sweep" + TwentyProblems(true)));
  AwaitStall();
  const std::string five = OutputOf("list --json");
  ASSERT_THAT(Lines(five), SizeIs(5));
  Stop(SIGKILL);
  EXPECT_EQ(sweep.Wait().exit_code, 1);
  // A private daemon does not resume the unfinished sweep.
  const Finished jobs = Alone("tilings.db", "jobs --json");
  EXPECT_EQ(jobs.exit_code, 0) << jobs.err;
  EXPECT_EQ(jobs.out, "");

  // The sixth problem is over the new cap on memory, and must fail without stopping the rest.
  Start({"--max-trial-memory", "1MiB"});
  const v1::SweepProgress resumed = Must(Connect().WatchJob(1)).sweep();
  EXPECT_EQ(resumed.stored(), 5);
  EXPECT_EQ(resumed.tuned(), 14);
  ASSERT_EQ(resumed.failed(), 1);
  EXPECT_THAT(resumed.failures(0).error().message(), HasSubstr("above the cap"));
  EXPECT_THAT(OutputOf("list --json"), testing::StartsWith(five));

  const Finished warmup = Cli("warmup" + TwentyProblems(false) + " --out " + folder_ / "bundle");
  EXPECT_EQ(warmup.exit_code, 3);
  EXPECT_THAT(warmup.err,
              AllOf(HasSubstr("19 stored already, 0 tuned"), HasSubstr("not tuned: matmul 8192x")));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "bundle"));
  Stop(SIGTERM);
  Start();
  EXPECT_EQ(OutputOf("jobs --json"), "");
}

TEST_F(DeploymentTest, AStalledSweepShowsProgressLetsLookupsThroughAndCancelsCleanly) {
  StartFaulty();
  Process sweep(Command("sweep" + TwentyProblems(true)));
  AwaitStall();
  int reports = 0;
  const auto watch = [&](const v1::Job& job) {
    return job.sweep().eta_seconds() <= 0 || ++reports < 3;
  };
  EXPECT_TRUE(absl::IsCancelled(Connect().WatchJob(1, watch).status()));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Cli("lookup softmax --shape 7,33").exit_code, 0);
  const std::string misses = OutputOf("misses");
  EXPECT_THAT(Lines(misses), testing::ElementsAre(testing::_, HasSubstr(",7x33,1,3,")));

  sweep.Signal(SIGINT);
  EXPECT_THAT(sweep.Wait().err, HasSubstr("job 1 was cancelled"));
  EXPECT_FALSE(IsRunning(HungWorker()));
  EXPECT_EQ(Stored(), 5);

  Stop(SIGTERM);
  Start();
  EXPECT_EQ(OutputOf("jobs --json"), "");
  EXPECT_EQ(OutputOf("misses"), misses);
  EXPECT_EQ(Cli("sweep" + File("misses.csv", misses)).exit_code, 0);
  EXPECT_EQ(OutputOf("misses --json"), "");
}

TEST_F(DeploymentTest, WhatIsWarmedUpIsAnExactHitElsewhereInEveryFormat) {
  Start();
  for (const std::string& workload :
       {File("config.json", R"({"n_embd": 2, "n_head": 1, "n_layer": 1, "vocab_size": 3})") +
            " --tokens 1 --context 4",
        File("tunable.csv", "GemmAndBiasTunableOp_Half_TN,tn_3_2_4_ld_6_4_3\n"),
        File("profile.csv",
             "Type,Duration(us),Input Shapes,Input Data Types,Input Formats,Output Shapes,"
             "Output Data Types\nMatMul,1,\"2,2;2,2\",FLOAT;FLOAT,ND;ND,\"2,2\",FLOAT\n"),
        File("native.csv", "shape,axis,max_cores\n2x3x4,1,4096\n")}) {
    const std::string flags = workload + " --cache-mode warm";
    EXPECT_EQ(Alone("empty.db", "lookup --require-measured -f" + flags).exit_code, 3);
    const Finished warmup = Cli("warmup" + flags + " --out " + folder_ / "bundle");
    ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
    EXPECT_THAT(Cli("warmup" + flags).err, HasSubstr(" 0 tuned"));
    EXPECT_EQ(Alone("empty.db", "import " + folder_ / "bundle").exit_code, 0);
    EXPECT_EQ(Alone("empty.db", "lookup --require-measured -f" + flags).exit_code, 0);
    EXPECT_EQ(Alone("empty.db", "lookup --require-measured -f " + folder_ / "bundle").exit_code, 0);
  }
  EXPECT_EQ(Alone("empty.db", "export").out, OutputOf("export"));
  EXPECT_THAT(Cli("report").out,
              AllOf(HasSubstr(absl::StrCat(">", Stored(), " of ", Stored(), "<")),
                    HasSubstr("dashed: the default")));
  EXPECT_THAT(Lines(OutputOf("report --format csv")), SizeIs(Stored() + 1));
}

TEST_F(DeploymentTest, BundlesMergeAlikeInEitherOrderAndKeepTargetsApart) {
  Start();
  const std::string a =
      File("a", FormatBundle({Record(8, "Ascend910B1", 5), Record(64, "Ascend910B1", 1, true)}));
  const std::string b =
      File("b", FormatBundle({Record(8, "Ascend910B1", 9), Record(64, "Ascend910B1", 7),
                              Record(512, "Ascend910B4", 3)}));
  EXPECT_EQ(Cli("import --json" + a + b).out, R"({"added":2,"replaced":0,"kept":0,"rejected":0}
{"added":1,"replaced":1,"kept":1,"rejected":0}
)");
  EXPECT_EQ(Alone("other.db", "import" + b + a).exit_code, 0);
  EXPECT_EQ(Alone("other.db", "export").out, OutputOf("export"));
  EXPECT_EQ(OutputOf("export"),
            FormatBundle({Record(8, "Ascend910B1", 9), Record(64, "Ascend910B1", 1, true),
                          Record(512, "Ascend910B4", 3)}));
  const std::string lookup = "lookup matmul --m 512 --n 256 --k 256 --require-measured --target ";
  EXPECT_EQ(Cli(lookup + "Ascend910B4").exit_code, 0);
  EXPECT_EQ(Cli(lookup + "Ascend910B1").exit_code, 3);
  EXPECT_EQ(Cli(lookup + "Ascend910B4 --kernel-version 2").exit_code, 3);

  EXPECT_EQ(Cli("forget").exit_code, 2);
  EXPECT_EQ(Cli("forget --all matmul --m 8 --n 256 --k 256").out, "1 forgotten\n");
  EXPECT_EQ(Cli("forget --target ascend910b4").out, "1 forgotten\n");
  EXPECT_THAT(Cli(lookup + "Ascend910B4").out, ContainsRegex("source +default"));
  Stop(SIGKILL);
  Start();
  EXPECT_EQ(Stored(), 1);
}

TEST_F(DeploymentTest, BadRowsAreCountedAndATruncatedBundleIsLeftAlone) {
  Start();
  const std::string good = FormatBundle({Record(8, "Ascend910B1", 5)});
  for (const auto& [contents, message] : std::vector<std::pair<std::string, std::string>>{
           {good + good.substr(0, 200), "bundle:2: the file is truncated"},
           {good + R"({"bundle_version": 3, "new": 1})",
            "bundle:2: bundle_version 3 needs a later release"}}) {
    const Finished refused = Cli("import" + File("bundle", contents));
    EXPECT_EQ(refused.exit_code, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
    EXPECT_EQ(ReadFile(folder_ / "bundle"), contents);
    EXPECT_EQ(Stored(), 0);
  }
  v1::Answer illegal = Record(64, "Ascend910B1", 5);
  illegal.mutable_tiling()->mutable_matmul()->set_base_m(40);
  v1::Answer edited = Record(65, "Ascend910B1", 5);
  edited.mutable_ascend()->mutable_cube_tiling()->set_deptha1(999);
  const Finished mixed = Cli(
      "import" + File("bundle", FormatBundle({illegal}) + "oops\n" + FormatBundle({edited}) +
                                    absl::StrReplaceAll(good, {{"MEASURED", "DEFAULT"}}) + good));
  EXPECT_EQ(mixed.exit_code, 2);
  EXPECT_THAT(mixed.out, HasSubstr("1 added, 0 replaced, 0 kept as they were, 4 rejected"));
  EXPECT_THAT(mixed.err, AllOf(HasSubstr("bundle:1: illegal tiling: baseM 40"),
                               HasSubstr("bundle:2: bad JSON"), HasSubstr("bundle:3: illegal"),
                               HasSubstr("bundle:4: source")));
  EXPECT_EQ(OutputOf("export"), good);
}

TEST_F(DeploymentTest, AnExportThatDiesWhileWritingLeavesTheOldFile) {
  Start();
  Cli("import" +
      File("bundle", FormatBundle({Record(8, "Ascend910B1", 5), Record(9, "Ascend910B1", 5)})));
  WriteFile(folder_ / "old", "precious");
  // The limit on a file's size kills the export with SIGXFSZ, unless that signal is ignored.
  const Finished killed = RunProgram({"/bin/sh", "-c", R"(ulimit -c 0; ulimit -f 1; exec "$@")",
                                      "sh", SiblingProgram("tiletune"), "--server", address_,
                                      "export", "--out", folder_ / "old"});
  if (killed.exit_code != 128 + SIGXFSZ) {
    EXPECT_EQ(killed.exit_code, 1);
    EXPECT_THAT(killed.err, HasSubstr("File too large"));
  }
  EXPECT_EQ(ReadFile(folder_ / "old"), "precious");
}

TEST_F(DeploymentTest, TheCacheRefreshesIsBoundedAndOutlivesTheDaemon) {
  Start();
  const auto softmax = [](int rows) {
    return Parse<v1::Problem>(absl::StrCat("softmax {shape: [", rows, ", 9]}"));
  };
  TilingCache cache(address_, {.capacity = 2, .refresh_seconds = 0.02, .timeout_seconds = 30});
  ASSERT_OK(cache.Preload({softmax(1)}));
  const v1::Answer* before = cache.Find(softmax(1));
  ASSERT_NE(before, nullptr);
  EXPECT_EQ(cache.Find(softmax(200)), nullptr);
  EXPECT_THAT(cache.Get(softmax(0)), IsInvalid("softmax.shape"));
  const auto ask = [&] {
    for (int rows = 200; rows < 220; ++rows) {
      EXPECT_EQ(Must(cache.Get(softmax(rows)))->problem().softmax().shape(0), rows);
    }
  };
  std::jthread other(ask);
  ask();
  other.join();
  EXPECT_NE(cache.Find(softmax(200)), nullptr);
  EXPECT_EQ(cache.Find(softmax(201)), nullptr);

  ASSERT_EQ(Cli("tune softmax --shape 1,9").exit_code, 0);
  WaitUntil([&] { return cache.Find(softmax(1))->source() == v1::SOURCE_MEASURED; });
  EXPECT_EQ(before->source(), v1::SOURCE_DEFAULT);
  Stop(SIGKILL);
  EXPECT_FALSE(cache.Refresh().ok());
  EXPECT_EQ(Must(cache.Get(softmax(1)))->source(), v1::SOURCE_MEASURED);
  EXPECT_TRUE(absl::IsUnavailable(cache.Get(softmax(5)).status()));
}

}  // namespace
}  // namespace tiletune::test
