// What a model finds under `tiletune run`, by the double of the vendor's loader.
#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "tests/support/fake_npu_test.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Lines are told apart by their baseK: the toolkit's has 16, the user's 32, and ours 64 or 96.
class BankServingTest : public FakeNpuTest {
 protected:
  BankServingTest() {
    const std::filesystem::path root = UseToolkitWithoutCompiler();
    Start({"--tune-devices", "npu0"});
    Put(root / "opp/built-in/data/op", LineFor(16, 16));
  }

  v1::Answer RecordFor(int m, int base_k) const {
    v1::Answer record = AnswerOf(absl::StrCat("lookup matmul --n 160 --k 192 --dtype f16 --m ", m,
                                              " --kernel MatMulV3 --base-k ", base_k));
    record.clear_constraints();
    record.set_source(v1::SOURCE_MEASURED);
    record.set_time_us(9);
    record.set_default_time_us(10);
    return record;
  }

  std::string LineFor(int m, int base_k) const {
    return RecordFor(m, base_k).ascend().bank_entry();
  }

  void Put(const std::string& bank, const std::string& lines) const {
    std::filesystem::create_directories(std::filesystem::path(bank + name_).parent_path());
    WriteFile(bank + name_, lines + "\n");
  }

  void Store(const v1::Answer& record) const {
    WriteFile(bundle_, ToJson(record) + "\n");
    OutputOf("import " + bundle_);
  }

  // Runs a shell's command in the test's folder, with that as its home. $MODEL prints the entries
  // that it finds for an M of 16, 32 and 48.
  Finished Shell(const std::string& script) const {
    return RunProgram({"/usr/bin/env", "-u", "TUNE_BANK_PATH", "-u", "ASCEND_CACHE_PATH", "-C",
                       folder_.path(), "HOME=" + folder_.path(), "TMPDIR=" + folder_.path(),
                       "MODEL=" + SiblingProgram("fake_model").string() + " 16 32 48",
                       "T=" + SiblingProgram("tiletune").string(), "SERVER=" + address_, "sh",
                       "-ec", script});
  }

  std::string name_ = "/" + ascend::BankFileOf(kStockKernel, "Ascend910B1", 4);
  std::string home_bank_ = folder_ / "Ascend/cann/data/aoe/custom/op";
  std::string bundle_ = folder_ / "bundle.jsonl";
};

TEST_F(BankServingTest, AReadOnlyBankIsServedBesideTheUsersAndTheToolkits) {
  Put(home_bank_, LineFor(32, 32));
  Store(RecordFor(48, 64));
  const Finished exported = Cli("export --format cann-bank --out " + folder_ / "ours");
  EXPECT_THAT(exported.out + exported.err,
              AllOf(HasSubstr("tiletune run --bank"), Not(HasSubstr("TUNE_BANK_PATH"))));
  EXPECT_EQ(Shell("$MODEL").out, "16 32 none ");
  EXPECT_EQ(Shell("TUNE_BANK_PATH=ours $MODEL").out, "16 none 64 ");
  EXPECT_EQ(Shell("chmod a-w ours" + name_ + "; TUNE_BANK_PATH=ours $MODEL").out,
            "none none none ");

  for (const char* command :
       {"$T run --bank ours", "TUNE_BANK_PATH=ours $T run", "$T run --bundle bundle.jsonl",
        "$T --db tilings.db run", "$T --server $SERVER run"}) {
    const Finished run = Shell(std::string(command) + " -- $MODEL");
    EXPECT_EQ(run.out, "16 32 64 ") << command;
    EXPECT_EQ(run.err, "") << command;
  }
  EXPECT_EQ(ReadFile(home_bank_ + name_), LineFor(32, 32) + "\n");
}

