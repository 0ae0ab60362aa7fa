#include <random>

#include "answers/answers.h"
#include "api/json.h"
#include "ops/key.h"
#include "server/store/key_order.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

class LookupTest : public testing::Test {
 protected:
  static v1::Query Query(const std::string& target, const std::string& version) {
    v1::Query query = QueryFor("matmul {m: 8 n: 8 k: 8}");
    query.set_target(target);
    query.set_kernel_version(version);
    return query;
  }

  // Stores a record whose time_us equals its date, so that tests can tell records apart.
  void Put(const v1::Query& query, int measured_at) {
    const v1::Query key = Must(catalog_.MakeKey(query));
    v1::Answer record =
        MakeAnswer(key, v1::SOURCE_MEASURED, Must(Must(catalog_.MakeSpace(key))->Default()));
    record.set_time_us(measured_at);
    record.mutable_provenance()->mutable_time()->set_seconds(measured_at);
    answers_.Put(record);
  }

  v1::Answer Find(const v1::Query& query) { return Must(answers_.Lookup(query)); }

  Catalog catalog_{BuiltInBackends()};
  Answers answers_{catalog_};
};

TEST_F(LookupTest, AnOlderRecordGetsTheConditionOnWhichItIsRight) {
  v1::Query query = QueryFor("matmul {m: 128 n: 256 k: 70000}");
  query.set_target("Ascend910B1");
  query.set_kernel_version("old");
  v1::Answer record = Find(query);
  record.set_source(v1::SOURCE_MEASURED);
  record.set_time_us(7);
  record.mutable_ascend()->clear_needs_intrinsics_check();
  answers_.Put(record);
  EXPECT_EQ(Find(query).time_us(), 7);
  EXPECT_TRUE(Find(query).ascend().needs_intrinsics_check());
}

TEST_F(LookupTest, AnyOtherPartOfTheKeyMissesAndGetsNoTime) {
  Put(Query("cpu", ""), 1);
  EXPECT_EQ(Find(Query("", "")).source(), v1::SOURCE_MEASURED);
  for (const char* change :
       {"problem {matmul {trans_b: true}}", "constraints {double_buffer: true}",
        "cache_mode: CACHE_MODE_WARM", "target: 'cpu/other/neon/4c'", "kernel_version: 'old'"}) {
    v1::Query query = Query("", "");
    query.MergeFrom(Parse<v1::Query>(change));
    const v1::Answer answer = Find(query);
    EXPECT_NE(answer.source(), v1::SOURCE_MEASURED) << change;
    EXPECT_TRUE(answer.has_tiling() && !answer.has_time_us() && !answer.has_default_time_us());
  }
}

TEST_F(LookupTest, TheVersionIsTheNamedOneElseTheDevicesElseTheNewest) {
  Put(Query("cpu", "old"), 5);
  EXPECT_EQ(Find(Query("cpu", "old")).time_us(), 5);
  EXPECT_EQ(Find(Query("cpu", "")).source(), v1::SOURCE_BORROWED);

  const std::string elsewhere = "cpu/other/neon/4c";
  Put(Query(elsewhere, "b"), 1);
  Put(Query(elsewhere, "a"), 3);
  Put(Query(elsewhere, "c"), 2);
  EXPECT_EQ(Find(Query(elsewhere, "")).kernel_version(), "a");
  Put(Query(elsewhere, "b"), 4);
  EXPECT_EQ(Find(Query(elsewhere, "")).time_us(), 4);
  EXPECT_EQ(answers_.records().size(), 4);
  uint64_t cursor = 0;
  EXPECT_EQ(answers_.records().Page(cursor, 2).back().time_us(), 4);
}

TEST_F(LookupTest, ForgettingDuringAListingSkipsNoOtherRecord) {
  std::vector<v1::Query> keys;
  for (int i = 1; i <= 3000; ++i) {
    keys.push_back(Must(catalog_.MakeKey(Query("cpu", absl::StrCat("v", i)))));
    v1::Answer record = MakeAnswer(keys.back(), v1::SOURCE_MEASURED, v1::Tiling());
    record.set_time_us(i);
    answers_.Put(record);
  }
  uint64_t cursor = 0;
  for (int first = 0; first < 3000; first += 1000) {
    EXPECT_EQ(answers_.records().Page(cursor, 1000).front().time_us(), first + 1);
    answers_.Remove({keys.begin() + first, keys.begin() + first + 1000});
    EXPECT_FALSE(answers_.records().Find(keys[first]));
  }
  EXPECT_EQ(answers_.records().size(), 0);
}

TEST_F(LookupTest, KeysSortAsTheLinesOfABundleDo) {
  std::mt19937 random(1);
  v1::ListRecordsResponse page;
  for (int i = 0; i < 300; ++i) {
    const auto size = [&] { return std::array{1, 2, 10, 12, 100}[random() % 5]; };
    v1::Query query =
        QueryFor(i % 3 == 0 ? absl::StrCat("softmax {shape: [", size(), ",", size(), ",", size(),
                                           "] axis: ", random() % 3, "}")
                            : absl::StrCat("matmul {m: ", size(), " n: 8 k: ", size(),
                                           " trans_b: ", random() % 2, " bias: ", random() % 2,
                                           i % 5 == 0 ? " lda: 128}" : "}"),
                 std::array{"", "max_cores: 1", "double_buffer: false"}[random() % 3]);
    query.set_kernel_version(std::array{"1", "1-a", "1!"}[random() % 3]);
    *page.add_records() =
        MakeAnswer(Must(catalog_.MakeKey(query)), v1::SOURCE_MEASURED, v1::Tiling());
  }
  std::ranges::sort(*page.mutable_records(), {},
                    [](const v1::Answer& record) { return SortTextOf(KeyOf(record)); });
  const std::vector<std::string> lines = ToJsonLines(page);
  ASSERT_EQ(lines.size(), 300);
  // Later releases of Protobuf print fields in another order. The records' order stays the same.
#if GOOGLE_PROTOBUF_VERSION < 4022000
  EXPECT_TRUE(std::ranges::is_sorted(lines));
#endif
  for (int i = 0; i < page.records_size(); ++i) EXPECT_EQ(lines[i], ToJson(page.records(i)));
}

}  // namespace
}  // namespace tiletune::test
