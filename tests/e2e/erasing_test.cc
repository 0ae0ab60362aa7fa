// A command replaces or erases only what its user has clearly asked it to.
#include "tests/support/records_fixture.h"
#include "tiletune/bundle.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

class ErasingTest : public RecordsTest {
 protected:
  static constexpr const char* kProblem = " matmul --m 8 --n 256 --k 256";

  // One problem, for two NPUs and for this host, and here also under a constraint.
  void ImportFleet() {
    Start();
    std::vector<v1::Answer> records = {Record(8, "Ascend910B1", 5), Record(8, "Ascend910B4", 5)};
    for (const char* constraints : {"", "align_n: 32"}) {
      const v1::Query query = QueryFor("matmul {m: 8 n: 256 k: 256}", constraints);
      v1::Answer& record = records.emplace_back(Must(Connect().Lookup(query)));
      record.set_source(v1::SOURCE_MEASURED);
      record.set_time_us(1);
    }
    OutputOf("import" + File("fleet.jsonl", FormatBundle(records)));
  }
};

TEST_F(ErasingTest, AProblemIsForgottenUnderTheKeyThatItIsLookedUpBy) {
  ImportFleet();
  for (const char* more : {"", " --align-n 32", " --target Ascend910B4"}) {
    const size_t before = Stored();
    const std::string words = absl::StrCat(kProblem, more);
    EXPECT_EQ(Cli("lookup --require-measured" + words).exit_code, 0);
    OutputOf("forget" + words);
    EXPECT_EQ(Cli("lookup --require-measured" + words).exit_code, 3);
    EXPECT_EQ(Stored(), before - 1);
  }
  EXPECT_EQ(OutputOf(absl::StrCat("forget --all", kProblem)), "1 forgotten\n");
}

TEST_F(ErasingTest, AnEmptyArgumentIsRefused) {
  ImportFleet();
  for (const char* words : {"forget --op matmul --target ", "forget --all --kernel ",
                            "misses --clear --target ", "export --out ", "backup "}) {
    std::vector<std::string> command = Command(words);
    command.emplace_back("");
    const Finished refused = RunProgram(command);
    EXPECT_EQ(refused.exit_code, 2) << words;
    EXPECT_THAT(refused.err, HasSubstr("is empty")) << words;
  }
  const Finished refused = RunProgram({"/usr/bin/env", "TILETUNE_SERVER=" + address_,
                                       programs_ / "tiletune", "--server", "", "forget", "--all"});
  EXPECT_EQ(refused.exit_code, 2);
  EXPECT_EQ(Stored(), 4);
}

TEST_F(ErasingTest, ABackupReplacesOnlyABackup) {
  ImportFleet();
  const std::string copy = folder_ / "copy.db";
  OutputOf("backup " + copy);
  OutputOf("backup " + copy);
  // Once a daemon has owned the copy, it may hold what no other file does.
  ASSERT_EQ(Alone("copy.db", "import " + folder_ / "fleet.jsonl").exit_code, 0);
  for (const std::string& file : {copy, folder_ / "fleet.jsonl"}) {
    const std::string before = ReadFile(file);
    EXPECT_THAT(Cli("backup " + file).err, HasSubstr("no backup"));
    EXPECT_EQ(ReadFile(file), before);
    OutputOf("backup --force " + file);
  }
}

TEST_F(ErasingTest, OnlyACommandThatStoresCreatesItsDatabase) {
  const std::string kept = File("kept", "text");
  for (const std::string& words : {"backup --force" + kept, "export" + kept, "report --out" + kept,
                                   std::string("forget --all")})
    EXPECT_THAT(Alone("typo.db", words).err, HasSubstr("typo.db does not exist")) << words;
  for (const char* command : {"lookup", "candidates"})
    EXPECT_EQ(Alone("typo.db", absl::StrCat(command, kProblem)).exit_code, 0) << command;
  EXPECT_FALSE(std::filesystem::exists(folder_ / "typo.db"));
  EXPECT_EQ(ReadFile(folder_ / "kept"), "text");
}

TEST_F(ErasingTest, NoOutputReplacesItsOwnInput) {
  const std::string workload = File("w.csv", "m,n,k\n2,2,2\n");
  EXPECT_THAT(Alone("t.db", "warmup" + workload + " --out" + workload).err,
              HasSubstr("is an input"));
  EXPECT_EQ(ReadFile(folder_ / "w.csv"), "m,n,k\n2,2,2\n");
}

}  // namespace
}  // namespace tiletune::test
