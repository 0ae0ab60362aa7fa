// Faults that users of other tuners have met, against the real daemon.
#include <csignal>
#include <future>
#include <map>

#include "api/json.h"
#include "base/clock.h"
#include "base/system.h"
#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

struct Fault {
  std::string name;
  v1::Outcome outcome;
  std::string reason;
};

class JobsTest : public DaemonTest {
 protected:
  JobsTest() {
    query_.set_cache_mode(v1::CACHE_MODE_WARM);
    StartFaulty();
    EXPECT_OK(Connect().Tune(TuneRequestFor(stored_, kAmpleSeconds)));
  }

  void ExpectLookupsAnswer(const Client& client) const {
    EXPECT_EQ(Must(client.Lookup(stored_)).source(), v1::SOURCE_MEASURED);
    EXPECT_EQ(Must(client.Lookup(QueryFor("matmul {m: 77 n: 1001 k: 513}"))).source(),
              v1::SOURCE_DEFAULT);
  }

  // Injects `faults` into the candidates that rank next after the default, and tunes while lookups
  // go on.
  void ExpectRecordedAndBeaten(const std::vector<Fault>& faults) {
    const Client client = Connect();
    const std::vector<v1::Answer> candidates = Must(client.ListCandidates(query_));
    std::map<std::string, Fault> fault_of;
    std::string lines;
    for (const Fault& fault : faults) {
      const std::string tiling = ToJson(candidates.at(fault_of.size() + 1).tiling());
      fault_of.emplace(tiling, fault);
      lines += fault.name + " " + tiling + "\n";
    }
    SetFaults(lines);
    auto tune = std::async(std::launch::async,
                           [&] { return client.Tune(TuneRequestFor(query_, kAmpleSeconds)); });
    do {
      ExpectLookupsAnswer(client);
    } while (tune.wait_for(std::chrono::milliseconds(2)) != std::future_status::ready);

    const v1::Answer answer = Must(tune.get());
    EXPECT_FALSE(fault_of.contains(ToJson(answer.tiling())));
    EXPECT_EQ(answer.search().candidates_tried(), candidates.size());
    size_t recorded = 0;
    for (const v1::Trial& trial : TrialsOf(query_)) {
      const auto fault = fault_of.find(ToJson(trial.tiling()));
      if (fault == fault_of.end()) continue;
      ++recorded;
      EXPECT_EQ(trial.outcome(), fault->second.outcome) << fault->second.name;
      EXPECT_THAT(trial.detail(), HasSubstr(fault->second.reason));
      EXPECT_FALSE(trial.has_time_us());
    }
    EXPECT_EQ(recorded, faults.size());
  }

  // The time for which the worker is stuck is counted in ticks, each of which ends with lookups
  // that the daemon answered. A slow or stalled machine gives fewer ticks, and never more.
  void ExpectStoppedByTheBudget(const std::string& fault, double budget,
                                const std::string& message) {
    constexpr double kGraceSeconds = 1;  // The most by which a job may outlast its budget.
    constexpr std::chrono::duration<double> kTick(0.05);
    // One launch would take 2 TFLOP on one core, so the watchdog cannot be what ends the job.
    const v1::Query huge =
        QueryFor("matmul {m: 8192 n: 8192 k: 16384 dtype: DTYPE_BF16}", "max_cores: 1");
    const Client client = Connect();
    SetFaults(fault);
    const double start = MonotonicSeconds();
    auto tune =
        std::async(std::launch::async, [&] { return client.Tune(TuneRequestFor(huge, budget)); });
    double stuck_seconds = 0;
    while (tune.wait_for(kTick) != std::future_status::ready) {
      ExpectLookupsAnswer(client);
      if (!WorkerIsStuck()) continue;
      stuck_seconds += kTick.count();
      if (stuck_seconds >= budget + kGraceSeconds) {
        ADD_FAILURE() << "the worker outlived the budget and the grace";
        EXPECT_OK(client.CancelJob(Must(client.ListJobs()).back().id()));
      }
    }
    EXPECT_GE(MonotonicSeconds() - start, budget);
    EXPECT_THAT(tune.get(), FailsWith(absl::StatusCode::kDeadlineExceeded, message));
    EXPECT_FALSE(WorkerIsStuck());
    EXPECT_EQ(Must(client.Lookup(huge)).source(), v1::SOURCE_DEFAULT);
    SetFaults("");
    EXPECT_OK(client.Tune(TuneRequestFor(query_, kAmpleSeconds)));
  }

