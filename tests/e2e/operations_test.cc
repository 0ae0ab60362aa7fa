// Configuration, monitoring and storage, against the real daemon.
#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/system.h"
#include "google/protobuf/struct.pb.h"
#include "ops/key.h"
#include "tests/support/probes.h"
#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kTune = "tune softmax --shape 2,9 --budget 30s";
constexpr const char* kGate = "lookup softmax --shape 2,9 --require-measured";

using OperationsTest = DaemonTest;

TEST_F(OperationsTest, AConfigurationFileSetsLimitsAndAFlagOverridesIt) {
  WriteFile(folder_ / "c.toml",
            "\xEF\xBB\xBF# Ours.\r\nMax_Budget = \"1s\"\r\n\r\ntune-devices = [\"none\"]\r\n");
  Start({"--config", folder_ / "c.toml"});
  EXPECT_THAT(Cli(kTune).err, HasSubstr("at most 1, not 30"));
  EXPECT_THAT(Cli("tune softmax --shape 2,9").err, HasSubstr("reserved for other work"));
  EXPECT_TRUE(Must(Connect().ListDevices())[0].reserved());
  EXPECT_EQ(Cli("lookup softmax --shape 2,9").exit_code, 0);
  Stop(SIGTERM);
  Start({"--config", folder_ / "c.toml", "--tune-devices", "cpu", "--max-budget", "1m"});
  EXPECT_EQ(Cli(kTune).exit_code, 0);

  for (const auto& [line, cause] : {std::pair("max-bugdet = 1", "max-bugdet"),
                                    {"tune-devices = \"npu9\"", "no npu9"},
                                    {"\nmax-budget = 10m", "--config: line 2"},
                                    {"[default]\ndb = 'a'", "default must be"}}) {
    WriteFile(folder_ / "c.toml", line);
    const Finished daemon = RunProgram({"tiletuned", "--db", db_, "--config", folder_ / "c.toml"});
    EXPECT_EQ(daemon.exit_code, 2);
    EXPECT_THAT(daemon.err, HasSubstr(cause));
  }
}

TEST_F(OperationsTest, MetricsCountAndEachLogLineIsJson) {
  db_ = folder_ / "a \"b\"?c#%41\n.db";
  Start({"--metrics-listen", "127.0.0.1:0", "--log-format", "json", "--worker",
         SiblingProgram("faulty_worker")});
  EXPECT_TRUE(fs::file_size(db_) > 0);
  const std::string prefix = "http://127.0.0.1:";
  const int port = std::stoi(daemon_->err().substr(daemon_->err().find(prefix) + prefix.size()));
  EXPECT_EQ(Cli(kGate).exit_code, 3);
  EXPECT_EQ(Cli(kTune).exit_code, 0);
  EXPECT_EQ(Cli(kGate).exit_code, 0);
  EXPECT_EQ(Cli(kGate).exit_code, 0);
  SetFaults("crash *");
  EXPECT_EQ(Cli("tune softmax --shape 2,8 --budget 30s").exit_code, 1);

  std::string metrics;
  WaitUntil([&] { return absl::StrContains(metrics = Scrape(port), "\ntiletune_records 1"); });
  for (const char* line :
       {R"(lookups_total\{source="default"\} 1)", R"(lookups_total\{source="measured"\} 2)",
        R"(lookup_duration_seconds_count\{method="Lookup"\} 3)",
        R"(trials_total\{outcome="crashed"\} [1-9])", "worker_restarts_total [1-9]",
        R"(jobs_ended_total\{result="failed"\} 1)", "database_up 1"}) {
    EXPECT_THAT(metrics, testing::ContainsRegex(line));
  }
  EXPECT_TRUE(IsServing(address_, ""));

  const std::string log = Stop(SIGTERM).err;
  for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
    // The emulator has its own word on a worker's crash.
    if (IsEmulated() && absl::StartsWith(line, "qemu: ")) continue;
    google::protobuf::Struct entry;
    EXPECT_OK(ParseJson(line, entry)) << line;
  }
  EXPECT_THAT(log, HasSubstr(R"("job":1,"kind":"tune","problem":"softmax 2x9 f32)"));
}

TEST_F(OperationsTest, EightClientsWriteThroughOneDaemonWithoutLoss) {
  Start();
  std::vector<std::unique_ptr<Process>> clients;
  for (int i = 1; i <= 8; ++i) {
    WriteFile(folder_ / std::to_string(i), absl::StrCat("shape\n", i, "x3\n", i, "x4\n9x9\n"));
    clients.push_back(
        std::make_unique<Process>(Command("warmup --budget 30s " + folder_ / std::to_string(i))));
  }
  for (const auto& client : clients) {
    const Finished finished = client->Wait();
    EXPECT_EQ(finished.exit_code, 0) << finished.err;
  }
  Stop(SIGKILL);
  Start();
  EXPECT_EQ(std::ranges::count(Cli("export").out, '\n'), 17);
}

