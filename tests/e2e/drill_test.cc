// The fault drill, which is brief unless TILETUNE_FULL_DRILL is set: see deploy/drill.sh.
#include <atomic>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "absl/strings/match.h"
#include "api/json.h"
#include "tests/support/probes.h"
#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

int Length(int brief, int full) {
  return std::getenv("TILETUNE_FULL_DRILL") == nullptr ? brief : full;
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    if (absl::StrContains(ReadFile(entry.path() / "status"),
                          absl::StrCat("\nPPid:\t", parent, "\n")) &&
        std::isdigit(entry.path().filename().string()[0]) != 0) {
      children.push_back(std::stoi(entry.path().filename()));
    }
  }
  return children;
}

class DrillTest : public DaemonTest {
 protected:
  // Starts a sweep of far more problems than a drill has time for, and waits for the first record.
  // Small spaces keep each search short: a short budget might not suffice on a slow machine.
  std::unique_ptr<Process> StartSweep() {
    WriteFile(folder_ / "many.csv",
              absl::StrCat("m,n,k,cache_mode,base_n,base_k,double_buffer,split_k\n1..",
                           Length(5000, 50000), ",8,8,warm,8,8,off,off\n"));
    auto sweep = std::make_unique<Process>(Command("sweep " + folder_ / "many.csv"));
    WaitUntil([&] { return !Records().empty(); });
    return sweep;
  }

  std::set<std::string> Records() const {
    std::set<std::string> records;
    EXPECT_OK(Connect().ListRecords(
        {}, [&](const v1::Answer& record) { records.insert(ToJson(record)); }));
    return records;
  }

  // ASan and TSan reserve terabytes of address space, far beyond anything that the daemon maps.
  bool DaemonHasSanitizer() const {
    double pages = 0;
    std::ifstream(absl::StrCat("/proc/", daemon_->pid(), "/statm")) >> pages;
    return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) > 0x1p40;
  }

  double ResidentMebibytes() const {
    double pages = 0;
    std::ifstream(absl::StrCat("/proc/", daemon_->pid(), "/statm")) >> pages >> pages;
    return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
  }
};

TEST_F(DrillTest, KillsDuringASweepLoseNothingAndLeaveNoOrphan) {
  Start();
  StartSweep();
  std::mt19937 random(1);
  const size_t at_first = Records().size();
  for (int kill_number = 0; kill_number < Length(10, 100); ++kill_number) {
    std::vector<pid_t> workers;
    WaitUntil([&] { return !(workers = ChildrenOf(daemon_->pid())).empty(); });
    // The pause only varies where the kill lands. Every landing must pass.
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 300000));
    const std::set<std::string> acknowledged = Records();
    if (random() % 2 == 0) {
      for (const pid_t worker : ChildrenOf(daemon_->pid())) kill(worker, SIGKILL);
    } else {
      for (const pid_t worker : ChildrenOf(daemon_->pid())) workers.push_back(worker);
      Stop(SIGKILL);
      WaitUntil([&] { return std::ranges::none_of(workers, IsRunning); });
      Start();
    }
    ASSERT_TRUE(std::ranges::includes(Records(), acknowledged)) << "after kill " << kill_number;
  }
  WaitUntil([&] { return Records().size() > at_first; });
  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
  EXPECT_FALSE(fs::exists(db_ + "-wal"));
}

TEST_F(DrillTest, AFullDiskFailsTheWriteWhileLookupsGoOn) {
  StartOnFaultyDisk();
  ASSERT_EQ(Cli("tune softmax --shape 2,9 --budget 30s").exit_code, 0);
  WriteFile(folder_ / "faults.full", "");
  const Finished tune = Cli("tune softmax --shape 2,7 --budget 30s");
  EXPECT_EQ(tune.exit_code, 1);
  EXPECT_THAT(tune.err, HasSubstr("disk is full"));
  EXPECT_EQ(Cli("lookup softmax --shape 2,9 --require-measured").exit_code, 0);
  EXPECT_EQ(Cli("lookup softmax --shape 2,7 --require-measured").exit_code, 3);
  WaitUntil([&] { return !IsServing(address_, "") && !IsServing(address_, "database"); });
  EXPECT_TRUE(IsServing(address_, "lookup"));

  fs::remove(folder_ / "faults.full");
  WaitUntil([&] { return IsServing(address_, ""); });
  EXPECT_EQ(Cli("tune softmax --shape 2,7 --budget 30s").exit_code, 0);
}