  bool WorkerIsStuck() const {
    return ReadFile(folder_ / "faults.hung").ends_with('\n') && IsRunning(HungWorker());
  }

  // Both problems have spaces small enough to be searched to the end.
  v1::Query stored_ = QueryFor("softmax {shape: [2, 16]}");
  v1::Query query_ =
      QueryFor("matmul {m: 19 n: 23 k: 29 trans_b: true}", "max_cores: 1 double_buffer: false");
};

TEST_F(JobsTest, CrashingAndHangingCandidatesAreRecordedAndTheSearchFinishes) {
  ExpectRecordedAndBeaten(
      {{.name = "crash", .outcome = v1::OUTCOME_CRASHED, .reason = "killed by signal 11"},
       {.name = "hang", .outcome = v1::OUTCOME_TIMED_OUT, .reason = "watchdog"},
       {.name = "write_input", .outcome = v1::OUTCOME_CRASHED, .reason = "killed by signal 11"},
       {.name = "refuse", .outcome = v1::OUTCOME_LAUNCH_FAILED, .reason = "no memory"}});
  EXPECT_FALSE(IsRunning(HungWorker()));
}

TEST_F(JobsTest, TheFastestCandidatesNeverWinWithWrongOutput) {
  ExpectRecordedAndBeaten(
      {{.name = "edge", .outcome = v1::OUTCOME_WRONG_RESULT, .reason = "C[18,22]"},
       {.name = "nan", .outcome = v1::OUTCOME_WRONG_RESULT, .reason = "is nan"},
       {.name = "nothing", .outcome = v1::OUTCOME_WRONG_RESULT, .reason = "C[0,0]"},
       {.name = "overrun", .outcome = v1::OUTCOME_WRONG_RESULT, .reason = "next to the output"},
       {.name = "overrun_workspace", .outcome = v1::OUTCOME_WRONG_RESULT, .reason = "workspace"}});
}

TEST_F(JobsTest, TheFastestSoundCandidateWinsWithItsMeasuredGain) {
  const v1::Tiling fastest = Must(Connect().ListCandidates(query_)).back().tiling();
  SetFaults("fast " + ToJson(fastest));
  const v1::Answer answer = Must(Connect().Tune(TuneRequestFor(query_, kAmpleSeconds)));
  EXPECT_THAT(answer.tiling(), SameAs(fastest));
  EXPECT_DOUBLE_EQ(answer.time_us(), 20);
  EXPECT_DOUBLE_EQ(answer.default_time_us(), 200);
  EXPECT_NEAR(answer.gain().ratio(), 10, 1e-6);
  Stop(SIGTERM);
  Start();
  EXPECT_THAT(Must(Connect().Lookup(query_)), SameAs(answer));
}

TEST_F(JobsTest, IfAllFailNoWinnerIsStored) {
  SetFaults("edge *");
  EXPECT_THAT(Connect().Tune(TuneRequestFor(query_, kAmpleSeconds)),
              FailsWith(absl::StatusCode::kAborted, "no tiling gave a correct result"));
  Stop(SIGTERM);
  Start();
  EXPECT_EQ(Must(Connect().Lookup(query_)).source(), v1::SOURCE_DEFAULT);
  EXPECT_EQ(TrialsOf(query_).size(), Must(Connect().ListCandidates(query_)).size());
}

