#include "server/daemon_config.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tiletune::test {
namespace {

using ::testing::StartsWith;

// The settings as "flag=value|value;", or the message of an INVALID_ARGUMENT error.
std::string Read(const std::string& text) {
  const auto settings = ParseDaemonConfig(text);
  if (!settings.ok()) {
    EXPECT_TRUE(absl::IsInvalidArgument(settings.status())) << settings.status();
    return std::string(settings.status().message());
  }
  std::string result;
  for (const ConfigSetting& setting : *settings) {
    absl::StrAppend(&result, setting.flag, "=", absl::StrJoin(setting.values, "|"), ";");
  }
  return result;
}

TEST(DaemonConfigTest, KeysBecomeFlags) {
  EXPECT_EQ(Read("Max_Budget = \"1S\"\n'db' = '/a b\\c.db'  # Ours.\nread-only = true"),
            "max-budget=1S;db=/a b\\c.db;read-only=true;");
}

TEST(DaemonConfigTest, AFileWithoutKeysSetsNothing) {
  EXPECT_EQ(Read(""), "");
  EXPECT_EQ(Read("\xEF\xBB\xBF# db = 1\n\n"), "");
}

TEST(DaemonConfigTest, NumbersAndStringsMeanWhatTomlSays) {
  EXPECT_EQ(Read(R"(a = 2_048
b = 0x10# Few.
c = "caf\u00e9\t"
d = """x""")"),
            "a=2048;b=16;c=café\t;d=x;");
}

TEST(DaemonConfigTest, AListGivesAValueForEachElement) {
  EXPECT_EQ(Read("seed-bank = [\"größe\", 1.50,\n  'a,b#c',  # Last.\n]\ntune-devices = []"),
            "seed-bank=größe|1.5|a,b#c;tune-devices=;");
}

TEST(DaemonConfigTest, AByteOrderMarkAndAnyLineEndAreAccepted) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    EXPECT_EQ(
        Read(absl::StrCat("\xEF\xBB\xBFmax-trials = 5", end, "# Ours.", end, "db = 'a'", end)),
        "db=a;max-trials=5;");
    EXPECT_THAT(Read(absl::StrCat("# Ours.", end, end, "db =", end)), StartsWith("line 3: "));
  }
}

TEST(DaemonConfigTest, TextThatIsNotTomlIsRefusedWithItsLine) {
  for (const char* line :
       {"db = /var/lib/x.db", "max-budget = 10m", "read-only = True", "read-only", "; A comment.",
        "max-trials = 2", "db = 'a", "[]", "[;]", "db = ["}) {
    EXPECT_THAT(Read(absl::StrCat("max-trials = 1\n", line)), StartsWith("line 2: ")) << line;
  }
}

TEST(DaemonConfigTest, AValueThatNoFlagTakesIsRefusedWithItsLineAndFlag) {
  for (const char* line : {"[db]", "db.path = 'a'", "db = [['a']]", "db = 2024-01-01"}) {
    EXPECT_THAT(Read(absl::StrCat("# Ours.\n", line)), StartsWith("line 2: db must be ")) << line;
  }
}

}  // namespace
}  // namespace tiletune::test
