// The real daemon, worker, runner and kernel source, over the doubles in support/fake_cann.
#include <fcntl.h>
#include <sys/file.h>

#include <csignal>
#include <future>
#include <map>

#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/system.h"
#include "base/unique_fd.h"
#include "tests/support/fake_npu_test.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::Property;

constexpr const char* kSync = "aclrtSynchronizeStreamWithTimeout";

class AscendTest : public FakeNpuTest {
 protected:
  absl::StatusOr<v1::Answer> Tune(const v1::Query& query, double budget = kAmpleSeconds) const {
    return Connect().Tune(TuneRequestFor(query, budget));
  }

  // The vendor has no call for its types, so no rival takes a place in a script.
  static v1::Query SmallSoftmax(int rows = 40) {
    return QueryFor(absl::StrCat("softmax {shape: [", rows, ", 70] out_dtype: DTYPE_F16}"),
                    "max_cores: 1");
  }
};

auto WithOutcome(v1::Outcome outcome, const std::string& detail) {
  return AllOf(Property(&v1::Trial::outcome, outcome),
               Property(&v1::Trial::detail, HasSubstr(detail)));
}

TEST_F(AscendTest, TunesOnTheNpuAndServesTheRecordWithoutOne) {
  Start();
  EXPECT_THAT(Cli("devices").out,
              ContainsRegex("npu0 +Ascend910B1 +4 +2-cann0.0.double .*\nnpu1 .*\ncpu "));
  const std::string problem =
      " matmul --m 20 --n 70 --k 130 --dtype bf16 --trans-b --bias --activation leaky_relu "
      "--b-format nz --base-m 32 --base-n 16..32 --base-k 64 --json";
  const Finished tune = Cli("tune --budget 4m" + problem);
  v1::Answer answer;
  ASSERT_OK(ParseJson(tune.out, answer)) << tune.err;
  EXPECT_EQ(answer.target(), "Ascend910B1");
  EXPECT_EQ(answer.search().candidates_failed(), 0);
  EXPECT_GT(answer.search().candidates_tried(), 10);
  EXPECT_LE(answer.ascend().block_dim(), 4) << "the runtime's figure, not the table's";
  EXPECT_THAT(tune.out, AllOf(HasSubstr(R"("cube_tiling":{"usedCoreNum":)"),
                              HasSubstr(R"("transLength":0)"), HasSubstr("cube_tiling_bytes")));

  const std::string compiled = ReadFile(folder_ / "compiled");
  EXPECT_EQ(compiled, "read_through.asc\nmatmul.asc\nfused_matmul.asc\n");
  Stop(SIGTERM);
  Start();
  const std::string again = OutputOf("tune --budget 4m --force" + problem);
  EXPECT_EQ(ReadFile(folder_ / "compiled"), compiled);

  Stop(SIGTERM);
  unsetenv("ASCEND_HOME_PATH");
  Start();
  EXPECT_EQ(Cli("lookup --target ascend910b1" + problem).out, again);
  EXPECT_THAT(Cli("tune --force --target Ascend910B1" + problem).err, HasSubstr("no such device"));
}

TEST_F(AscendTest, BothDevicesTakeJobs) {
  ScriptBoth("aclrtCreateStream", "hang");
  Start();
  const Process first(Command("tune softmax --shape 4,4"));
  const Process second(Command("tune softmax --shape 4,5"));
  WaitUntil([&] {
    const std::vector<v1::Device> devices = Must(Connect().ListDevices());
    return devices[0].has_job_id() && devices[1].has_job_id();
  });
  EXPECT_EQ(Must(Connect().Lookup(SmallSoftmax())).ascend().template_(), "ArFullLoad");
}

TEST_F(AscendTest, ExceptionsAndTimeoutsCostOnlyTheirCandidates) {
  // Each new worker's first wait is its self-test.
  ScriptBoth(kSync, "0 507035 0 507034 0 0 0 0 0 0 0 0 0 0 0 hang");
  Start();
  const v1::Answer answer = Must(Tune(SmallSoftmax()));
  EXPECT_EQ(answer.search().candidates_failed(), 3);
  EXPECT_THAT(TrialsOf(SmallSoftmax()),
              AllOf(Contains(WithOutcome(v1::OUTCOME_CRASHED, "507035 (core exception)")),
                    Contains(WithOutcome(v1::OUTCOME_TIMED_OUT, "507034 (timeout)")),
                    Contains(WithOutcome(v1::OUTCOME_TIMED_OUT, "watchdog"))));
  EXPECT_THAT(OutputOf("devices"), Not(HasSubstr("set aside")));
}

