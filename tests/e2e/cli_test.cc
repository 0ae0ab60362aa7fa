#include <csignal>

#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/system.h"
#include "tests/support/records_fixture.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using CliTest = DaemonTest;

TEST_F(CliTest, WorksOnADatabaseWithNoDaemon) {
  const auto run = [&](const std::string& arguments) {
    return RunProgram(absl::StrSplit("tiletune " + arguments + " --db " + db_, ' '));
  };
  const Finished miss = run("lookup softmax --shape 4,50 --require-measured --json");
  EXPECT_EQ(miss.exit_code, 3);
  EXPECT_THAT(miss.out, AllOf(HasSubstr("SOURCE_DEFAULT"), Not(HasSubstr("time_us"))));

  const Finished tune = run("--json tune softmax --shape 4x50 --budget 30s");
  ASSERT_EQ(tune.exit_code, 0) << tune.err;
  const Finished hit =
      run("lookup --require-measured softmax --shape 2,2,50 --dtype float32 --json");
  EXPECT_EQ(hit.exit_code, 0);
  EXPECT_EQ(hit.out, tune.out);
  EXPECT_EQ(hit.err, "");
  EXPECT_EQ(run("list --json").out, tune.out);
  const Finished matmuls = run("list --json --op matmul");
  EXPECT_EQ(matmuls.exit_code, 0) << matmuls.err;
  EXPECT_EQ(matmuls.out, "");
  EXPECT_THAT(run("list --target cpu").out,
              ContainsRegex("PROBLEM +TARGET.*\nsoftmax 4x50 f32 +cpu/"));
  EXPECT_THAT(run("trials softmax --shape 4,50").out, ContainsRegex("playoff +ok"));
  EXPECT_FALSE(std::filesystem::exists(db_ + "-wal"));
}

TEST_F(CliTest, JsonHasTheAgreedShape) {
  Start();
  const Finished lookup =
      Cli("lookup matmul --m 128 --n 4096 --k 4096 --dtype fp16 --trans-b --base-k 64 --json");
  EXPECT_THAT(lookup.out,
              testing::StartsWith(
                  R"({"problem":{"matmul":{"m":128,"n":4096,"k":4096,"dtype":"DTYPE_F16",)"
                  R"("out_dtype":"DTYPE_F16","trans_a":false,"trans_b":true,"bias":false,)"));
  for (const char* part :
       {R"("base_k":{"min":64,"max":64})", R"("kernel":"cpu_matmul")", R"("kernel_version":")",
        R"("target":"cpu/)", R"("source":"SOURCE_DEFAULT")", R"("schedule":"SCHEDULE_)"}) {
    EXPECT_THAT(lookup.out, HasSubstr(part));
  }
  EXPECT_EQ(Lines(lookup.out).size(), 1);
}

TEST_F(CliTest, MeasuresACandidateWithoutStoringIt) {
  Start();
  const std::string problem = " matmul --m 30 --n 40 --k 50 --cache-mode warm --json";
  const std::vector<std::string> candidates = Lines(Cli("candidates" + problem + " --limit 3").out);
  ASSERT_EQ(candidates.size(), 3);
  EXPECT_EQ(candidates[0] + "\n", Cli("lookup" + problem).out);
  v1::Answer candidate;
  ASSERT_OK(ParseJson(candidates[2], candidate));
  for (const std::string& tiling : {ToJson(candidate.tiling()), candidates[2]}) {
    v1::Answer measured;
    ASSERT_OK(ParseJson(
        OutputOf(absl::StrCat("measure --budget 4m", problem, " --tiling ", tiling)), measured));
    EXPECT_THAT(measured.tiling(), SameAs(candidate.tiling()));
    EXPECT_GT(measured.time_us(), 0);
    EXPECT_GT(measured.default_time_us(), 0);
  }
  EXPECT_EQ(Cli("lookup --require-measured" + problem).exit_code, 3);
  EXPECT_THAT(Cli("jobs").out, ContainsRegex("2 +measure +succeeded +matmul 30x40x50 f32 warm"));
}

