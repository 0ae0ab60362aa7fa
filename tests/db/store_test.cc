#include "db/store.h"

#include "api/timestamp.h"
#include "db/schema.h"
#include "ops/key.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"

namespace tiletune::test {
namespace {

using testing::ElementsAre;

db::Run MakeRun(int r, double time_us) {
  db::Run run = {.key = QueryFor("softmax {shape: [1, " + std::to_string(r) + "]}"),
                 .provenance = Parse<v1::Provenance>(
                     "host: 'h' device: 'cpu' tuner_version: '1' seed: 4000000000")};
  *run.provenance.mutable_time() = CurrentTimestamp();
  run.trials = {
      Parse<v1::Trial>("tiling {softmax {tile_a: 1}} stage: STAGE_SEARCH outcome: OUTCOME_CRASHED"
                       " detail: \"'); DROP TABLE runs; --\" elapsed_seconds: 0.5"),
      Parse<v1::Trial>("tiling {softmax {tile_a: 2}} stage: STAGE_PLAYOFF outcome: OUTCOME_OK "
                       "time_us: 3.25 samples: 9")};
  run.winner = MakeAnswer(run.key, v1::SOURCE_MEASURED, run.trials[1].tiling());
  run.winner->set_time_us(time_us);
  return run;
}

class StoreTest : public testing::Test {
 protected:
  std::unique_ptr<db::Store> Open() {
    auto store = Must(db::Store::Open(path_));
    EXPECT_OK(store->Claim("the first owner"));
    return store;
  }

  db::Connection Connect() {
    return Must(db::Connection::Open(path_, db::Connection::Mode::kReadWrite));
  }

  static std::vector<double> WinnerTimes(db::Store& store) {
    std::vector<double> times;
    EXPECT_OK(
        store.ForEachWinner([&](const v1::Answer& winner) { times.push_back(winner.time_us()); }));
    return times;
  }

  void ExpectRefusedAndUntouched(const std::string& message) {
    const std::string before = ReadFile(path_);
    EXPECT_THAT(db::Store::Open(path_), IsInvalid(message));
    EXPECT_EQ(ReadFile(path_), before);
    EXPECT_EQ(folder_.FileCount(), 1);
  }

