#include <csignal>

#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

using ServiceTest = DaemonTest;

TEST_F(ServiceTest, AWinnerIsServedUnchangedAfterARestart) {
  Start({}, "127.0.0.1:0");
  const std::vector<v1::Query> queries = {
      QueryFor("matmul {m: 33 n: 65 k: 129 dtype: DTYPE_BF16 trans_b: true bias: true}"),
      QueryFor("softmax {shape: [7, 33, 20] axis: 1 dtype: DTYPE_F16}")};
  const Client client = Connect();
  std::vector<v1::Answer> winners;
  for (const v1::Query& query : queries) {
    EXPECT_EQ(Must(client.Lookup(query)).source(), v1::SOURCE_DEFAULT);
    v1::TuneRequest request;
    *request.mutable_query() = query;
    std::vector<v1::JobState> states;
    const v1::Answer& winner =
        winners.emplace_back(Must(client.Tune(request, [&](const v1::Job& job) {
          states.push_back(job.state());
          return true;
        })));
    EXPECT_EQ(states.back(), v1::JOB_STATE_SUCCEEDED);
    EXPECT_EQ(winner.source(), v1::SOURCE_MEASURED);
    EXPECT_GT(winner.time_us(), 0);
    // Whether a real kernel beats the default is up to the machine, but a gain must be certain.
    if (winner.has_gain()) {
      EXPECT_GT(winner.gain().low(), 1);
    } else {
      EXPECT_EQ(winner.time_us(), winner.default_time_us());
      EXPECT_THAT(winner.tiling(), SameAs(Must(client.ListCandidates(query, 1)).front().tiling()));
    }
    EXPECT_EQ(winner.provenance().device(), "cpu");
    EXPECT_TRUE(Must(client.CheckTiling(query, winner.tiling())).legal());
    EXPECT_GE(TrialsOf(query).size(), winner.search().candidates_tried());
    for (const v1::Trial& trial : TrialsOf(query))
      EXPECT_NE(trial.outcome(), v1::OUTCOME_WRONG_RESULT) << trial.detail();
  }

  EXPECT_EQ(Stop(SIGTERM).exit_code, 0);
  EXPECT_THAT(client.Lookup(queries[0]),
              FailsWith(absl::StatusCode::kUnavailable, "cannot reach tiletuned at " + address_));
  Start({}, address_);
  WaitUntil([&] { return client.ListDevices().ok(); });
  for (size_t i = 0; i < queries.size(); ++i) {
    EXPECT_THAT(Must(client.Lookup(queries[i])), SameAs(winners[i]));
    EXPECT_THAT(Must(client.Tune(TuneRequestFor(queries[i], 1))), SameAs(winners[i]));
  }
  EXPECT_THAT(Must(client.ListJobs()), testing::IsEmpty()) << "stored keys launch nothing";
}

TEST_F(ServiceTest, ForceSearchesAgain) {
  Start();
  v1::TuneRequest request = TuneRequestFor(QueryFor("softmax {shape: [3, 40]}"), 30);
  const v1::Answer first = Must(Connect().Tune(request));
  request.set_force(true);
  EXPECT_NE(Must(Connect().Tune(request)).provenance().seed(), first.provenance().seed());
}

TEST_F(ServiceTest, ABatchKeepsItsOrderAndABadQueryFailsAlone) {
  Start();
  std::vector<v1::Query> queries;
  queries.reserve(2500);
  for (int r = 0; r < 2500; ++r)
    queries.push_back(QueryFor("softmax {shape: " + std::to_string(r) + "}"));
  const auto results = Must(Connect().BatchLookup(queries));
  ASSERT_EQ(results.size(), queries.size());
  EXPECT_THAT(results[0], IsInvalid("softmax.shape"));
  for (int r = 1; r < 2500; ++r) ASSERT_EQ(Must(results[r]).problem().softmax().shape(1), r);
}

TEST_F(ServiceTest, BadJobsAreRefusedBeforeTheyQueue) {
  Start({"--max-trial-memory", "1MiB"});
  const Client client = Connect();
  const v1::Query small = QueryFor("matmul {m: 8 n: 8 k: 8}");
  for (const double budget : {0.0, -1.0, 1e9, std::nan("")}) {
    EXPECT_THAT(client.Tune(TuneRequestFor(small, budget)), IsInvalid("budget_seconds"));
  }
  const v1::Query large = QueryFor("matmul {m: 512 n: 512 k: 512}");
  EXPECT_THAT(client.Tune(TuneRequestFor(large, 1)),
              FailsWith(absl::StatusCode::kResourceExhausted, "above the cap of 1 MiB"));
  EXPECT_OK(client.Lookup(large));
  EXPECT_THAT(
      client.Tune(TuneRequestFor(QueryFor("matmul {m: 8 n: 8 k: 8}", "single_core_m {min: 9}"), 1)),
      IsInvalid("constraints.single_core_m"));
  v1::Query elsewhere = small;
  elsewhere.set_target("cpu/other/neon/4c");
  EXPECT_THAT(client.Tune(TuneRequestFor(elsewhere, 1)),
              FailsWith(absl::StatusCode::kFailedPrecondition, "no such device"));
  v1::Query older = small;
  older.set_kernel_version("0");
  EXPECT_THAT(client.Tune(TuneRequestFor(older, 1)),
              FailsWith(absl::StatusCode::kFailedPrecondition, "kernel_version 0"));
  EXPECT_THAT(Must(client.ListJobs()), testing::IsEmpty());
}