TEST_F(BankServingTest, TheUsersBankIsTheOneThatTheLoaderWouldHaveRead) {
  Store(RecordFor(48, 64));
  Put(home_bank_, LineFor(32, 32));
  Put(folder_ / "cache/aoe_data", LineFor(32, 48));
  // A ConfigMap is mounted as links to read-only files.
  Put(folder_ / "map/..data", LineFor(32, 96) + "\n{\"id\":");
  WriteFile(folder_ / "map/..data/Ascend910B1/conv.json", "of another operator");
  Shell("ln -s ..data/Ascend910B1 map; chmod a-w map" + name_);
  const std::string run = " $T run --bundle bundle.jsonl -- ";
  EXPECT_EQ(Shell("ASCEND_CACHE_PATH=cache" + run + "$MODEL").out, "16 48 64 ");
  const Finished named = Shell("TUNE_BANK_PATH=map ASCEND_CACHE_PATH=cache" + run +
                               "sh -c '$MODEL; cat $TUNE_BANK_PATH/Ascend910B1/conv.json'");
  EXPECT_EQ(named.out, "16 96 64 of another operator");
  EXPECT_THAT(named.err, HasSubstr("1 damaged lines are not served"));
  EXPECT_EQ(Shell("TUNE_BANK_PATH=map $T run -- $MODEL").out, "16 96 none ");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "loader"));
  EXPECT_EQ(Shell("$T run -- sh -c 'echo ${TUNE_BANK_PATH-unset}'").out, "unset\n");
}

TEST_F(BankServingTest, OnlyOurOwnLinesAreEverReplaced) {
  const std::string other_key = absl::StrReplaceAll(
      LineFor(48, 32), {{R"("reserved_params3":0)", R"("reserved_params3":1)"}});
  Put(home_bank_, LineFor(32, 32) + "\n" + other_key);
  Store(RecordFor(32, 64));
  const Finished run = Shell("$T run --bundle bundle.jsonl -- $MODEL");
  EXPECT_EQ(run.out, "16 32 none ");
  EXPECT_THAT(run.err, HasSubstr("1 tuned entries are not served"));

  for (const int base_k : {64, 96}) {
    OutputOf("forget --all");
    Store(RecordFor(32, base_k));
    Store(RecordFor(48, base_k));
    EXPECT_THAT(Cli("export --format cann-bank --out " + home_bank_).err,
                HasSubstr("1 entries were not written"));
    EXPECT_THAT(LinesOf(ReadFile(home_bank_ + name_)),
                ElementsAre(LineFor(32, 32), other_key, LineFor(48, base_k)));
  }
}

TEST_F(BankServingTest, WhatTheCommandWritesToItsBankIsKept) {
  Store(RecordFor(48, 64));
  EXPECT_THAT(
      Shell("$T run --bundle bundle.jsonl -- sh -c 'echo new >$TUNE_BANK_PATH/Ascend910B1/aoe'")
          .err,
      HasSubstr("is kept in"));
  EXPECT_EQ(Shell("$T run --bundle bundle.jsonl -- true; cat tiletune-run-*/Ascend910B1/aoe; "
                  "ls -d tiletune-run-* | wc -l")
                .out,
            "new\n1\n");
}

TEST_F(BankServingTest, AnEntryThatIsIllegalOrOfAnotherToolkitIsNotServed) {
  Put(home_bank_, LineFor(32, 32));
  v1::Answer illegal = RecordFor(48, 64);
  illegal.mutable_ascend()->set_bank_entry(
      absl::StrReplaceAll(LineFor(48, 64), {{R"("baseK":64)", R"("baseK":65)"}}));
  v1::Answer older = RecordFor(48, 64);
  older.set_kernel_version("cann8.1");
  // The link is how a Python process says that `run` has reached it.
  const std::string gate =
      "$T run --bundle bundle.jsonl --require-tuned -- sh -c 'ln -s python $TILETUNE_RUN/python'";
  for (const auto& [text, message] :
       {std::pair(ToJson(illegal), "1 records of"),
        {ToJson(older), "tuned for cann8.1, and this host has cann0.0.double"},
        {ToJson(older).substr(0, 900), "get no stored entries"}}) {
    WriteFile(bundle_, text);
    const Finished run = Shell("$T run --bundle bundle.jsonl -- $MODEL");
    EXPECT_EQ(run.out, "16 32 none ");
    EXPECT_THAT(run.err, HasSubstr(message));
    EXPECT_EQ(Shell(gate).exit_code, 3) << message;
  }
  WriteFile(bundle_, ToJson(RecordFor(48, 64)));
  EXPECT_EQ(Shell(gate).exit_code, 0);
  const Finished mistyped = Shell("$T run --bank nowhere -- $MODEL");
  EXPECT_EQ(mistyped.exit_code, 2);
  EXPECT_THAT(mistyped.err, HasSubstr("nowhere is no bank"));
}