  TempDir folder_;
  std::string path_ = folder_ / "it's #1?.db";
};

TEST_F(StoreTest, KeepsTrialsWithTheirProvenanceAcrossReopening) {
  const db::Run run = MakeRun(8, 1);
  ASSERT_OK(Open()->Commit(run));
  EXPECT_EQ(folder_.FileCount(), 1);
  int runs = 0;
  ASSERT_OK(Open()->ForEachRun(
      run.key, [&](const v1::Provenance& provenance, const std::vector<v1::Trial>& trials) {
        ++runs;
        EXPECT_THAT(provenance, SameAs(run.provenance));
        EXPECT_THAT(trials, ElementsAre(SameAs(run.trials[0]), SameAs(run.trials[1])));
        return absl::OkStatus();
      }));
  EXPECT_EQ(runs, 1);
}

TEST_F(StoreTest, ANewWinnerReplacesTheOldAndAFailedRunDoesNot) {
  const auto store = Open();
  db::Run failed = MakeRun(8, 0);
  failed.winner.reset();
  for (const db::Run& run : {MakeRun(8, 1), MakeRun(9, 2), MakeRun(8, 3), failed})
    ASSERT_OK(store->Commit(run));
  EXPECT_THAT(WinnerTimes(*store), ElementsAre(3, 2));
  EXPECT_EQ(Must(Connect().QueryInteger("SELECT count(*) FROM trials")), 8);
}

TEST_F(StoreTest, ACommitThatFailsHalfWayLeavesNothing) {
  const auto store = Open();
  ASSERT_OK(Connect().Script(
      "CREATE TRIGGER fail BEFORE INSERT ON winners BEGIN SELECT RAISE(ABORT, 'no room'); END"));
  EXPECT_THAT(store->Commit(MakeRun(8, 1)), FailsWith(absl::StatusCode::kInternal, "no room"));
  EXPECT_EQ(Must(Connect().QueryInteger(
                "SELECT (SELECT count(*) FROM runs) + (SELECT count(*) FROM trials)")),
            0);
  ASSERT_OK(Connect().Script("DROP TRIGGER fail"));
  EXPECT_OK(store->Commit(MakeRun(8, 1)));
}

TEST_F(StoreTest, ASecondOwnerIsToldOfTheFirstUnderAnyName) {
  auto first = Open();
  std::filesystem::create_symlink(path_, folder_ / "link");
  EXPECT_THAT(db::Store::Open(folder_ / "link"),
              FailsWith(absl::StatusCode::kFailedPrecondition, "in use by the first owner"));
  first.reset();
  EXPECT_OK(db::Store::Open(path_));
}

TEST_F(StoreTest, RefusesAFileThatIsNoDatabase) {
  for (const std::string& contents :
       {std::string("x"), std::string("m,n,k\n1,2,3\n"), std::string(8192, '\0')}) {
    WriteFile(path_, contents);
    ExpectRefusedAndUntouched("is not a tiletune database");
  }
  EXPECT_THAT(db::Store::Open(folder_.path()), IsInvalid("Is a directory"));
  EXPECT_THAT(db::Store::Open(folder_ / "no/such.db"), IsInvalid("No such file"));
  EXPECT_THAT(db::Store::Open("/dev/null"), IsInvalid("not a regular file"));
}

TEST_F(StoreTest, RefusesAnotherProgramsDatabase) {
  WriteFile(path_, "");
  ASSERT_OK(Connect().Script("PRAGMA journal_mode = WAL; CREATE TABLE winners (name)"));
  ExpectRefusedAndUntouched("is not a tiletune database");
}

TEST_F(StoreTest, RefusesANewerSchema) {
  Open();
  ASSERT_OK(Connect().Script("PRAGMA user_version = 99"));
  ExpectRefusedAndUntouched("schema version 99");
}

TEST_F(StoreTest, RefusesANewerSchemaThatIsOnlyInTheLog) {
  Open();
  {
    db::Connection crashed = Connect();
    crashed.SetCheckpointOnClose(false);
    ASSERT_OK(crashed.Script("PRAGMA journal_mode = WAL; PRAGMA user_version = 99"));
  }
  const std::string before = ReadFile(path_) + ReadFile(path_ + "-wal");
  EXPECT_THAT(db::Store::Open(path_), IsInvalid("schema version 99"));
  EXPECT_EQ(ReadFile(path_) + ReadFile(path_ + "-wal"), before);
}

TEST_F(StoreTest, NamesADamagedWinner) {
  ASSERT_OK(Open()->Commit(MakeRun(8, 1)));
  ASSERT_OK(Connect().Script("UPDATE winners SET answer = x'ffff'"));
  EXPECT_THAT(Open()->ForEachWinner([](const v1::Answer& /*winner*/) {}),
              FailsWith(absl::StatusCode::kDataLoss, "winner 1 is damaged"));
}

TEST_F(StoreTest, TheFirstKernelsRecordsGetTheNameThatThisHostHasNow) {
  std::filesystem::copy_file(TILETUNE_FIXTURES "/stored/e51f2e1.sqlite", path_);
  const std::string target = "cpu/intel-xeon-processor-2-60ghz-6-106/avx512+vnni/2c";
  const auto store = Must(db::Store::Open(path_, {.host_targets = {"Ascend910B1", target}}));
  std::vector<v1::Query> keys;
  ASSERT_OK(store->ForEachWinner([&](const v1::Answer& winner) { keys.push_back(KeyOf(winner)); }));
  ASSERT_EQ(std::erase_if(keys, [&](const v1::Query& key) { return key.target() != target; }), 2);
  ASSERT_EQ(keys.size(), 3);
  int runs = 0;
  for (const v1::Query& key : keys) {
    ASSERT_OK(store->ForEachRun(key, [&](const auto& /*origin*/, const auto& /*trials*/) {
      ++runs;
      return absl::OkStatus();
    }));
  }
  EXPECT_EQ(runs, 3);
  ASSERT_OK(store->ForEachMiss(
      [&](const v1::Query& key, int64_t /*count*/) { EXPECT_EQ(key.target(), target); }));
}

TEST_F(StoreTest, MigrationsKeepTheDataAndApplyWholeOrNotAtAll) {
  ASSERT_OK(Open()->Commit(MakeRun(8, 1)));
  db::Migrations scripts = db::CurrentMigrations({});
  for (const char* script : {"ALTER TABLE winners ADD COLUMN added INTEGER DEFAULT 7", "NOT SQL"})
    scripts.emplace_back(
        [script](db::Connection& connection) { return connection.Script(script); });
  db::Connection connection = Connect();
  EXPECT_THAT(db::Migrate(connection, scripts),
              FailsWith(absl::StatusCode::kInternal, "syntax error"));
  EXPECT_EQ(Must(connection.QueryInteger("PRAGMA user_version")), db::kSchemaVersion);

  scripts.pop_back();
  ASSERT_OK(db::Migrate(connection, scripts));
  ASSERT_OK(db::Migrate(connection, scripts));
  EXPECT_EQ(Must(connection.QueryInteger("PRAGMA user_version")), scripts.size());
  EXPECT_EQ(Must(connection.QueryInteger("SELECT added FROM winners")), 7);
}

}  // namespace
}  // namespace tiletune::test
