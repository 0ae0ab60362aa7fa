// Ways in which a database could be lost, or a cancelled sweep come back.
#include <csignal>

#include "tests/support/probes.h"
#include "tests/support/records_fixture.h"
#include "tiletune/bundle.h"

namespace tiletune::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class DatabaseFileTest : public RecordsTest {
 protected:
  void StoreOne() const {
    OutputOf("import" + File("one", FormatBundle({Record(8, "Ascend910B1", 5)})));
  }
};

TEST_F(DatabaseFileTest, NoOutputReplacesADatabaseUnderAnyOfItsNames) {
  Start();
  StoreOne();
  fs::create_symlink(db_, folder_ / "symbolic");
  fs::create_hard_link(db_, folder_ / "hard");
  const std::string workload = File("w.csv", "shape\n2x9\n");
  for (const bool is_served : {true, false}) {
    for (const std::string& command :
         std::vector<std::string>{"export", "report", "backup", "warmup" + workload}) {
      for (const char* name :
           {"tilings.db", "./tilings.db", "symbolic", "hard", "tilings.db-wal"}) {
        const std::string line = command + (command == "backup" ? " " : " --out ") + folder_ / name;
        const Finished refused = is_served ? Cli(line) : Alone("tilings.db", line);
        ASSERT_EQ(refused.exit_code, 2) << line;
        EXPECT_THAT(refused.err, HasSubstr("was left untouched"));
      }
    }
    if (is_served) Stop(SIGTERM);
  }
  EXPECT_EQ(Alone("other.db", "report --out " + db_).exit_code, 2);
  Start();
  EXPECT_EQ(Stored(), 1);
}

TEST_F(DatabaseFileTest, ADaemonWhoseDatabaseIsRemovedOrReplacedSaysSoAndStoresNoMore) {
  const std::string other = ReadFile(TILETUNE_FIXTURES "/stored/e51f2e1.sqlite");
  const std::vector<std::function<void()>> accidents = {[&] { fs::remove(db_); },
                                                        [&] {
                                                          WriteFile(folder_ / "new", other);
                                                          fs::rename(folder_ / "new", db_);
                                                        },
                                                        [&] { WriteFile(db_, other); }};
  for (const auto& accident : accidents) {
    fs::remove(db_);
    Start();
    StoreOne();
    accident();
    const Finished tune = Cli("tune softmax --shape 2,9 --budget 30s");
    ASSERT_EQ(tune.exit_code, 1);
    EXPECT_THAT(tune.err, HasSubstr("was removed or replaced"));
    WaitUntil([&] { return !IsServing(address_, "database"); });
    EXPECT_EQ(Lines(OutputOf("export")).size(), 1);
    EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
    EXPECT_TRUE(!fs::exists(db_) || ReadFile(db_) == other) << "the other database was changed";
    EXPECT_FALSE(fs::exists(db_ + "-wal"));
  }
}

TEST_F(DatabaseFileTest, ASweepStopsWhenItsWritesFailAndDoesNotComeBack) {
  StartOnFaultyDisk();
  Process sweep(Command(
      "sweep" + File("many.csv", "m,n,k,cache_mode,base_n,base_k\n1..5000,8,8,warm,8,8\n")));
  WaitUntil([&] { return Stored() > 0; });
  WriteFile(folder_ / "faults.full", "");
  const Finished stopped = sweep.Wait();
  EXPECT_EQ(stopped.exit_code, 1);
  EXPECT_THAT(stopped.err, HasSubstr("disk is full"));
  Stop(SIGKILL);
  Start();
  EXPECT_EQ(OutputOf("jobs --json"), "");
}

TEST_F(DatabaseFileTest, ABackupIsNoMoreReadableThanItsDatabase) {
  Start();
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(db_, kPrivate);
  OutputOf("backup " + folder_ / "copy.db");
  EXPECT_EQ(fs::status(folder_ / "copy.db").permissions(), kPrivate);
}

}  // namespace
}  // namespace tiletune::test
