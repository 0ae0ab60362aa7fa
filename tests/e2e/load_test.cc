// Large requests, many callers and full queues, against the real daemon.
#include <csignal>

#include "api/limits.h"
#include "base/system.h"
#include "grpcpp/create_channel.h"
#include "tests/support/probes.h"
#include "tests/support/records_fixture.h"
#include "tiletune/cache.h"
#include "tiletune/v1/service.grpc.pb.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

class LoadTest : public RecordsTest {
 protected:
  void StartFaultyWith(std::vector<std::string> flags) {
    flags.insert(flags.end(), {"--worker", SiblingProgram("faulty_worker")});
    Start(flags);
  }

  v1::Job LastJob() const { return Must(Connect().ListJobs()).back(); }
};

TEST_F(LoadTest, TheTokenAndTheSizeAreCheckedBeforeARequestIsParsed) {
  WriteFile(folder_ / "token", "secret");
  Start({"--token-file", folder_ / "token"});
  // Field 1 with a length of 0, again and again.
  std::string items(kMaxRequestBytes, '\0');
  for (size_t i = 0; i < items.size(); i += 2) items[i] = '\n';
  EXPECT_TRUE(absl::IsUnauthenticated(CallWithBytes(address_, "Import", items)));
  for (const char* method : {"BatchLookup", "Lookup", "CheckTiling", "ListDevices"}) {
    EXPECT_TRUE(absl::IsResourceExhausted(CallWithBytes(address_, method, items))) << method;
  }
  EXPECT_THAT(CallWithBytes(address_, "Lookup", std::string(5000, '\xFF')),
              IsInvalid("not a valid message"));
  if (!HasSanitizer(daemon_->pid())) {
    EXPECT_LT(MebibytesOf(daemon_->pid(), "VmHWM"), 400);
  }
}

TEST_F(LoadTest, StreamsAreLimitedAndStrangersHaveTheirOwnCount) {
  WriteFile(folder_ / "token", "secret");
  setenv("TILETUNE_TOKEN_FILE", (folder_ / "token").c_str(), 1);
  StartFaultyWith({"--token-file", folder_ / "token"});
  const auto tune = StartHungTune();
  v1::TunerService::Stub stub(grpc::CreateChannel(address_, grpc::InsecureChannelCredentials()));
  std::vector<grpc::ClientContext> contexts(520);
  std::vector<std::unique_ptr<grpc::ClientReader<v1::WatchJobResponse>>> streams;
  int open = 0;
  for (grpc::ClientContext& context : contexts) {
    v1::WatchJobResponse response;
    context.AddMetadata("authorization", "Bearer secret");
    streams.push_back(stub.WatchJob(&context, Parse<v1::WatchJobRequest>("job_id: 1")));
    open += streams.back()->Read(&response) ? 1 : 0;
  }
  EXPECT_EQ(open, 511) << "beside the tune";
  EXPECT_OK(Client(address_).ListCandidates(QueryFor("softmax {shape: [2, 9]}"), 1).status());
  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
}

TEST_F(LoadTest, AFullQueueRefusesATuneForNowAndMakesASweepWait) {
  StartFaultyWith({"--max-queued-jobs", "1"});
  const auto running = StartHungTune();
  Process waiting(Command("tune softmax --shape 2,9 --budget 4m"));
  WaitUntil([&] { return LastJob().id() == 2; });
  const Finished refused = Cli("tune softmax --shape 2,10");
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.err, HasSubstr("the queue is full"));

  Process sweep(Command("sweep --budget 4m" + File("w.csv", "shape\n2x11\n2x12\n2x13\n")));
  WaitUntil([&] { return LastJob().has_sweep() || sweep.Exited(); });
  OutputOf("cancel 1");
  EXPECT_THAT(sweep.Wait().err, HasSubstr("3 tuned, 0 failed"));
  EXPECT_EQ(waiting.Wait().exit_code, 0);
}

TEST_F(LoadTest, ASuspendedIdleWorkerIsReplaced) {
  StartFaulty();
  OutputOf("tune softmax --shape 2,9 --budget 4m");
  const std::vector<pid_t> workers = ChildrenOf(daemon_->pid());
  ASSERT_EQ(workers.size(), 1);
  kill(workers[0], SIGSTOP);
  EXPECT_EQ(Process(Command("tune softmax --shape 2,10 --budget 4m")).Wait().exit_code, 0);
  EXPECT_FALSE(IsRunning(workers[0]));
}

TEST_F(LoadTest, CtrlCCancelsAJobWhoseOtherCallerWasKilled) {
  StartFaulty();
  const auto first = StartHungTune();
  first->Signal(SIGKILL);
  WaitUntil([&] { return LastJob().waiting() == 0; });
  Process second(Command(
      "tune matmul --m 8192 --n 8192 --k 8192 --max-cores 1 --cache-mode warm --budget 1h"));
  WaitUntil([&] { return LastJob().requests() == 2; });
  second.Signal(SIGINT);
  EXPECT_THAT(second.Wait().err, HasSubstr("was cancelled"));
}

TEST_F(LoadTest, AMissBeingTunedGivesTheDeviceToAnotherDaemonsRequest) {
  StartFaultyWith({"--tune-on-miss"});
  SetFaults("hang *");
  OutputOf("lookup matmul --m 8192 --n 8192 --k 8192 --max-cores 1 --cache-mode warm");
  WaitUntil([&] { return !ReadFile(folder_ / "faults.hung").empty(); });
  EXPECT_EQ(Process({"tiletune", "--db", folder_ / "other.db", "tune", "softmax", "--shape", "2,9",
                     "--budget", "30s"})
                .Wait()
                .exit_code,
            0);
}

TEST_F(LoadTest, TheCacheFollowsAnyNumberOfChanges) {
  Start();
  const auto problem = Parse<v1::Problem>("softmax {shape: [2, 9]}");
  OutputOf("tune softmax --shape 2,9 --budget 30s");
  const std::string bundle = File("bundle", OutputOf("export"));
  TilingCache cache(address_, {.capacity = 1, .timeout_seconds = 30});
  ASSERT_OK(cache.Preload({problem}));
  for (int change = 0; change < 8; ++change) {
    OutputOf(change % 2 == 0 ? "forget --all" : "import" + bundle);
    ASSERT_OK(cache.Refresh());
    EXPECT_EQ(cache.Find(problem)->source(),
              change % 2 == 0 ? v1::SOURCE_DEFAULT : v1::SOURCE_MEASURED);
  }
}

}  // namespace
}  // namespace tiletune::test