TEST_F(AscendTest, LackOfMemoryFailsAJobOrOneCandidate) {
  ScriptBoth("aclrtMalloc", "*207001");
  Start();
  EXPECT_THAT(Tune(SmallSoftmax()),
              FailsWith(absl::StatusCode::kResourceExhausted, "out of device memory"));
  ScriptBoth("aclrtMalloc", "0 0 0 207001");  // The flush's buffer, x, y, and a workspace.
  EXPECT_EQ(Must(Tune(SmallSoftmax())).search().candidates_failed(), 1);
  EXPECT_THAT(TrialsOf(SmallSoftmax()),
              Contains(WithOutcome(v1::OUTCOME_LAUNCH_FAILED, "out of device memory")));
}

TEST_F(AscendTest, ASickDeviceIsSetAsideAndNoCandidateIsBlamed) {
  // npu0 fails a candidate and then its own self-test. Later, npu1's memory fails.
  Script(0, kSync, "0 0 0 *507015");
  Start();
  std::map<int, std::future<absl::StatusOr<v1::Answer>>> tunes;
  {
    // While the test holds npu1's lock, npu1 cannot finish a job, so one of two must go to npu0.
    const UniqueFd lock(
        open((folder_ / "tiletune-npu1.lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
    ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
    for (const int rows : {40, 41}) {
      tunes[rows] =
          std::async(std::launch::async, [this, rows] { return Tune(SmallSoftmax(rows)); });
    }
    WaitUntil([&] { return Must(Connect().ListDevices())[0].has_fault(); });
  }
  for (auto& [rows, tune] : tunes) {
    EXPECT_EQ(Must(tune.get()).provenance().device(), "npu1");
    EXPECT_THAT(TrialsOf(SmallSoftmax(rows)),
                AllOf(Not(testing::IsEmpty()), Each(WithOutcome(v1::OUTCOME_OK, ""))));
  }
  EXPECT_THAT(Cli("devices").out, ContainsRegex("npu0 .* set aside .*507015"));
  Script(1, kSync, "0 0 507054");
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(Tune(SmallSoftmax(7)), FailsWith(absl::StatusCode::kUnavailable, "507054"));
  }
  EXPECT_THAT(TrialsOf(SmallSoftmax(7)), testing::IsEmpty());
}

TEST_F(AscendTest, AnUnusableNpuIsAnErrorAndNeverTheCpu) {
  ScriptBoth("aclrtSetDevice", "*507033");
  Start();
  for (const char* target : {"", " --target Ascend910B1"}) {
    const Finished tune = Cli(std::string("tune softmax --shape 4,4") + target);
    EXPECT_EQ(tune.exit_code, 1);
    EXPECT_THAT(tune.err, HasSubstr("507033"));
  }
  EXPECT_EQ(Cli("lookup softmax --shape 4,4 --target Ascend910B1").exit_code, 0);
  EXPECT_EQ(Cli("tune softmax --shape 4,4 --target cpu").exit_code, 0);
  const Finished doctor = Cli("doctor");
  EXPECT_EQ(doctor.exit_code, 1);
  EXPECT_THAT(doctor.out, ContainsRegex("ok +toolkit.*\nfailed +devices .*507033.*\n.*npu-smi"));
}

TEST_F(AscendTest, AFusedKernelThatDoesNotCompileCostsNothing) {
  WriteFile(folder_ / "fused_matmul.asc.fails", "");
  Start();
  const v1::Query query = QueryFor("matmul {m: 16 n: 64 k: 16 activation: ACTIVATION_LEAKY_RELU}");
  EXPECT_EQ(Must(Tune(query)).tiling().matmul().ascend().ring_depth(), 0);
  EXPECT_THAT(TrialsOf(query),
              Contains(WithOutcome(v1::OUTCOME_LAUNCH_FAILED, "error: scripted failure")));
  WriteFile(folder_ / "softmax.asc.fails", "");
  EXPECT_THAT(Tune(SmallSoftmax()),
              FailsWith(absl::StatusCode::kFailedPrecondition, "cannot compile softmax.asc"));
}

TEST_F(AscendTest, ARegisteredKernelIsTunedAndKeyedUnderItsName) {
  Start({"--ascend-kernel", "mine=" + toolkit_ + "/libown_kernel.so"});
  v1::Query query = QueryFor("matmul {m: 20 n: 20 k: 32}");
  query.set_kernel("mine");
  const v1::Answer answer = Must(Tune(query));
  EXPECT_THAT(answer.kernel_version(), testing::MatchesRegex("[0-9a-f]{16}-cann0.0.double"));
  EXPECT_EQ(answer.tiling().matmul().base_k(), 32);
  EXPECT_THAT(TrialsOf(query), AllOf(Contains(WithOutcome(v1::OUTCOME_WRONG_RESULT, "next to")),
                                     Not(Contains(WithOutcome(v1::OUTCOME_LAUNCH_FAILED, "")))));
  EXPECT_EQ(Cli("lookup matmul --m 20 --n 20 --k 32 --require-measured").exit_code, 3);
  EXPECT_THAT(Cli("tune softmax --shape 4 --kernel mine").err, HasSubstr("declares no softmax"));
  EXPECT_THAT(Cli("tune softmax --shape 4 --kernel /x.so").err, HasSubstr("nor registered"));
}

TEST_F(AscendTest, TheVendorIsTimedBesideABuiltInKernel) {
  Start();
  for (const auto& [problem, name] : std::vector<std::pair<std::string, std::string>>{
           {"matmul --m 9 --n 40 --k 70 --dtype i8 --scales channel,token --bias --b-format nz "
            "--activation relu",
            "aclnnQuantMatmulWeightNz"},
           {"matmul --m 9 --n 40 --k 70 --batch 2 --trans-b", "aclnnMatmul"},
           {"softmax --shape 3,20,5 --axis 1", "aclnnSoftmax"}}) {
    const v1::Answer answer = AnswerOf("tune --budget 4m " + problem + " --max-cores 1");
    EXPECT_EQ(answer.search().candidates_failed(), 0) << problem;
    EXPECT_EQ(answer.rival().name(), name);
    EXPECT_GT(answer.rival().time_us(), 0) << answer.rival().failure();
    EXPECT_GE(answer.rival().gain().rounds(), 24);
    EXPECT_THAT(OutputOf("lookup " + problem + " --max-cores 1"),
                ContainsRegex("rival .*" + name + " at "));
    EXPECT_THAT(OutputOf("report"), HasSubstr(name + " at "));
  }
  const std::string bundle = OutputOf("export");
  WriteFile(folder_ / "bundle", bundle);
  OutputOf("forget --all");
  OutputOf("import " + folder_ / "bundle");
  EXPECT_EQ(OutputOf("export"), bundle);
}

TEST_F(AscendTest, AVendorThatFailsCostsOnlyItsComparison) {
  WriteFile(folder_ / "operators_fault", "1");
  Start();
  const v1::Answer answer = AnswerOf("tune --budget 4m softmax --shape 2,16 --max-cores 1");
  EXPECT_EQ(answer.search().candidates_failed(), 0);
  EXPECT_THAT(answer.rival().failure(), HasSubstr("507015"));
  EXPECT_FALSE(answer.rival().has_time_us());
}

TEST_F(AscendTest, TheDoctorsReportSettlesEachQuestionAndNamesNobody) {
  Start({"--tune-devices", "npu1"});
  const std::string file = folder_ / "report.txt";
  // The showcases are too large for the stand-in to finish a search, so the exit code says nothing.
  Process(Command("doctor --budget 3s --report " + file)).Wait(10 * kPatienceSeconds);
  const std::string report = ReadFile(file);
  for (const char* step : {"ok +npu1 +Ascend910B1, 4 cores", "ok +npu1: matmul fused mdl",
                           "s with no entry", "s with a poor entry, under its twin key",
                           "s with .*, deterministic", "npu1: tune matmul 4096x64x7168"}) {
    EXPECT_THAT(report, ContainsRegex(step));
  }
  EXPECT_THAT(report, Not(HasSubstr(HostName())));
}

TEST_F(AscendTest, TheDoctorRunsEveryFamilyOnEveryDevice) {
  Start();
  const Finished doctor = Cli("doctor");
  EXPECT_EQ(doctor.exit_code, 0) << doctor.out;
  for (const char* family :
       {"matmul one_block_per_core norm", "matmul round_robin mdl", "matmul split_k mdl",
        "matmul stream_k mdl", "matmul fused mdl", "softmax ar_small_r", "softmax ar_full_load",
        "softmax ar_recompute", "softmax ara_full_load", "softmax ara_recompute",
        "softmax ara_online"}) {
    EXPECT_THAT(doctor.out, ContainsRegex(absl::StrCat("ok +npu1: ", family, " +matches")));
  }
  EXPECT_THAT(doctor.out, ContainsRegex("ok +npu1: MatMulV3 bank +the operator reads our entry"));
  EXPECT_THAT(doctor.out, ContainsRegex("ok +npu1: QuantBatchMatmulV3 bank +the operator reads"));
  EXPECT_THAT(doctor.out,
              ContainsRegex("absent +MatMulV2 format +the toolkit has no MatMulV2 bank"));
  EXPECT_EQ(Cli("doctor --target Ascend910B4").exit_code, 1);
}

using CheckCommandTest = DaemonTest;

TEST_F(CheckCommandTest, AnswersEachLine) {
  Start();
  const std::string answers =
      Cli("candidates matmul --m 999 --n 4096 --k 4096 --target Ascend910B4 --limit 2 --json").out +
      Cli("lookup softmax --shape 8,151936 --target Ascend950PR_9589 --json").out +
      Cli("lookup softmax --shape 8,9 --json").out;
  WriteFile(folder_ / "legal.jsonl", "\xEF\xBB\xBF" + answers + "\r\n\n");
  const Finished legal = Cli("check --json " + folder_ / "legal.jsonl");
  EXPECT_EQ(legal.exit_code, 0) << legal.err;
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(legal.out, '\n', absl::SkipEmpty())),
              AllOf(testing::SizeIs(4), Each(R"({"legal":true})")));

  WriteFile(folder_ / "mine.jsonl",
            answers +
                R"({"problem": {"matmul": {"m": 64, "n": 64, "k": 64}}, "target": "Ascend910B1", )"
                R"("ascend": {"template": "Norm", "cube_tiling": {"usedCoreNum": 1, )"
                R"("singleCoreM": 64, "singleCoreN": 64, "singleCoreK": 64, "baseM": 40, )"
                R"("baseN": 64, "baseK": 64, "depthA1": 1, "depthB1": 1, "stepM": 1, "stepN": 1, )"
                R"("stepKa": 1, "stepKb": 1, "dbL0A": 2, "dbL0B": 2, "dbL0C": 1}}})");
  const Finished illegal = Cli("check " + folder_ / "mine.jsonl");
  EXPECT_EQ(illegal.exit_code, 3);
  EXPECT_THAT(illegal.out,
              HasSubstr(R"({"legal":false,"violations":["baseM 40 is not a multiple of 16"])"));
  EXPECT_THAT(illegal.err, HasSubstr("1 of 5 tilings illegal, the first on line 5"));
}