TEST_F(CliTest, BadInputExitsTwoAndNamesTheField) {
  Start();
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "a command is required"},
           {"frobnicate", "frobnicate"},
           {"tune", "matmul, softmax or custom"},
           {"tune matmul --m 1 --n 1", "--k"},
           {"tune matmul --m 0 --n 1 --k 1", "matmul.m must be at least 1, not 0"},
           {"tune matmul --m 1 --n -4 --k 1", "matmul.n must be at least 1, not -4"},
           {"tune matmul --m 1 --n 1 --k 99999999999", "--k: \"99999999999\""},
           {"tune matmul --m 1 --n 1 --k 1 --dtype f64", "--dtype: unknown value \"f64\""},
           {"tune matmul --m 1 --n 1 --k 1 --max-cores 0", "constraints.max_cores"},
           {"tune matmul --m 1 --n 1 --k 1 --split-k on", "constraints.split_k"},
           {"tune matmul --m 1 --n 1 --k 1 --budget soon", "--budget"},
           {"tune matmul --m 1 --n 1 --k 1 --target tpu", "target \"tpu\""},
           {"tune matmul --m 100000 --n 100000 --k 100000", "above the cap of 8 GiB"},
           {"lookup matmul --m 2000000000 --n 2000000000 --k 2000000000",
            "above the limit of 1 TiB"},
           {"lookup softmax --shape 4,4 --axis 2", "softmax.axis"},
           {"lookup softmax --shape 4,four", "--shape"},
           {"candidates softmax --shape 4 --limit -1", "limit"},
           {"measure softmax --shape 4 --tiling {", "--tiling"},
           {R"(measure softmax --shape 4 --tiling {"softmax":{"tile":1}})", "tile"},
           {R"(measure softmax --shape 4 --tiling {"softmax":{"tile_a":1}})",
            "illegal tiling: template"},
           {"cancel 99", "there is no job 99"},
           {"devices --db x.db", "excludes"}}) {
    const Finished finished = Cli(arguments);
    EXPECT_EQ(finished.exit_code, 2) << arguments;
    EXPECT_THAT(finished.err, HasSubstr(message)) << arguments;
    EXPECT_EQ(finished.out, "") << arguments;
  }
}

TEST_F(CliTest, AForeignFileIsRefusedAndLeftAlone) {
  WriteFile(db_, "precious notes");
  const Finished finished = RunProgram({"tiletune", "--db", db_, "list"});
  EXPECT_EQ(finished.exit_code, 2);
  EXPECT_THAT(finished.err, HasSubstr(db_ + " is not a tiletune database"));
  EXPECT_EQ(ReadFile(db_), "precious notes");
}

TEST_F(CliTest, FindsTheServerInTheEnvironmentAndSaysWhenItIsDown) {
  Start();
  setenv("TILETUNE_SERVER", address_.c_str(), 1);
  EXPECT_THAT(RunProgram({"tiletune", "devices"}).out, ContainsRegex("\ncpu +cpu/.* idle "));
  Stop(SIGTERM);
  const Finished down = RunProgram({"tiletune", "devices"});
  EXPECT_EQ(down.exit_code, 1);
  EXPECT_THAT(down.err, HasSubstr("cannot reach tiletuned at " + address_));
}

TEST_F(CliTest, CancelsAJobThatAnotherCommandWatches) {
  StartFaulty();
  const auto tune = StartHungTune();
  Process watch(Command("jobs --watch 1"));
  EXPECT_THAT(Cli("jobs").out, ContainsRegex("1 +tune +running"));
  EXPECT_THAT(Cli("cancel 1 --json").out, HasSubstr("JOB_STATE_CANCELLED"));
  EXPECT_THAT(tune->Wait().err, HasSubstr("job 1 was cancelled"));
  const Finished watched = watch.Wait();
  EXPECT_EQ(watched.exit_code, 1);
  EXPECT_THAT(watched.err, HasSubstr("job 1 was cancelled"));
}

TEST_F(CliTest, DrawsAProgressBarOnlyOnATerminal) {
  StartFaulty();
  // Two commands share one job, which cannot end before the terminal has shown its progress.
  SetFaults("stall_setup *");
  const std::string tune = "tune softmax --shape 4,50";
  Process piped(Command(tune));
  WaitUntil([&] { return !ReadFile(folder_ / "faults.hung").empty(); });
  const std::string command =
      SiblingProgram("tiletune").string() + " --server " + address_ + " " + tune;
  Process terminal({"/usr/bin/env", "script", "-qec", command, "/dev/null"});
  const auto has_bar = ContainsRegex("\r\033\\[K\\[#* *\\] [0-9.]+/[0-9.]+ s");
  WaitUntil([&] { return testing::Value(terminal.out(), has_bar) || terminal.Exited(); });
  SetFaults("");
  EXPECT_THAT(terminal.Wait().out, AllOf(has_bar, ContainsRegex("source +measured")));
  const Finished plain = piped.Wait();
  EXPECT_THAT(plain.out, ContainsRegex("source +measured"));
  EXPECT_THAT(plain.err, Not(HasSubstr("\r")));
}

}  // namespace
}  // namespace tiletune::test