TEST_F(OperationsTest, ANetworkFileSystemGetsNoWriteAheadLog) {
  WriteFile(folder_ / "faults.nfs", "");
  StartOnFaultyDisk();
  EXPECT_EQ(Cli(kTune).exit_code, 0);
  EXPECT_FALSE(fs::exists(db_ + "-wal"));
  EXPECT_FALSE(fs::exists(db_ + "-shm"));
  EXPECT_THAT(Stop(SIGKILL).err,
              HasSubstr("network file system (NFS), so it gets no write-ahead log"));
  Start();
  EXPECT_EQ(Cli(kGate).exit_code, 0);
}

TEST_F(OperationsTest, AnOnlineBackupIsOneFileThatIsServedFromAReadOnlyFolder) {
  Start();
  ASSERT_EQ(Cli(kTune).exit_code, 0);
  const std::string records = OutputOf("export");
  ASSERT_THAT(records, HasSubstr("SOURCE_MEASURED"));
  const std::string shelf = folder_ / "shelf";
  fs::create_directory(shelf);
  EXPECT_EQ(Cli("backup " + db_).exit_code, 2);
  ASSERT_EQ(Cli("backup " + shelf + "/copy.db").exit_code, 0);
  Stop(SIGTERM);
  db_ = shelf + "/copy.db";
  const std::string bytes = ReadFile(db_);
  EXPECT_EQ(bytes[18], 1) << "the header's mark of a file with no write-ahead log";
  fs::permissions(db_, fs::perms::owner_read);
  fs::permissions(shelf, fs::perms::owner_read | fs::perms::owner_exec);

  // Without its capabilities, root is bound by permissions too.
  if (geteuid() == 0)
    launcher_ = {"/usr/bin/env", "setpriv", "--bounding-set=-all", "--inh-caps=-all"};
  EXPECT_THAT([&] { Start(); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr(db_)));
  Start({"--read-only"});
  EXPECT_EQ(Cli("export").out, records);
  EXPECT_THAT(Cli("trials softmax --shape 2,9").out, HasSubstr("search"));
  WriteFile(folder_ / "bundle", records);
  WriteFile(folder_ / "workload", "shape\n3x3\n");
  for (const std::string& command :
       {std::string("tune softmax --shape 3,3"), std::string("forget --all"),
        "import " + folder_ / "bundle", "sweep " + folder_ / "workload"}) {
    const Finished refused = Cli(command);
    EXPECT_EQ(refused.exit_code, 1) << command;
    EXPECT_THAT(refused.err, HasSubstr("read-only"));
  }
  EXPECT_EQ(Cli("backup " + folder_ / "again.db").exit_code, 0);
  EXPECT_TRUE(IsServing(address_, ""));
  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
  EXPECT_EQ(ReadFile(db_), bytes);
  EXPECT_EQ(std::distance(fs::directory_iterator(shelf), {}), 1);
  fs::permissions(shelf, fs::perms::owner_all);
}

TEST_F(OperationsTest, OldTrialsGoAndWinnersStay) {
  Start({"--max-trials", "1"});
  ASSERT_EQ(Cli(kTune).exit_code, 0);
  EXPECT_THAT(TrialsOf(QueryFor("softmax {shape: [2, 9]}")), testing::Not(testing::IsEmpty()));
  ASSERT_EQ(Cli("tune softmax --shape 2,8 --budget 30s").exit_code, 0);
  Stop(SIGTERM);
  Start();
  EXPECT_THAT(TrialsOf(QueryFor("softmax {shape: [2, 9]}")), testing::IsEmpty());
  EXPECT_THAT(TrialsOf(QueryFor("softmax {shape: [2, 8]}")), testing::Not(testing::IsEmpty()));
  EXPECT_EQ(Cli(kGate).exit_code, 0);
}

TEST_F(OperationsTest, AReportChartsTheTrialsOfTheFirstFormatAndNamesImportedRecords) {
  const auto count = [](const std::string& text, const char* part) {
    return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
  };
  fs::copy_file(TILETUNE_FIXTURES "/stored/e51f2e1.sqlite", db_);
  Start();
  // Of the five records, three were tuned into the database and two were imported.
  const std::string report = OutputOf("report " TILETUNE_FIXTURES "/stored/e51f2e1.jsonl");
  EXPECT_THAT(report, HasSubstr(">5 of 5<"));
  EXPECT_EQ(count(report, ">24 trials; dashed: the default"), 1);
  EXPECT_EQ(count(report, ">16 trials; dashed: the default"), 2);
  EXPECT_EQ(count(report, "No trials are stored"), 2);
}

}  // namespace
}  // namespace tiletune::test
