#include "server/store/records.h"

#include "ops/key.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"

namespace tiletune::test {
namespace {

TEST(StillWantedTest, ImportingListingAndForgettingStopWhenTheCallerLeaves) {
  const TempDir folder;
  const Catalog catalog(BuiltInBackends());
  const std::unique_ptr<db::Store> store = Must(db::Store::Open(folder / "t.db", {}));
  Records records(catalog, *store);
  const v1::Query key = Must(catalog.MakeKey(QueryFor("softmax {shape: [2, 9]}")));
  v1::ImportRequest request;
  *request.add_records() =
      MakeAnswer(key, v1::SOURCE_MEASURED, Must(Must(catalog.MakeSpace(key))->Default()));
  request.mutable_records(0)->set_time_us(1);
  const StillWanted left = [] { return absl::CancelledError("gone"); };

  v1::ImportResponse imported;
  EXPECT_TRUE(absl::IsCancelled(records.Import(request, imported, left)));
  EXPECT_EQ(records.index().size(), 0);
  ASSERT_OK(records.Import(request, imported, absl::OkStatus));
  EXPECT_TRUE(absl::IsCancelled(records.ForEach(
      {}, left, [](v1::Answer& /*record*/) { return absl::InternalError("visited"); })));
  v1::ForgetResponse forgotten;
  EXPECT_TRUE(
      absl::IsCancelled(records.Forget(Parse<v1::ForgetRequest>("all: true"), forgotten, left)));
  EXPECT_EQ(records.index().size(), 1);
}

}  // namespace
}  // namespace tiletune::test