TEST_F(ServiceTest, AMissingWorkerFailsTheJobButNotTheDaemon) {
  Start({"--worker", folder_ / "absent"});
  const v1::Query query = QueryFor("softmax {shape: 8}");
  EXPECT_THAT(Connect().Tune(TuneRequestFor(query, 30)),
              FailsWith(absl::StatusCode::kUnavailable, "cannot start " + folder_ / "absent"));
  EXPECT_OK(Connect().Lookup(query));
}

TEST_F(ServiceTest, ASecondDaemonIsToldWhoHasTheFileOrTheAddress) {
  for (const std::string& listen : {std::string("127.0.0.1:0"), "unix:" + folder_ / "socket"}) {
    Start({}, listen);
    const Finished same_file =
        RunProgram({"tiletuned", "--db", db_, "--listen", "unix:" + folder_ / "other"});
    EXPECT_EQ(same_file.exit_code, 1);
    EXPECT_THAT(same_file.err, testing::AllOf(HasSubstr("pid " + std::to_string(daemon_->pid())),
                                              HasSubstr(address_)));
    const Finished same_address =
        RunProgram({"tiletuned", "--db", folder_ / "other.db", "--listen", address_});
    EXPECT_EQ(same_address.exit_code, 1);
    EXPECT_THAT(same_address.err, HasSubstr(address_));
    EXPECT_OK(Connect().ListDevices());
    Stop(SIGTERM);
  }
}

TEST_F(ServiceTest, ListensOnlyOnThisHost) {
  for (const char* listen :
       {"0.0.0.0:7455", "[::]:7455", ":7455", "127.0.0.1", "127.0.0.1:70000", "unix:"}) {
    const Finished daemon = RunProgram({"tiletuned", "--db", db_, "--listen", listen});
    EXPECT_EQ(daemon.exit_code, 2) << listen;
    EXPECT_THAT(daemon.err, HasSubstr("--listen"));
  }
  EXPECT_FALSE(std::filesystem::exists(db_));
}

TEST_F(ServiceTest, TheExampleRunsTheKernelWithALookedUpTiling) {
  Start();
  EXPECT_THAT(RunProgram({"tuned_matmul", address_}).out, testing::StartsWith("default tiling"));
  ASSERT_EQ(Cli("tune matmul --m 16 --n 1024 --k 3072 --trans-b").exit_code, 0);
  const Finished example = RunProgram({"tuned_matmul", address_});
  EXPECT_THAT(example.out, testing::StartsWith("measured tiling"));
  EXPECT_THAT(example.out, HasSubstr("y[0][0] = 384, y[15][1023] = 384"));
}

TEST_F(ServiceTest, GrpcurlFindsTheServiceByReflection) {
  if (RunProgram({"/bin/sh", "-c", "command -v grpcurl"}).exit_code != 0)
    GTEST_SKIP() << "grpcurl is not installed";
  Start({}, "127.0.0.1:0");
  const auto grpcurl = [&](const std::string& method, const std::string& body) {
    return RunProgram({"/usr/bin/env", "grpcurl", "-plaintext", "-d", body, address_, method});
  };
  EXPECT_THAT(grpcurl("list", "").out, HasSubstr("tiletune.v1.TunerService"));
  EXPECT_THAT(
      grpcurl("grpc.health.v1.Health/Check", R"({"service": "tiletune.v1.TunerService"})").out,
      HasSubstr("\"SERVING\""));
  EXPECT_THAT(grpcurl("tiletune.v1.TunerService/Lookup",
                      R"({"query": {"problem": {"matmul": {"m": 1, "n": 2, "k": 3}}}})")
                  .out,
              HasSubstr("SOURCE_DEFAULT"));
  std::string queries = R"({"queries": [{})";
  for (int i = 0; i < 10000; ++i) queries += ",{}";
  EXPECT_THAT(grpcurl("tiletune.v1.TunerService/BatchLookup", queries + "]}").err,
              HasSubstr("ResourceExhausted"));
}

}  // namespace
}  // namespace tiletune::test
