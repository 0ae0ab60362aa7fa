// The seams: the operator, stock operator and back end of support/toy, through the real programs.
#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/system.h"
#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

std::vector<std::string> LinesOf(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

int BlockOf(const v1::Tiling& tiling) {
  return tiling.named().settings().empty() ? 0 : tiling.named().settings(0).value();
}

class ToyTest : public DaemonTest {
 protected:
  ToyTest() { programs_ = SiblingProgram("../toy"); }

  v1::Answer AnswerOf(const std::string& arguments) const {
    v1::Answer answer;
    EXPECT_OK(ParseJson(OutputOf(arguments + " --json"), answer));
    return answer;
  }

  void RestartWithEmptyDatabase() {
    Stop(SIGTERM);
    db_ = folder_ / "other.db";
    Start();
  }
};

TEST_F(ToyTest, AnAddedOperatorIsTunedStoredBorrowedAndExported) {
  Start();
  EXPECT_EQ(BlockOf(AnswerOf("lookup shift --rows 8 --columns 40").tiling()), 4);
  EXPECT_THAT(OutputOf("tune shift --rows 8 --columns 40 --budget 4m"),
              AllOf(HasSubstr("shift rows=8 columns=40"), HasSubstr("block=16"),
                    HasSubstr("G additions/s"), HasSubstr("4.00x over the default"),
                    HasSubstr("7 of 7 candidates"), HasSubstr("2 failed")));
  EXPECT_THAT(
      OutputOf("trials shift --rows 8 --columns 40"),
      AllOf(HasSubstr("y[7,39] is wrong"), HasSubstr("the toy compiler ran out of registers")));

  Stop(SIGTERM);
  Start();
  EXPECT_EQ(AnswerOf("lookup shift --columns 40 --rows 8").source(), v1::SOURCE_MEASURED);
  const v1::Answer borrowed = AnswerOf("lookup shift --rows 12 --columns 40");
  EXPECT_EQ(borrowed.source(), v1::SOURCE_BORROWED);
  EXPECT_EQ(BlockOf(borrowed.tiling()), 16);
  EXPECT_EQ(AnswerOf("lookup shift --rows 800 --columns 40").source(), v1::SOURCE_DEFAULT);
  EXPECT_THAT(OutputOf("report"),
              AllOf(HasSubstr("block=16"), HasSubstr("no picture of its split")));
  EXPECT_EQ(OutputOf("export --op matmul"), "");

  const std::string bundle = OutputOf("export --op shift");
  WriteFile(folder_ / "bundle.jsonl", bundle);
  RestartWithEmptyDatabase();
  EXPECT_THAT(OutputOf("import " + folder_ / "bundle.jsonl"), HasSubstr("1 added"));
  EXPECT_EQ(OutputOf("export"), bundle);
}

TEST_F(ToyTest, AnAddedOperatorHasCsvColumnsAndItsMissesAreAWorkload) {
  Start();
  WriteFile(folder_ / "shapes.csv", "Rows;Columns\n2|64;10\n");
  EXPECT_EQ(Cli("lookup --require-measured -f " + folder_ / "shapes.csv").exit_code, 3);
  WriteFile(folder_ / "misses.csv", OutputOf("misses"));
  EXPECT_THAT(Cli("sweep " + folder_ / "misses.csv").err, HasSubstr("2 tuned, 0 failed"));
  EXPECT_EQ(Cli("lookup --require-measured -f " + folder_ / "shapes.csv").exit_code, 0);
}

TEST_F(ToyTest, BadProblemsOfAnAddedOperatorNameTheirCause) {
  Start();
  for (const auto& [command, message] : std::vector<std::pair<std::string, std::string>>{
           {"lookup shift --rows 0 --columns 4", "shift.rows must be at least 1"},
           {"lookup shift --rows 2000000000 --columns 2000000000", "above the limit"},
           {"lookup shift --rows 4 --columns 4 --target cpu",
            "a CPU target has no kernel for shift"},
           {"lookup shift --rows 4 --columns 4 --target Ascend910B1",
            "an Ascend target has no kernel"},
           {"tune shift --rows 4 --columns 4000 --kernel toystock", "takes only narrow shifts"},
           {"list --op scale", "must be matmul, softmax, custom or shift"}}) {
    const Finished finished = Cli(command);
    EXPECT_EQ(finished.exit_code, 2) << command;
    EXPECT_THAT(finished.err, HasSubstr(message));
  }
  EXPECT_THAT(Connect().Lookup(QueryFor(R"(named {op: "shift" sizes {name: "rows" value: 1}
      sizes {name: "columns" value: 1} sizes {name: "rows" value: 2}})")),
              IsInvalid("once each"));
}

TEST_F(ToyTest, ADaemonThatLacksAnOperatorKeepsAndExportsItsRecords) {
  Start();
  OutputOf("tune shift --rows 8 --columns 40");
  const std::string bundle = OutputOf("export");
  Stop(SIGTERM);
  programs_ = SiblingProgram("");
  Start();
  EXPECT_EQ(OutputOf("export"), bundle);
  EXPECT_THAT(OutputOf("list"), HasSubstr("shift rows=8 columns=40"));
  EXPECT_THAT(Connect().Lookup(QueryFor(R"(named {op: "shift"})")),
              IsInvalid("must hold a matmul, a softmax or a custom"));
}

TEST_F(ToyTest, AnAddedStockOperatorIsTunedStoredBorrowedAndWrittenToABank) {
  Start();
  const std::string file = folder_ / "bank/toy/ToyStock.bank";
  std::filesystem::create_directories(folder_ / "bank/toy");
  WriteFile(file, "5005 1\n");
  WriteFile(folder_ / "shapes.csv", "op,rows,columns\nshift,1|8|64,40\nshift,8,4000\n");
  const Finished warmup =
      Cli("warmup " + folder_ / "shapes.csv" + " --kernel toystock --bank-out " + folder_ / "bank");
  ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
  EXPECT_THAT(warmup.err, AllOf(HasSubstr("skipped 1 of the problems: ToyStock takes only narrow"),
                                HasSubstr("no entry for shift rows=1 columns=40")));
  EXPECT_THAT(LinesOf(ReadFile(file)), ElementsAre("5005 1", "8040 16", "64040 16"));

  const v1::Answer record = AnswerOf("lookup shift --rows 8 --columns 40 --kernel ToyStock");
  EXPECT_EQ(record.source(), v1::SOURCE_MEASURED);
  EXPECT_NEAR(record.gain().ratio(), 8, 1e-9);
  const v1::Answer borrowed = AnswerOf("lookup shift --rows 9 --columns 40 --kernel ToyStock");
  EXPECT_EQ(borrowed.source(), v1::SOURCE_BORROWED);
  EXPECT_EQ(borrowed.ascend().bank_entry(), "9040 16");

  WriteFile(folder_ / "bundle.jsonl", OutputOf("export"));
  RestartWithEmptyDatabase();
  EXPECT_THAT(OutputOf("import " + folder_ / "bundle.jsonl"), HasSubstr("3 added"));
  OutputOf("export --format cann-bank --out " + folder_ / "second");
  EXPECT_THAT(LinesOf(ReadFile(folder_ / "second/toy/ToyStock.bank")),
              UnorderedElementsAre("8040 16", "64040 16"));
}

TEST_F(ToyTest, AnAddedStockOperatorsBankSeedsItsSearch) {
  std::filesystem::create_directories(folder_ / "seeds");
  WriteFile(folder_ / "seeds/ToyStock.bank", "16040 8\n");
  Start({"--seed-bank", folder_ / "seeds"});
  OutputOf("tune shift --rows 8 --columns 40 --kernel ToyStock");
  const std::vector<std::string> trials =
      LinesOf(OutputOf("trials shift --rows 8 --columns 40 --kernel ToyStock"));
  ASSERT_GT(trials.size(), 4);
  EXPECT_THAT(trials[1], HasSubstr("the kernel's own choice"));
  EXPECT_THAT(trials[2], AllOf(HasSubstr("control"), HasSubstr("block=1")));
  EXPECT_THAT(trials[3], HasSubstr("block=8"));
}

}  // namespace
}  // namespace tiletune::test
