#include "server/lookup/lookup.h"

#include "ops/key.h"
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
    index_.Put(record);
  }

  v1::Answer Find(const v1::Query& query) { return Must(Lookup(catalog_, index_, query)); }

  Catalog catalog_{BuiltInBackends()};
  RecordIndex index_;
};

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
  EXPECT_EQ(index_.size(), 4);
  EXPECT_EQ(index_.Page(1, 2).front().time_us(), 4);
}

}  // namespace
}  // namespace tiletune::test