TEST_F(JobsTest, HitsAndMissesAreAnsweredWhileAKernelHangs) {
  const auto tune = StartHungTune();
  const Client client = Connect();
  const v1::Job job = Must(client.ListJobs()).back();
  for (int i = 0; i < 200; ++i) ExpectLookupsAnswer(client);
  EXPECT_EQ(Must(client.Lookup(job.query())).source(), v1::SOURCE_DEFAULT);
  EXPECT_TRUE(IsRunning(HungWorker())) << "no lookup may wait for the hung kernel";
  EXPECT_EQ(Must(client.ListDevices()).front().job_id(), job.id());

  EXPECT_EQ(Must(client.CancelJob(job.id())).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_FALSE(IsRunning(HungWorker()));
  EXPECT_EQ(tune->Wait().exit_code, 1);
  EXPECT_OK(client.Tune(TuneRequestFor(query_, kAmpleSeconds)));
}

TEST_F(JobsTest, ALaunchThatNeverEndsIsStoppedWithinTheBudgetAndTheStatedGrace) {
  ExpectStoppedByTheBudget("hang *", 2, "the budget of 2 s ended before");
}

TEST_F(JobsTest, ASetUpThatNeverEndsIsStoppedWithinTheBudgetAndTheStatedGrace) {
  ExpectStoppedByTheBudget("stall_setup *", 1,
                           "the budget of 1 s ended before the inputs were made");
}

TEST_F(JobsTest, AKilledDaemonTakesItsHungWorkerAlongAndLosesNothing) {
  const auto tune = StartHungTune();
  Stop(SIGKILL);
  WaitUntil([&] { return !IsRunning(HungWorker()); });
  EXPECT_THAT(tune->Wait().err, HasSubstr("cannot reach tiletuned"));
  Start();
  ExpectLookupsAnswer(Connect());
}

TEST_F(JobsTest, SigtermEndsJobsAndLeavesOneFile) {
  const auto tune = StartHungTune();
  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
  EXPECT_FALSE(IsRunning(HungWorker()));
  EXPECT_THAT(tune->Wait().err, HasSubstr("the daemon is stopping"));
  EXPECT_FALSE(std::filesystem::exists(db_ + "-wal"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "socket"));
}

TEST_F(JobsTest, CtrlCCancelsTheJob) {
  const auto tune = StartHungTune();
  tune->Signal(SIGINT);
  EXPECT_THAT(tune->Wait().err, HasSubstr("was cancelled"));
  EXPECT_EQ(Must(Connect().ListJobs()).back().state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(JobsTest, ConcurrentRequestsForOneKeyShareOneSearch) {
  const auto blocker = StartHungTune();
  const Client client = Connect();
  const int32_t blocker_id = Must(client.ListJobs()).back().id();
  std::vector<std::future<absl::StatusOr<v1::Answer>>> tunes(4);
  for (auto& tune : tunes)
    tune = std::async(std::launch::async,
                      [&] { return client.Tune(TuneRequestFor(query_, kAmpleSeconds)); });
  // A fifth caller leaves at once, which must not end the job for the other four.
  EXPECT_TRUE(absl::IsCancelled(
      client
          .Tune(TuneRequestFor(query_, kAmpleSeconds), [](const v1::Job& /*job*/) { return false; })
          .status()));
  WaitUntil([&] { return Must(client.ListJobs()).back().requests() == 5; });
  ASSERT_OK(client.CancelJob(blocker_id));

  const v1::Job job = Must(client.WatchJob(blocker_id + 1));
  EXPECT_EQ(job.state(), v1::JOB_STATE_SUCCEEDED);
  for (auto& tune : tunes) EXPECT_THAT(Must(tune.get()), SameAs(Must(client.Lookup(query_))));
  EXPECT_EQ(Must(client.ListJobs()).back().id(), job.id());
}

TEST_F(JobsTest, TwoDaemonsTakeTurnsAtADevice) {
  const auto blocker = StartHungTune();
  const Client first = Connect();
  db_ = folder_ / "second.db";
  Start({}, "unix:" + folder_ / "second");
  int reports = 0;
  EXPECT_OK(Connect().Tune(TuneRequestFor(query_, kAmpleSeconds), [&](const v1::Job& job) {
    if (++reports <= 3) {
      EXPECT_EQ(job.state(), v1::JOB_STATE_QUEUED);
    }
    if (reports == 3) {
      EXPECT_OK(first.CancelJob(Must(first.ListJobs()).back().id()));
    }
    return true;
  }));
  EXPECT_GT(reports, 3);
}

TEST_F(JobsTest, MissesAreTunedInTheBackgroundAndGiveWayToRequests) {
  Stop(SIGTERM);
  Start({"--worker", SiblingProgram("faulty_worker"), "--tune-on-miss"});
  SetFaults("hang *");
  v1::Query missed = QueryFor("matmul {m: 8192 n: 8192 k: 8192}", "max_cores: 1");
  missed.set_cache_mode(v1::CACHE_MODE_WARM);
  EXPECT_EQ(Must(Connect().Lookup(missed)).source(), v1::SOURCE_DEFAULT);
  WaitUntil([&] { return WorkerIsStuck(); });
  SetFaults("");
  EXPECT_EQ(Cli("tune matmul --m 4 --n 4 --k 4 --cache-mode warm").exit_code, 0);
  const v1::Job first = Must(Connect().ListJobs()).front();
  EXPECT_TRUE(first.background());
  EXPECT_THAT(first.error().message(), testing::HasSubstr("gave way"));
  WaitUntil([&] { return Must(Connect().ListMisses()).empty(); });
  EXPECT_EQ(Must(Connect().Lookup(missed)).source(), v1::SOURCE_MEASURED);
}

}  // namespace
}  // namespace tiletune::test
