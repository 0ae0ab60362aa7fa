#include "answers/merge.h"

#include <random>

#include "ops/key.h"
#include "ops/provisional.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

class MergeTest : public testing::Test {
 protected:
  static constexpr int kLargest = 60;

  v1::Query KeyAtRows(int m) const {
    v1::Query query = QueryFor(absl::StrCat("custom {sizes {name: 'm' value: ", m, "}}"));
    query.set_kernel("k");
    query.set_kernel_version("py-1");
    return Must(catalog_.MakeKey(query));
  }

  // A record or a table of one row, whose knob tells it from the others.
  v1::Answer Draw(int number) {
    const int least = 1 + static_cast<int>(random_() % kLargest);
    v1::Tiling tiling;
    (*tiling.mutable_knobs()->mutable_fields())["number"].set_number_value(number);
    v1::Answer drawn = MakeAnswer(KeyAtRows(least), v1::SOURCE_MEASURED, tiling);
    drawn.set_time_us(1);
    drawn.mutable_provenance()->mutable_time()->set_seconds(static_cast<int64_t>(random_() % 3));
    drawn.mutable_search()->set_device_busy(random_() % 4 == 0);
    drawn.mutable_search()->set_converged(random_() % 2 == 0);
    if (random_() % 4 != 0) return drawn;
    drawn.set_source(v1::SOURCE_COVERED);
    *drawn.mutable_table() =
        Parse<v1::Table>(absl::StrCat("size: 'm' rows {least: ", least,
                                      " greatest: ", least + random_() % 12, " written_for: 1}"));
    *drawn.mutable_table()->mutable_rows(0)->mutable_tiling() = tiling;
    drawn.mutable_table()->set_allowed_by_rule(true);
    return drawn;
  }

  // The answer for each size, after importing these one by one.
  std::vector<v1::Answer> AnswersAfter(const std::vector<v1::Answer>& imports) const {
    Answers answers(catalog_);
    for (const v1::Answer& given : imports) {
      Merge merge(answers);
      v1::ImportResponse counts;
      EXPECT_OK(merge.Add(given, counts));
      merge.ApplyTo(answers);
    }
    std::vector<v1::Answer> all;
    for (int m = 1; m <= kLargest; ++m) all.push_back(Must(answers.Lookup(KeyAtRows(m))));
    return all;
  }

  Catalog catalog_{BuiltInBackends()};
  std::mt19937 random_{1};
};

TEST_F(MergeTest, NoAnswerDependsOnTheOrderOfImportsAndNoTableLosesASize) {
  for (int round = 0; round < 20; ++round) {
    std::vector<v1::Answer> imports(40);
    for (int i = 0; i < std::ssize(imports); ++i) imports[i] = Draw(i);
    const std::vector<v1::Answer> first = AnswersAfter(imports);
    std::ranges::shuffle(imports, random_);
    const std::vector<v1::Answer> second = AnswersAfter(imports);
    for (int m = 1; m <= kLargest; ++m) {
      const v1::Answer& answer = first[m - 1];
      ASSERT_THAT(second[m - 1], SameAs(answer)) << m;
      for (const v1::Answer& given : imports) {
        if (RowOf(given.table(), m) == nullptr || answer.source() == v1::SOURCE_MEASURED) continue;
        ASSERT_EQ(answer.source(), v1::SOURCE_COVERED) << m;
        ASSERT_TRUE(IsProvisional(given) || !IsProvisional(answer)) << m;
      }
    }
  }
}

}  // namespace
}  // namespace tiletune::test
