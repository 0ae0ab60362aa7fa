// From a profile to a knowledge bank, over the double of the stock operator in support/fake_cann.
#include <csignal>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "api/json.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "tests/support/fake_npu_test.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::SizeIs;

// The first two share a key, the last matmul is MatMulV2's, which this toolkit does not
// confirm, and no bank
// takes a softmax.
constexpr const char* kProfile =
    "Op Name,OP Type,Task Duration(us),Input Shapes,Input Data Types,Input Formats,Output Shapes,"
    "Output Data Types\n"
    R"(a,MatMulV3,90,"""3,256;200,256""",FLOAT16;FLOAT16,ND;ND,"""3,200""",FLOAT16
b,MatMulV3,80,"""7,256;200,256""",DT_BF16;DT_BF16,ND;ND,"""7,200""",DT_BF16
c,MatMulV3,70,"""32,1024;48,1024""",FLOAT;FLOAT,ND;ND,"""32,48""",FLOAT
d,MatMulV3,60,"""128,80;128,96;96""",DT_BF16;DT_BF16;FLOAT,ND;ND;ND,"""80,96""",DT_BF16
e,MatMulV3,50,"""20,192;192,160""",FLOAT16;FLOAT16,ND;ND,"""20,160""",FLOAT16
f,MatMulV2,40,"""40,32;64,32""",FLOAT16;FLOAT16,ND;ND,"""40,64""",FLOAT16
g,SoftmaxV2,1,"""2,3,9""",FLOAT16,NCL,"""2,3,9""",FLOAT16
)";

constexpr const char* kProblem = " matmul --m 20 --n 160 --k 192 --dtype f16 --kernel MatMulV3";

class BankTest : public FakeNpuTest {
 protected:
  static v1::Query Query() {
    v1::Query query = QueryFor("matmul {m: 20 n: 160 k: 192 dtype: DTYPE_F16}");
    query.set_kernel(kStockKernel);
    return query;
  }

  std::string bank_ = folder_ / "it's";
  std::string file_ = bank_ + "/" + ascend::BankFileOf(kStockKernel, "Ascend910B1", 4);
};

TEST_F(BankTest, WarmupTurnsAProfileIntoABank) {
  Start({"--tune-devices", "npu0"});
  WriteFile(folder_ / "op_summary.csv", kProfile);
  const std::string foreign = R"({"id": 7, "op": "Conv2D", "knowledge": {"x": 1.50}})";
  std::filesystem::create_directories(std::filesystem::path(file_).parent_path());
  WriteFile(file_, foreign + "\r\n");
  const std::string command = "warmup " + folder_ / "op_summary.csv" + " --bank-out " + bank_;
  const Finished warmup = Cli(command);
  ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
  EXPECT_THAT(
      warmup.err,
      AllOf(HasSubstr("skipped 1 of the problems: MatMulV3 has no softmax"),
            HasSubstr(
                "has not confirmed MatMulV2's format; see `tiletune doctor` (10.2% of the time)"),
            HasSubstr("the banks reach 89.5% of the profile's time"),
            HasSubstr("they cannot reach 10.5%")));
  EXPECT_THAT(warmup.err, HasSubstr("run --bank '" + folder_.path() + R"(/it'\''s' -- )"));
  const std::string written = ReadFile(file_);
  EXPECT_THAT(LinesOf(written), AllOf(SizeIs(5), Contains(foreign)));
  EXPECT_THAT(written, HasSubstr(R"("tilingEnable":4)"));
  EXPECT_THAT(LinesOf(ReadFile(folder_ / "banks")), Contains("4")) << "entries in one start";

  for (const std::string& line : LinesOf(Cli("list --json").out)) {
    v1::Answer record;
    ASSERT_OK(ParseJson(line, record));
    EXPECT_TRUE(record.has_gain());
    EXPECT_LT(record.time_us(), record.default_time_us());
    EXPECT_EQ(record.search().candidates_failed(), 0);
    EXPECT_EQ(record.kernel_version(), "cann0.0.double");
  }

  // Nothing is launched again, and the same bank comes from the records on any route.
  const std::string starts = ReadFile(folder_ / "banks");
  EXPECT_EQ(Cli(command + " --out " + folder_ / "bundle.jsonl").exit_code, 0);
  EXPECT_EQ(Cli("forget --all").exit_code, 0);
  EXPECT_EQ(Cli("import " + folder_ / "bundle.jsonl").exit_code, 0);
  EXPECT_EQ(Cli("export --format cann-bank --out " + bank_).exit_code, 0);
  EXPECT_EQ(ReadFile(file_), written);
  EXPECT_EQ(ReadFile(folder_ / "banks"), starts);
}

TEST_F(BankTest, ATableBecomesTheLinesOfEveryKeyInIt) {
  Start({"--tune-devices", "npu0"});
  WriteFile(folder_ / "w.csv", "m,n,k,dtype,kernel\n16|96,160,192,f16,MatMulV3\n");
  const Finished warmup = Cli("warmup --cover-m " + folder_ / "w.csv" + " --bank-out " + bank_);
  ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
  // Each multiple of 16 has a key, and so have the sizes below it that round up to it.
  EXPECT_THAT(LinesOf(ReadFile(file_)), SizeIs(11));
}

TEST_F(BankTest, AW8A8ProfileBecomesABankUnderEitherCodeOfBf16) {
  WriteFile(
      folder_ / "profile.csv",
      R"(Type|Duration(us)|Input Shapes|Input Data Types|Input Formats|Output Shapes|Output Data Types
QuantBatchMatmulV3|40|6,256;16,16,16,32;512;512|INT8;INT8;FLOAT;INT32|ND;FRACTAL_NZ;ND;ND|6,512|DT_BF16
QuantBatchMatmulV3|30|20,200;300,200;300;20|INT8;INT8;FLOAT;FLOAT|ND;ND;ND;ND|20,300|FLOAT16
QuantBatchMatmulV3|20|33,128;128,256;256|INT8;INT8;UINT64|ND;ND;ND|33,256|FLOAT16
QuantBatchMatmulV3|10|300,64;64,96;96|INT8;INT8;FLOAT|ND;ND;ND|300,96|DT_BF16
)");
  Start({"--tune-devices", "npu0"});
  for (const char* code : {"1", "27"}) {
    WriteFile(folder_ / "bf16_code", code);
    const Finished warmup =
        Cli("warmup --force " + folder_ / "profile.csv" + " --bank-out " + bank_);
    ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
    EXPECT_THAT(
        warmup.err,
        AllOf(HasSubstr("reach 90.0% of the profile's time, and have a faster entry for 90.0%"),
              HasSubstr("no entry for matmul 300x96x64")));
    EXPECT_THAT(
        LinesOf(ReadFile(bank_ + "/" + ascend::BankFileOf("QuantBatchMatmulV3", "Ascend910B1", 4))),
        AllOf(SizeIs(4), Contains(HasSubstr(R"("out_dtype":27)"))));
    EXPECT_THAT(OutputOf("list --json"),
                testing::Not(ContainsRegex(R"("candidates_failed":[1-9])")));
  }
}

TEST_F(BankTest, NzWeightsGetAnEntryOfTheirOwn) {
  Start();
  const v1::Answer answer =
      AnswerOf(std::string("tune") + kProblem + " --b-format nz --trans-b --bias");
  EXPECT_THAT(answer.ascend().bank_entry(), HasSubstr(R"("b_format":29)"));
  EXPECT_GT(answer.gain().low(), 1);
  EXPECT_EQ(answer.search().candidates_failed(), 0);
}

TEST_F(BankTest, MatMulV2IsTunedOnlyOnceTheToolkitsOwnBankHasConfirmedItsFormat) {
  const std::string problem = " matmul --m 40 --n 640 --k 48 --dtype f16 --kernel MatMulV2";
  const std::filesystem::path shipped = UseToolkitWithoutCompiler() / "opp/built-in/data/op" /
                                        ascend::BankFileOf("MatMulV2", "Ascend910B3", 20);
  std::filesystem::create_directories(shipped.parent_path());
  Start();
  const std::string line = AnswerOf("lookup --target Ascend910B3" + problem).ascend().bank_entry();
  for (const char* field : {"k_al1", "n_cub", "aub_double_num", "reserved_params6"}) {
    WriteFile(shipped, absl::StrReplaceAll(line, {{field, "renamed"}}));
    Stop(SIGTERM);
    Start();
    EXPECT_THAT(Cli("tune" + problem).err, HasSubstr("has not confirmed the format"));
  }
  WriteFile(shipped, "{}\n" + line);
  Stop(SIGTERM);
  Start();

  // The gates take both problems for MatMulV2's, but the double gives it only the first.
  WriteFile(folder_ / "shapes.csv", "m,n,k,dtype\n40,640,48,f16\n20,160,192,f16\n");
  const std::string command = "warmup " + folder_ / "shapes.csv" + " --bank-out " + bank_;
  const Finished warmup = Cli(command + " --out " + folder_ / "bundle");
  ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
  EXPECT_THAT(warmup.err,
              AllOf(HasSubstr("the banks reach 100.0%"), testing::Not(HasSubstr("no entry for"))));
  EXPECT_THAT(LinesOf(ReadFile(file_)), testing::ElementsAre(HasSubstr(R"("k":192)")));
  EXPECT_THAT(LinesOf(ReadFile(bank_ + "/" + ascend::BankFileOf("MatMulV2", "Ascend910B1", 4))),
              testing::ElementsAre(HasSubstr(R"("k":48)")));
  const std::string starts = ReadFile(folder_ / "banks");
  OutputOf("forget --all");
  OutputOf("import " + folder_ / "bundle");
  OutputOf(command);
  EXPECT_EQ(ReadFile(folder_ / "banks"), starts);

  // Either spelling of the key of NZ weights finds the entry.
  for (const char* undoubled : {"0", "1"}) {
    WriteFile(folder_ / "nz_undoubled", undoubled);
    EXPECT_GT(AnswerOf("tune --force" + problem + " --b-format nz").gain().low(), 1) << undoubled;
  }
}

TEST_F(BankTest, AProfilesBudgetGoesWhereTimeCouldBeSaved) {
  // The first problem takes more time in all, but no call of it can be any faster.
  std::string profile =
      "Type|Duration(us)|Input Shapes|Input Data Types|Input Formats|Output Shapes|Output Data "
      "Types\n";
  for (int i = 0; i < 100; ++i) profile += "MatMulV3|4|16,64;64,32|FLOAT;FLOAT|ND;ND|16,32|FLOAT\n";
  WriteFile(folder_ / "profile.csv",
            profile + "MatMulV3|50|16,64;64,48|FLOAT;FLOAT|ND;ND|16,48|FLOAT\n");
  Start({"--tune-devices", "npu0"});
  const std::string flags = " --kernel MatMulV3 --max-cores 1 --base-m 16 --base-n 16 --base-k 64";
  OutputOf("sweep --total-budget 30m " + folder_ / "profile.csv" + flags);
  const auto budget = [&](int n) {
    return AnswerOf(absl::StrCat("lookup matmul --m 16 --k 64 --n ", n, flags))
        .search()
        .budget_seconds();
  };
  EXPECT_GT(budget(48), 5 * budget(32));

  const Finished headroom =
      RunProgram({"tiletune", "headroom", folder_ / "profile.csv", "--target", "ascend910b1"});
  EXPECT_THAT(headroom.out,
              ContainsRegex("ROUTE\nmatmul 16x48x64 f32 +1 +50.0 us +4.8.* us +launch +10.42x .* "
                            "10.0% +MatMulV3 bank\nmatmul 16x32x64 .* none\n"));
  EXPECT_THAT(headroom.err,
              HasSubstr("at most 10.0% of the profile's 450.0 us could be saved. That is a bound"));
}

TEST_F(BankTest, AnIgnoredEntryIsReportedAndGainsNothing) {
  Start();
  const std::string problem = " matmul --m 40 --n 64 --k 32 --kernel matmulv3";
  EXPECT_THAT(Cli("tune" + problem).out, HasSubstr("does not read the bank for this problem"));
  const v1::Answer record = AnswerOf("lookup" + problem);
  EXPECT_TRUE(IsNoEntry(record.tiling()));
  EXPECT_FALSE(record.has_gain() || record.has_ascend());
  EXPECT_THAT(LinesOf(ReadFile(folder_ / "banks")), SizeIs(3));
  EXPECT_EQ(Cli("export --format cann-bank --out " + bank_).exit_code, 0);
  EXPECT_TRUE(std::filesystem::is_empty(bank_));
  EXPECT_THAT(Cli("report").out, HasSubstr("The operator chooses the split"));
  EXPECT_EQ(AnswerOf("lookup matmul --m 48 --n 64 --k 32 --kernel MatMulV3").source(),
            v1::SOURCE_DEFAULT);
}

TEST_F(BankTest, ASeedIsTriedFirstAndAWrongOneNeverWins) {
  Start();
  v1::Answer seed = AnswerOf(std::string("lookup") + kProblem);
  seed.mutable_tiling()->mutable_matmul()->set_base_k(80);
  const BankKey key = BankKey::Of(seed.problem().matmul());
  const BankEntry entry = {.key = key, .knowledge = BankKnowledge::Of(key, seed.tiling().matmul())};
  WriteFile(folder_ / "aoe.json", entry.ToLine());
  WriteFile(folder_ / "bad_base_k", "80");
  Stop(SIGTERM);
  Start({"--seed-bank", folder_ / "aoe.json"});
  EXPECT_EQ(AnswerOf(std::string("lookup") + kProblem).source(), v1::SOURCE_DEFAULT);

  const v1::Answer tuned = AnswerOf(std::string("tune") + kProblem);
  const std::vector<v1::Trial> trials = TrialsOf(Query());
  ASSERT_GT(trials.size(), 3);
  EXPECT_EQ(trials[1].stage(), v1::STAGE_CONTROL);
  EXPECT_EQ(trials[2].tiling().matmul().base_k(), 80);
  EXPECT_EQ(trials[2].outcome(), v1::OUTCOME_WRONG_RESULT);
  EXPECT_NE(tuned.tiling().matmul().base_k(), 80);
  EXPECT_GT(tuned.gain().low(), 1);

  const v1::Answer measured =
      AnswerOf(absl::StrCat("measure", kProblem, " --tiling ", ToShortJson(tuned.tiling())));
  EXPECT_NEAR(measured.gain().ratio(), tuned.gain().ratio(), 0.01);
}

TEST_F(BankTest, ATotalBudgetReachesTheProblemsBeyondTheFirstCohort) {
  Start({"--tune-devices", "npu0"});
  WriteFile(folder_ / "shapes.csv", "m,n,k,weight\n16..256+16,32,64,1000\n16,48|64,64,1\n");
  const std::string flags = " --kernel MatMulV3 --max-cores 1 --base-m 16 --base-n 16 --base-k 64";
  const Finished sweep = Cli("sweep --total-budget 30m " + folder_ / "shapes.csv" + flags);
  EXPECT_THAT(sweep.err, HasSubstr("18 tuned, 0 failed"));
  EXPECT_GT(AnswerOf("lookup matmul --m 16 --n 64 --k 64" + flags).search().budget_seconds(), 5);
}

TEST_F(BankTest, AFaultyDeviceHandsOverItsCohort) {
  WriteFile(folder_ / "0.aclrtSynchronizeStreamWithTimeout", "0 0 0 0 0 0 0 0 *507053");
  Start();
  WriteFile(folder_ / "shapes.csv", "m,n,k\n16,64,128\n32,64,128\n48,64,128\n");
  const Finished sweep = Cli("sweep --kernel MatMulV3 " + folder_ / "shapes.csv");
  EXPECT_THAT(sweep.err, HasSubstr("3 tuned, 0 failed"));
  EXPECT_THAT(Cli("devices").out, ContainsRegex("npu0 .* set aside"));
}

TEST_F(BankTest, BadRequestsNameTheirCauseAndADamagedBankIsLeftAlone) {
  Start();
  for (const auto& [command, message] : std::vector<std::pair<std::string, std::string>>{
           {"tune matmul --m 8 --n 8 --k 9 --kernel MatMulV3", "K is a multiple of 16"},
           {"lookup matmul --m 8 --n 8 --k 8 --batch 2 --kernel MatMulV3", "has no batch"},
           {"export --format cann-bank", "needs a folder"},
           {"export --format cann-bank --kernel ascend_matmul -o " + bank_, "--kernel MatMulV3"}}) {
    const Finished finished = Cli(command);
    EXPECT_EQ(finished.exit_code, 2) << command;
    EXPECT_THAT(finished.err, HasSubstr(message));
  }
  EXPECT_THAT(Cli(std::string("tune --budget 1ms") + kProblem).err, HasSubstr("a longer budget"));
  ASSERT_EQ(Cli(std::string("tune") + kProblem).exit_code, 0);
  std::filesystem::create_directories(std::filesystem::path(file_).parent_path());
  WriteFile(file_, "{}\n{\"id\":");
  EXPECT_THAT(Cli("export --format cann-bank --out " + bank_).err,
              HasSubstr("kb.json:2: bad JSON"));
  EXPECT_EQ(ReadFile(file_), "{}\n{\"id\":");
}

}  // namespace
}  // namespace tiletune::test