TEST_F(BankServingTest, RecordedMatmulsAreTunedAndThenServed) {
  Put(home_bank_, LineFor(32, 32));
  const auto shape = [](const char* problem) {
    return absl::StrCat(R"({"calls":3,"query":{"target":"Ascend910B1","problem":)", problem,
                        "}}\n");
  };
  WriteFile(folder_ / "seen", shape(R"({"matmul":{"m":48,"n":160,"k":192,"dtype":"DTYPE_F16"}})") +
                                  shape(R"({"softmax":{"shape":[2,9]}})"));
  const Finished tuned = Shell(
      "$T --db new.db run --tune --out new.jsonl -- sh -c 'cp seen $TILETUNE_RUN_RECORD/1.shapes'");
  ASSERT_EQ(tuned.exit_code, 0) << tuned.err;
  EXPECT_THAT(tuned.err, HasSubstr("the banks reach 50.0%"));
  v1::Answer record;
  ASSERT_OK(ParseJson(ReadFile(folder_ / "new.jsonl"), record));
  EXPECT_EQ(record.kernel(), kStockKernel);
  EXPECT_GT(record.gain().low(), 1);
  EXPECT_EQ(Shell("$T run --bundle new.jsonl -- $MODEL").out,
            absl::StrCat("16 32 ", record.tiling().matmul().base_k(), " "));
}

TEST_F(BankServingTest, RanksWaitForTheDatabaseAndTuneOneMatmulForEachEntry) {
  const auto shape = [](const char* target, int m, int calls) {
    return absl::StrFormat(R"({"calls":%d,"query":{"target":"%s","problem":{"matmul":)"
                           R"({"m":%d,"n":160,"k":192,"dtype":"DTYPE_F16"}}}})"
                           "\n",
                           calls, target, m);
  };
  WriteFile(folder_ / "seen", shape("Ascend910B1", 33, 1) + shape("Ascend910B1", 40, 5) +
                                  shape("Ascend910B1", 47, 2) + shape("Ascend950PR_9599", 48, 2));
  const std::string rank =
      "$T --db new.db run --tune -- sh -c 'cp seen $TILETUNE_RUN_RECORD/1.shapes'";
  const Finished tuned = Shell(rank + " & " + rank + "; wait $!; $T --db new.db export new.jsonl");
  ASSERT_EQ(tuned.exit_code, 0) << tuned.err;
  EXPECT_THAT(tuned.err, AllOf(HasSubstr("2 recorded matmuls share"),
                               HasSubstr("Ascend950PR_9599 reads no bank")));
  EXPECT_THAT(LinesOf(ReadFile(folder_ / "new.jsonl")), ElementsAre(HasSubstr(R"("m":40,)")));
}

TEST_F(BankServingTest, WithoutAnNpuOnlyStoredRecordsMakeABank) {
  WriteFile(bundle_, ToJson(RecordFor(48, 64)) + "\n");
  WriteFile(folder_ / "w.csv", "m,n,k,dtype,kernel\n48,160,192,f16,MatMulV3\n");
  const std::string cli = "ASCEND_HOME_PATH=/none $T --db cpu.db ";
  for (const char* target : {"", " --target Ascend910B1"}) {
    const Finished warmup = Shell(cli + "warmup w.csv --bank-out bank" + target);
    EXPECT_NE(warmup.exit_code, 0);
    EXPECT_THAT(warmup.err, AllOf(HasSubstr("no NPU"), Not(HasSubstr("cannot reach"))));
  }
  const Finished empty = Shell(cli + "export --format cann-bank --out bank");
  EXPECT_EQ(empty.exit_code, 2);
  EXPECT_THAT(empty.err, HasSubstr("there is no record of MatMulV3"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "bank"));
  Shell(cli + "import bundle.jsonl; " + cli + "warmup w.csv --bank-out bank --target Ascend910B1");
  EXPECT_THAT(ReadFile(folder_ / "bank/" + ascend::BankFileOf(kStockKernel, "Ascend910B1", 24)),
              HasSubstr(R"("baseK":64)"));
}

}  // namespace
}  // namespace tiletune::test
