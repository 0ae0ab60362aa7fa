// What earlier commits stored must open, whole. Each fixture is named after the commit that wrote
// it, and never changes.
#include <csignal>

#include "api/json.h"
#include "ops/key.h"
#include "tests/support/records_fixture.h"

namespace tiletune::test {
namespace {

class StoredFormatsTest : public RecordsTest, public testing::WithParamInterface<const char*> {
 protected:
  static std::string Fixture(const char* suffix) {
    return absl::StrCat(TILETUNE_FIXTURES "/stored/", GetParam(), suffix);
  }

  // On the processor that wrote a fixture, its database's targets get the names of the extensions.
  void ExpectWhole(bool may_be_renamed) const {
    const std::string host = Must(Connect().ListDevices()).front().target();
    const std::string bare =
        host.substr(0, std::min(host.find('+'), host.rfind('/'))) + host.substr(host.rfind('/'));
    const std::vector<std::string> lines = Lines(ReadFile(Fixture(".jsonl")));
    EXPECT_EQ(Lines(OutputOf("export")).size(), lines.size());
    for (const std::string& line : lines) {
      v1::Answer record;
      ASSERT_OK(ParseJson(line, record));
      record.clear_bundle_version();
      record.clear_bundle_lines();
      if (may_be_renamed && record.target() == bare && record.kernel_version().starts_with("1-"))
        record.set_target(host);
      const v1::Answer served = Must(Connect().LookupWithTable(KeyOf(record)));
      if (record.has_table()) {
        EXPECT_THAT(served.table(), SameAs(record.table()));
      } else {
        EXPECT_EQ(ToJson(Must(Connect().Lookup(KeyOf(record)))), ToJson(record));
      }
    }
  }
};

TEST_P(StoredFormatsTest, ADatabaseOpensWholeWhetherOrNotItMayBeWritten) {
  std::filesystem::copy_file(Fixture(".sqlite"), db_);
  for (const std::vector<std::string>& flags : {std::vector<std::string>{"--read-only"}, {}, {}}) {
    Start(flags);
    ExpectWhole(/*may_be_renamed=*/true);
    EXPECT_THAT(OutputOf("misses"), testing::HasSubstr("matmul,7,8,9"));
    EXPECT_THAT(OutputOf("report"), testing::ContainsRegex(">[0-9]+ trials; dashed"));
    Stop(SIGTERM);
    EXPECT_EQ(ReadFile(db_) == ReadFile(Fixture(".sqlite")), !flags.empty());
  }
}

TEST_P(StoredFormatsTest, ABundleImportsWhole) {
  Start();
  OutputOf("import " + Fixture(".jsonl"));
  ExpectWhole(/*may_be_renamed=*/false);
}

INSTANTIATE_TEST_SUITE_P(Commits, StoredFormatsTest,
                         testing::Values("e51f2e1", "a18da30", "5ccfad5"));

}  // namespace
}  // namespace tiletune::test
