// A layer's table of tilings, from the warmup that makes it to the programs that it answers.
#include <csignal>

#include "tests/support/records_fixture.h"
#include "tiletune/cache.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;
using testing::SizeIs;

class CoverTest : public RecordsTest {
 protected:
  static v1::Query QueryAt(int m) {
    return QueryFor(absl::StrCat("matmul {m: ", m, " n: 48 k: 40}"));
  }

  // The budget is ample for a loaded machine. A layer this small needs far less of it.
  void Cover(const std::string& rows, const std::string& flags = "") {
    Start();
    const Finished warmup =
        Cli("warmup --cover-m --budget 1s" + File("w.csv", "m,n,k,shape\n" + rows) + flags);
    ASSERT_EQ(warmup.exit_code, 0) << warmup.err;
  }
};

TEST_F(CoverTest, EverySizeIsServedALegalTilingHereAndAfterAnImport) {
  Cover("1|40,48,40,\n,,,2x33\n,,,9x33\n", " --out " + folder_ / "bundle.jsonl");
  int covered = 0;
  for (int m = 1; m <= 40; ++m) {
    const v1::Answer answer = Must(Connect().Lookup(QueryAt(m)));
    if (answer.source() == v1::SOURCE_MEASURED) continue;
    ASSERT_EQ(answer.source(), v1::SOURCE_COVERED) << m;
    EXPECT_FALSE(answer.has_time_us());
    EXPECT_THAT(Must(Connect().Check(answer)).violations(), SizeIs(0)) << m;
    ++covered;
  }
  EXPECT_GT(covered, 20);
  const std::string all = File("all.csv", "m,n,k,shape\n1..40,48,40,\n,,,7x33\n");
  EXPECT_EQ(Cli("lookup --require-measured -f" + all).exit_code, 3);
  EXPECT_EQ(Cli("lookup --require-covered matmul --m 41 --n 48 --k 40").exit_code, 3);
  EXPECT_EQ(Alone("other.db", "lookup --require-covered -f" + all).exit_code, 3);
  EXPECT_EQ(Alone("other.db", "import " + folder_ / "bundle.jsonl").exit_code, 0);
  const Finished gate = Alone("other.db", "lookup --require-covered -f" + all);
  EXPECT_EQ(gate.exit_code, 0) << gate.err;
  OutputOf("report --out " + folder_ / "report.html");
  EXPECT_THAT(ReadFile(folder_ / "report.html"), HasSubstr("<h2>Tables</h2>"));
  OutputOf("forget --all");
  EXPECT_EQ(Must(Connect().Lookup(QueryAt(23))).source(), v1::SOURCE_DEFAULT);
}

TEST_F(CoverTest, ForgettingASizeErasesItsRecordAndOnlyThenItsTable) {
  Cover("1|6,48,40,\n");
  OutputOf("tune --budget 1s matmul --m 6 --n 48 --k 40");
  for (const bool keeps_table : {true, false}) {
    OutputOf("forget matmul --m 6 --n 48 --k 40");
    const v1::Source source = Must(Connect().Lookup(QueryAt(6))).source();
    EXPECT_EQ(source == v1::SOURCE_COVERED, keeps_table);
    EXPECT_NE(source, v1::SOURCE_MEASURED);
  }
}

TEST_F(CoverTest, ImportingTablesThatOverlapLosesNoSize) {
  Cover("1|6,48,40,\n", " --out " + folder_ / "low.jsonl");
  OutputOf("forget --all");
  OutputOf("warmup --cover-m --budget 1s --out " + folder_ / "high.jsonl" +
           File("high.csv", "m,n,k\n5|14,48,40\n"));
  const std::string all = File("all.csv", "m,n,k\n1..14,48,40\n");
  for (const auto& [first, second] : {std::pair("low", "high"), std::pair("high", "low")}) {
    const std::string db = absl::StrCat(first, ".db");
    for (const std::string name : {first, second})
      ASSERT_EQ(Alone(db, "import " + folder_ / (name + ".jsonl")).exit_code, 0);
    const Finished gate = Alone(db, "lookup --require-covered -f" + all);
    EXPECT_EQ(gate.exit_code, 0) << gate.err;
  }
}

TEST_F(CoverTest, AProvisionalRecordWithinATableIsMeasuredAgain) {
  Cover("1|4,48,40,\n");
  v1::ImportRequest request;
  v1::Answer& record = *request.add_records() = Must(Connect().Lookup(QueryAt(3)));
  record.set_source(v1::SOURCE_MEASURED);
  record.set_time_us(1);
  record.mutable_search()->set_device_busy(true);
  ASSERT_EQ(Must(Connect().Import(request)).provisional(), 1);
  const Finished again = Cli("warmup --cover-m --budget 1s --require-quiet" +
                             File("more.csv", "m,n,k\n1|3|4,48,40\n"));
  EXPECT_EQ(again.exit_code, 0) << again.err;
}

TEST_F(CoverTest, ACacheAnswersANewSizeWithoutTheDaemon) {
  Cover("1|20,48,40,\n");
  TilingCache cache(address_, {.timeout_seconds = kPatienceSeconds});
  ASSERT_OK(cache.Preload({QueryAt(1).problem()}));
  Stop(SIGTERM);
  for (int m = 2; m <= 20; ++m) {
    const TilingCache::Handle answer = Must(cache.Get(QueryAt(m).problem()));
    EXPECT_EQ(answer->source(), v1::SOURCE_COVERED);
    EXPECT_EQ(answer->problem().matmul().m(), m);
  }
}

}  // namespace
}  // namespace tiletune::test
