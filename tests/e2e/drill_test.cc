// The fault drill, which is brief unless TILETUNE_FULL_DRILL is set: see deploy/drill.sh.
#include <atomic>
#include <csignal>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/status_macros.h"
#include "tests/support/probes.h"
#include "tests/support/records_fixture.h"

namespace tiletune::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

int Length(int brief, int full) {
  return std::getenv("TILETUNE_FULL_DRILL") == nullptr ? brief : full;
}

class DrillTest : public RecordsTest {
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

  // The records that the sweep has stored.
  std::set<std::string> Records() const {
    std::set<std::string> records;
    EXPECT_OK(Connect().ListRecords(
        Parse<v1::RecordFilter>("target: 'cpu'"),
        [&](const v1::Answer& record) { records.insert(record.SerializeAsString()); }));
    return records;
  }
};

// Imports, forgets and exports records without a pause, and keeps track of what was acknowledged.
class Churn {
 public:
  explicit Churn(v1::Answer model) : model_(std::move(model)) {}

  // Goes on until it is stopped, or a call fails because the daemon was killed.
  void Run(const std::stop_token& stop, const Client& client) {
    while (!stop.stop_requested() && Step(client)) continue;
  }

  // Checks the daemon's records against what it acknowledged. The call that a kill interrupted may
  // or may not have taken effect.
  void Verify(const Client& client) {
    const Times stored = Must(Export(client));
    ASSERT_TRUE(stored == acknowledged_ || stored == intended_);
    acknowledged_ = intended_ = stored;
  }

  int64_t calls() const { return calls_; }

 private:
  using Times = std::map<std::string, double>;  // Each record's time, by its kernel version.

  bool Step(const Client& client) {
    // Few versions are used, so that records are often replaced and forgotten.
    const auto version = [&] { return absl::StrCat("v", random_() % 40); };
    bool done = false;
    if (const auto choice = random_() % 4; choice < 2) {
      v1::ImportRequest request;
      for (int i = 0; i < 5; ++i) {
        v1::Answer& record = *request.add_records() = model_;
        record.set_kernel_version(version());
        record.set_time_us(intended_[record.kernel_version()] = static_cast<double>(++date_));
        record.mutable_provenance()->mutable_time()->set_seconds(date_);
      }
      done = client.Import(request).ok();
    } else if (choice == 2) {
      v1::ForgetRequest request;
      request.mutable_filter()->set_kernel_version(version());
      intended_.erase(request.filter().kernel_version());
      done = client.Forget(request).ok();
    } else {
      const absl::StatusOr<Times> exported = Export(client);
      done = exported.ok();
      EXPECT_TRUE(!done || *exported == acknowledged_);
    }
    if (done) acknowledged_ = intended_;
    calls_ += done ? 1 : 0;
    return done;
  }

  absl::StatusOr<Times> Export(const Client& client) const {
    v1::RecordFilter filter;
    filter.set_target(model_.target());
    Times times;
    TT_RETURN_IF_ERROR(client.Export(filter, [&](const v1::Answer& record) {
      times[record.kernel_version()] = record.time_us();
    }));
    return times;
  }

  v1::Answer model_;
  std::mt19937 random_{2};
  Times acknowledged_;
  Times intended_;
  int64_t date_ = 0;
  int64_t calls_ = 0;
};

TEST_F(DrillTest, KillsAmidSweepsImportsAndForgetsLoseNothingAndLeaveNoOrphan) {
  // Each start checks the whole file, which few trials keep small.
  const std::vector<std::string> flags = {"--max-trials", "2000"};
  Start(flags);
  StartSweep();
  Churn churn(Record(8, "Ascend910B1", 1));
  std::mt19937 random(1);
  const size_t at_first = Records().size();
  const int kills = Length(10, 1000);
  for (int kill_number = 0; kill_number < kills; ++kill_number) {
    SCOPED_TRACE(absl::StrCat("kill ", kill_number));
    std::vector<pid_t> workers;
    WaitUntil([&] { return !(workers = ChildrenOf(daemon_->pid())).empty(); });
    std::jthread churning(
        [&, client = Connect()](const std::stop_token& stop) { churn.Run(stop, client); });
    // The pause only varies where the kill lands. Every landing must pass.
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 100000));
    const std::set<std::string> acknowledged = Records();
    const bool kills_daemon = random() % 4 > 0;
    for (const pid_t worker : ChildrenOf(daemon_->pid())) {
      workers.push_back(worker);
      if (!kills_daemon) kill(worker, SIGKILL);
    }
    if (kills_daemon) Stop(SIGKILL);
    churning = {};
    if (kills_daemon) {
      WaitUntil([&] { return std::ranges::none_of(workers, IsRunning); });
      Start(flags);
    }
    ASSERT_TRUE(std::ranges::includes(Records(), acknowledged));
    ASSERT_NO_FATAL_FAILURE(churn.Verify(Connect()));
  }
  WaitUntil([&] { return Records().size() > at_first; });
  std::cout << kills << " kills, amid " << Records().size() << " tuned records and "
            << churn.calls() << " imports, forgets and exports\n";
  EXPECT_GT(churn.calls(), 0);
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
  const std::string sound = ReadFile(TILETUNE_FIXTURES "/stored/e51f2e1.sqlite");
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
    resident.push_back(MebibytesOf(daemon_->pid(), "VmRSS"));
  }
  std::cout << each * kClients * kPhases
            << " lookups; resident MiB after each quarter: " << testing::PrintToString(resident)
            << '\n';
  EXPECT_EQ(errors, 0);
  EXPECT_FALSE(sweep->Exited());
  EXPECT_EQ(Must(Connect().Lookup(queries[0])).source(), v1::SOURCE_MEASURED)
      << "the lookups must include hits";
  // In the full drill, a leak of 16 bytes a lookup would exceed 10 MiB. The limit cannot apply
  // under a sanitizer, which holds on to freed memory, or to an emulator's memory.
  if (!HasSanitizer(daemon_->pid()) && !IsEmulated()) {
    EXPECT_LT(resident.back() - resident.front(), 10);
  }
}

}  // namespace
}  // namespace tiletune::test