TEST_F(CheckCommandTest, BadFilesAreNamedWithTheirLine) {
  Start();
  for (const auto& [contents, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "has no tilings"},
           {"\n{\"problem\": ", "bad.jsonl:2: "},
           {R"({"problem": {"matmul": {"m": 0}}})", "bad.jsonl:1: matmul.m must be at least 1"},
           {std::string("{\0}\0", 4), "not UTF-8"},
           {std::string(2000000, ' '), "longer than the limit"}}) {
    WriteFile(folder_ / "bad.jsonl", contents);
    const Finished finished = Cli("check " + folder_ / "bad.jsonl");
    EXPECT_EQ(finished.exit_code, 2);
    EXPECT_THAT(finished.err, HasSubstr(message));
  }
  EXPECT_THAT(Cli("check " + folder_.path()).err, HasSubstr("Is a directory"));
  EXPECT_THAT(Cli("check " + folder_ / "missing").err, HasSubstr("No such file"));
}

TEST_F(AscendTest, UtilisationThatOurLaunchesCannotExplainMakesARecordProvisional) {
  unsetenv("TILETUNE_ASSUME_QUIET");
  // The double's launches take all of the time, so only a figure above 100% is beyond them.
  ScriptBoth("aclrtGetDeviceUtilizationRate", "*200");
  Start();
  const v1::Answer answer = Must(Tune(SmallSoftmax(), 3));
  EXPECT_TRUE(answer.search().device_busy());
  EXPECT_THAT(TrialsOf(SmallSoftmax()), Each(Property(&v1::Trial::outcome, v1::OUTCOME_DISTURBED)));
}

}  // namespace
}  // namespace tiletune::test
