#include "server/cover/layer_cover.h"

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

// Tuning gives the default tiling, until the budget ends at a given M. No comparison can run.
class JobsUpTo final : public CoverJobs {
 public:
  JobsUpTo(const Catalog& catalog, int most_rows, int slow_starts = 0)
      : catalog_(catalog), most_rows_(most_rows), slow_starts_(slow_starts) {}

  absl::StatusOr<v1::Answer> Tune(const v1::Query& key, std::optional<double> /*budget*/) override {
    if (slow_starts_-- > 0 || key.problem().matmul().m() > most_rows_)
      return absl::DeadlineExceededError("no time");
    const auto space = Must(catalog_.MakeSpace(key));
    return space->MakeAnswer(key, v1::SOURCE_MEASURED, Must(space->Default()));
  }
  absl::StatusOr<std::vector<v1::Trial>> Compare(const v1::Query& /*key*/,
                                                 const std::vector<v1::Tiling>& /*contenders*/,
                                                 std::optional<double> /*budget*/) override {
    return absl::DeadlineExceededError("no time");
  }
  bool IsFatal(const absl::Status& /*error*/) const override { return false; }
  double Now() const override { return 0; }

 private:
  const Catalog& catalog_;
  int most_rows_;
  int slow_starts_;  // This many of the next jobs run out of time, whatever their M.
};

TEST(LayerCoverTest, ATableEndsAtTheLastSizeThatWasTuned) {
  const Catalog catalog(BuiltInBackends());
  const Layer layer(Must(catalog.MakeKey(Parse<v1::Query>("problem {matmul {m: 1 n: 48 k: 40}}"))),
                    0);
  for (const auto& [most_rows, end] : {std::pair(1, 1), {20, 16}, {64, 64}}) {
    JobsUpTo jobs(catalog, most_rows);
    const v1::Table table =
        Must(LayerCover(catalog, layer, 1, 64, std::nullopt, jobs).Run()).table();
    EXPECT_EQ(table.rows().begin()->least(), 1);
    EXPECT_EQ(table.rows().rbegin()->greatest(), end);
  }
}

TEST(LayerCoverTest, TheFirstSizeGetsASecondTryButNoThird) {
  const Catalog catalog(BuiltInBackends());
  const Layer layer(Must(catalog.MakeKey(Parse<v1::Query>("problem {matmul {m: 1 n: 48 k: 40}}"))),
                    0);
  for (const auto& [slow_starts, start] : {std::pair(1, 1), {2, 2}}) {
    JobsUpTo jobs(catalog, 64, slow_starts);
    const v1::Table table =
        Must(LayerCover(catalog, layer, 1, 64, std::nullopt, jobs).Run()).table();
    EXPECT_EQ(table.rows().begin()->least(), start);
  }
}

}  // namespace
}  // namespace tiletune::test
