#include "answers/borrowing.h"

#include <random>

#include "answers/answers.h"
#include "ops/key.h"
#include "server/store/miss_log.h"
#include "tests/support/expect.h"
#include "tiletune/describe.h"

namespace tiletune::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Property;

class BorrowingTest : public testing::Test {
 protected:
  static v1::Query Matmul(int m, const std::string& rest = "n: 1024 k: 512",
                          const std::string& target = "cpu/test/avx2/8c",
                          const std::string& constraints = "") {
    v1::Query query = QueryFor(absl::StrCat("matmul {m: ", m, " ", rest, "}"), constraints);
    query.set_target(target);
    return query;
  }

  std::unique_ptr<Space> SpaceOf(const v1::Query& query) const {
    return Must(catalog_.MakeSpace(Must(catalog_.MakeKey(query))));
  }

  // Stores the candidate of this rank as the winner.
  v1::Answer Put(const v1::Query& query, size_t rank = 1) {
    const std::vector<v1::Tiling> candidates = Must(SpaceOf(query)->Candidates());
    v1::Answer record = MakeAnswer(Must(catalog_.MakeKey(query)), v1::SOURCE_MEASURED,
                                   candidates[rank % candidates.size()]);
    record.set_time_us(1);
    answers_.Put(record);
    return record;
  }

  v1::Answer Find(const v1::Query& query) const { return Must(answers_.Lookup(query)); }

  Catalog catalog_{BuiltInBackends()};
  Answers answers_{catalog_};
};

TEST_F(BorrowingTest, SmallBatchesAreNotLentToPrefill) {
  for (const int m : {1, 2, 4, 8}) Put(Matmul(m));
  EXPECT_EQ(Find(Matmul(2048)).source(), v1::SOURCE_DEFAULT);
  EXPECT_EQ(Find(Matmul(20)).source(), v1::SOURCE_DEFAULT);
  EXPECT_EQ(Find(Matmul(8)).source(), v1::SOURCE_MEASURED);
  EXPECT_FALSE(Find(Matmul(8)).has_borrowed_from());
  const v1::Answer borrowed = Find(Matmul(7));
  EXPECT_EQ(borrowed.source(), v1::SOURCE_BORROWED);
  EXPECT_EQ(borrowed.problem().matmul().m(), 7);
  EXPECT_EQ(borrowed.borrowed_from().problem().matmul().m(), 8);
  EXPECT_FALSE(borrowed.has_time_us() || borrowed.has_default_time_us() || borrowed.has_gain());
}

TEST_F(BorrowingTest, OtherVersionsAreLentButOtherTargetsOnlySeed) {
  v1::Query old = Matmul(64);
  old.set_kernel_version("old");
  const v1::Answer record = Put(old);
  v1::Query current = old;
  current.set_kernel_version("new");
  EXPECT_EQ(Find(current).source(), v1::SOURCE_BORROWED);
  EXPECT_THAT(Find(current).tiling(), SameAs(record.tiling()));

  const v1::Query sibling = Matmul(64, "n: 1024 k: 512", "cpu/other/avx512/4c");
  EXPECT_EQ(Find(sibling).source(), v1::SOURCE_DEFAULT);
  const auto seeds =
      SeedsFor(answers_.records(), Must(catalog_.MakeKey(sibling)), *SpaceOf(sibling));
  ASSERT_EQ(seeds.size(), 1);
  EXPECT_THAT(SpaceOf(sibling)->Explain(seeds[0]), IsEmpty());
  EXPECT_EQ(Find(Matmul(64, "n: 1024 k: 512 trans_b: true")).source(), v1::SOURCE_DEFAULT);
}

TEST_F(BorrowingTest, ABorrowedTilingIsLegalForTheShapeAskedAbout) {
  std::mt19937 random(1);
  int borrowed = 0;
  for (int i = 0; i < 240; ++i) {
    const auto make = [&](int m, int n, int k) {
      const char* target = i % 2 == 0 ? "Ascend910B1" : "cpu/test/avx2/8c";
      v1::Query query = Matmul(m, absl::StrCat("n: ", n, " k: ", k, " dtype: ", 1 + i % 4), target,
                               i % 3 == 0 ? "align_n: 48 align_k: 64" : "");
      if (i % 8 == 2) query.mutable_problem()->mutable_matmul()->set_b_format(v1::WEIGHT_FORMAT_NZ);
      if (i % 5 == 0)
        *query.mutable_problem() =
            Parse<v1::Problem>(absl::StrCat("softmax {shape: [", m, ",", 9 * n, "]}"));
      query.set_kernel_version(absl::StrCat(i));
      return query;
    };
    const int m = 16 << (random() % 6);
    const int n = 64 << (random() % 5);
    const int k = 128 << (random() % 5);
    Put(make(m, n, k), random() % 200);
    const v1::Query near = make(m + 3, n - 7, k + static_cast<int>(random() % 40));
    const v1::Answer answer = Find(near);
    ASSERT_THAT(SpaceOf(near)->Explain(answer.tiling()), IsEmpty()) << Describe(near);
    ASSERT_EQ(answer.has_ascend(), i % 2 == 0);
    borrowed += answer.source() == v1::SOURCE_BORROWED ? 1 : 0;
  }
  EXPECT_GT(borrowed, 200);
}

TEST(MissLogTest, CountsEachKeyOnceAndIsBounded) {
  const auto key = [](int rows) { return QueryFor(absl::StrCat("softmax {shape: ", rows, "}")); };
  MissLog log;
  for (const int rows : {1, 2, 2, 3, 2, 3}) log.Add(key(rows));
  const auto count = [](int times) { return Property(&v1::Miss::count, times); };
  EXPECT_THAT(log.List(), ElementsAre(count(3), count(2), count(1)));
  v1::Query tuned = key(3);
  tuned.set_kernel_version("1");
  log.Remove(tuned);
  EXPECT_THAT(log.TakeForTuning(), testing::Optional(SameAs(key(2))));
  EXPECT_THAT(log.TakeForTuning(), testing::Optional(SameAs(key(1))));
  EXPECT_EQ(log.TakeForTuning(), std::nullopt);
  for (int rows = 10; rows < 10100; ++rows) {
    log.Add(key(rows));
    if (rows % 1000 == 0) log.Add(key(2));
  }
  EXPECT_EQ(log.List().size(), MissLog::kCapacity);
  EXPECT_EQ(log.List().front().count(), 13);
}

}  // namespace
}  // namespace tiletune::test