TEST_F(DrillTest, ADatabaseWithAnyDamagedPageIsNamedAndLeftAlone) {
  constexpr size_t kPage = 4096;
  const std::string sound = ReadFile(TILETUNE_FIXTURES "/schema-1.sqlite");
  std::vector<std::string> damaged = {sound.substr(0, sound.size() / 2)};
  for (size_t page = 1; page < sound.size() / kPage; page += Length(3, 1)) {
    damaged.push_back(std::string(sound).replace(page * kPage, kPage, kPage, '\xA5'));
  }
  for (const std::string& bytes : damaged) {
    WriteFile(db_, bytes);
    const Finished daemon =
        RunProgram({"tiletuned", "--db", db_, "--listen", "unix:" + folder_ / "socket"});
    EXPECT_EQ(daemon.exit_code, 1);
    EXPECT_THAT(daemon.err, HasSubstr(db_ + " is damaged"));
    EXPECT_TRUE(ReadFile(db_) == bytes);
  }
}

TEST_F(DrillTest, StalledAndVanishedReadersBlockNoOne) {
  Start();
  const std::unique_ptr<Process> stalled = StartSweep();
  stalled->Signal(SIGSTOP);
  // Streams that are far longer than any buffer, and whose readers stop after one byte.
  std::vector<std::unique_ptr<Process>> readers;
  for (int i = 0; i < Length(4, 32); ++i) {
    readers.push_back(std::make_unique<Process>(
        Command(i % 2 == 0 ? "candidates matmul --m 999 --n 999 --k 999 --trans-b --target "
                             "cpu/any/avx512/64c --json"
                           : "jobs --watch 1")));
    WaitUntil([&] { return !readers.back()->out().empty() || !readers.back()->err().empty(); });
    readers.back()->Signal(i % 4 < 2 ? SIGSTOP : SIGKILL);
  }
  const size_t before = Records().size();
  WaitUntil([&] { return Records().size() > before + 1; });
  EXPECT_EQ(Cli("tune softmax --shape 2,9 --budget 30s").exit_code, 0);
  EXPECT_EQ(Cli("cancel 1").exit_code, 0);
  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
}

TEST_F(DrillTest, ManyClientsLookUpDuringASweepWithNoErrorAndNoGrowth) {
  constexpr int kClients = 32;
  constexpr int kPhases = 4;
  Start();
  const std::unique_ptr<Process> sweep = StartSweep();
  std::vector<v1::Query> queries;
  for (int m = 1; m <= 200; ++m) {
    queries.push_back(QueryFor(absl::StrCat("matmul {m: ", m, " n: 8 k: 8}"),
                               "base_n {min: 8 max: 8} base_k {min: 8 max: 8} double_buffer: false "
                               "split_k: false"));
    queries.back().set_cache_mode(m % 8 == 0 ? v1::CACHE_MODE_COLD : v1::CACHE_MODE_WARM);
  }
  std::atomic<int> errors = 0;
  std::vector<double> resident;
  const int each = Length(6400, 1000000) / kClients / kPhases + 1;
  for (int phase = 0; phase < kPhases; ++phase) {
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients.emplace_back([&, i, client = Connect()] {
        for (int call = 0; call < each; ++call) {
          if (!client.Lookup(queries[(i + call) % queries.size()]).ok()) ++errors;
        }
      });
    }
    clients.clear();
    resident.push_back(ResidentMebibytes());
  }
  std::cout << each * kClients * kPhases
            << " lookups; resident MiB after each quarter: " << testing::PrintToString(resident)
            << '\n';
  EXPECT_EQ(errors, 0);
  EXPECT_FALSE(sweep->Exited());
  EXPECT_EQ(Must(Connect().Lookup(queries[0])).source(), v1::SOURCE_MEASURED)
      << "the lookups must include hits";
  // In the full drill, a leak of 16 bytes a lookup would exceed 10 MiB. The limit cannot apply
  // under a sanitizer, which holds on to freed memory.
  if (!DaemonHasSanitizer()) {
    EXPECT_LT(resident.back() - resident.front(), 10);
  }
}

}  // namespace
}  // namespace tiletune::test
