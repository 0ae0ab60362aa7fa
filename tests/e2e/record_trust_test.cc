// Results that must not be stored, shipped or let through a gate, against the real daemon.
#include <csignal>
#include <future>

#include "absl/strings/str_replace.h"
#include "api/json.h"
#include "tests/support/records_fixture.h"
#include "tiletune/bundle.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kNpu = "Ascend910B1";

class RecordTrustTest : public RecordsTest {
 protected:
  RecordTrustTest() {
    unsetenv("TILETUNE_ASSUME_QUIET");
    StartFaulty();
  }

  void SetBusy(bool busy) const {
    busy ? WriteFile(folder_ / "faults.busy", "")
         : void(std::filesystem::remove(folder_ / "faults.busy"));
  }

  // What is stored after both records were imported, which must not depend on their order.
  v1::Answer Merged(const v1::Answer& a, const v1::Answer& b) const {
    std::vector<std::string> exports;
    for (const auto& [first, second] : {std::pair(a, b), {b, a}}) {
      OutputOf("forget --all");
      OutputOf("import" + File("first", FormatBundle({first})) +
               File("second", FormatBundle({second})));
      exports.push_back(OutputOf("list --json"));
    }
    EXPECT_EQ(exports[0], exports[1]);
    v1::Answer record;
    EXPECT_OK(ParseJson(exports[0], record));
    return record;
  }

  std::string workload_ = File("w.csv", "shape\n2x16\n");
  std::string problem_ = " softmax --shape 2,16";
};

TEST_F(RecordTrustTest, AProvisionalRecordIsCountedGatedAndMeasuredAgain) {
  OutputOf("lookup" + problem_);
  SetBusy(true);
  const Finished tune = Cli("tune --budget 2s" + problem_);
  ASSERT_EQ(tune.exit_code, 0) << tune.err;
  EXPECT_THAT(tune.out, AllOf(HasSubstr("provisional"), HasSubstr("not converged")));
  for (const std::string& command :
       {std::string("list"), std::string("export"), std::string("report"), "lookup -f" + workload_,
        "sweep --budget 2s" + workload_, "warmup --budget 2s --out -" + workload_}) {
    const Finished finished = Cli(command);
    EXPECT_EQ(finished.exit_code, 0) << command;
    EXPECT_THAT(finished.err, HasSubstr("1 of 1 records provisional")) << command;
  }
  EXPECT_THAT(Alone("other.db", "import" + File("bundle", OutputOf("export"))).err,
              HasSubstr("provisional"));
  EXPECT_EQ(Cli("lookup --require-measured" + problem_).exit_code, 0);
  EXPECT_EQ(Cli("lookup --require-quiet" + problem_).exit_code, 3);
  EXPECT_EQ(Cli("lookup --require-quiet -f" + workload_).exit_code, 3);
  EXPECT_EQ(
      Cli("warmup --budget 2s --require-quiet --out " + folder_ / "new" + workload_).exit_code, 3);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "new"));

  EXPECT_NE(OutputOf("misses --json"), "");

  SetBusy(false);
  const Finished warmup = Cli("warmup --budget 4m --require-quiet" + workload_);
  EXPECT_EQ(warmup.exit_code, 0);
  EXPECT_THAT(warmup.err, AllOf(HasSubstr("1 tuned"), Not(HasSubstr("provisional"))));
}

TEST_F(RecordTrustTest, ABusyRetuneLeavesAQuietRecordAsItIs) {
  const std::string quiet = OutputOf("tune --budget 4m --json" + problem_);
  SetFaults(
      "fast " +
      ToJson(Must(Connect().ListCandidates(QueryFor("softmax {shape: [2, 16]}"))).back().tiling()));
  SetBusy(true);
  EXPECT_THAT(Cli("tune --force --budget 2s" + problem_).err, HasSubstr("the stored record stays"));
  EXPECT_EQ(OutputOf("lookup --json" + problem_), quiet);
}

TEST_F(RecordTrustTest, AnImportPrefersAQuietRecordAndARealSearch) {
  const v1::Answer sound = Record(8, kNpu, 5);
  v1::Answer busy = Record(8, kNpu, 9, /*converged=*/true);
  v1::Answer ignored = busy;
  busy.mutable_search()->set_device_busy(true);
  ignored.mutable_search()->set_entry_ignored(true);
  EXPECT_THAT(Merged(sound, busy), SameAs(sound));
  EXPECT_THAT(Merged(sound, ignored), SameAs(sound));
}

TEST_F(RecordTrustTest, FiguresThatNoMeasurementGivesAreRejected) {
  v1::ImportRequest request;
  for (const char* change : {"gain {ratio: 2 low: nan high: 3}", "gain {ratio: 2 low: 3 high: 1}",
                             "gain {ratio: 2 high: inf}", "search {elapsed_seconds: nan}",
                             "provenance {time {seconds: 253402300799}}"}) {
    *request.add_records() = Record(8, kNpu, 5);
    request.mutable_records()->rbegin()->MergeFrom(Parse<v1::Answer>(change));
  }
  EXPECT_EQ(Must(Connect().Import(request)).rejections_size(), request.records_size());
}

TEST_F(RecordTrustTest, AWorkerKilledOrSuspendedFromOutsideIsNotHeldAgainstItsTiling) {
  // The problem is so large that the watchdog leaves its first launch alone for many minutes.
  v1::Query query = QueryFor("matmul {m: 8192 n: 8192 k: 8192}", "max_cores: 1");
  query.set_cache_mode(v1::CACHE_MODE_WARM);
  const std::vector<v1::Answer> best = Must(Connect().ListCandidates(query, 2));
  const std::string fast = "fast " + ToJson(best[1].tiling()) + "\n";
  v1::TuneRequest request = TuneRequestFor(query, 3600);
  request.set_force(true);
  for (const int signal : {SIGKILL, SIGINT, SIGSTOP}) {
    std::filesystem::remove(folder_ / "faults.hung");
    SetFaults(fast + "hang " + ToJson(best[0].tiling()));
    auto tune = std::async(std::launch::async, [&] { return Connect().Tune(request); });
    WaitUntil([&] { return ReadFile(folder_ / "faults.hung").ends_with('\n'); });
    SetFaults(fast);
    kill(HungWorker(), signal);
    const v1::Answer answer = Must(tune.get());
    ASSERT_EQ(answer.search().candidates_failed(), 0) << signal;
    EXPECT_NEAR(answer.gain().ratio(), 10, 1e-6);
  }
}

TEST_F(RecordTrustTest, AnEmptyWorkloadPassesNoGateAndReplacesNoBundle) {
  const std::string bundle = File("bundle", "precious");
  for (const char* contents : {"m,n,k\n", "Validator,PT_VERSION,2.4.0\n",
                               "Type,Duration(us),Input Shapes,Input Data Types,Input "
                               "Formats,Output Shapes,Output Data Types\n"}) {
    const std::string empty = File("empty.csv", contents);
    EXPECT_EQ(Cli("lookup --require-measured -f" + empty).exit_code, 2) << contents;
    EXPECT_EQ(Cli(absl::StrCat("warmup", empty, " --out", bundle)).exit_code, 2) << contents;
  }
  EXPECT_EQ(Cli("export --out" + bundle).exit_code, 2);
  EXPECT_EQ(ReadFile(folder_ / "bundle"), "precious");
  EXPECT_EQ(Cli("sweep" + File("misses.csv", OutputOf("misses"))).exit_code, 0);
}

TEST_F(RecordTrustTest, OnlyABundleThatLacksLinesIsRefused) {
  OutputOf("import" + File("three", FormatBundle({Record(8, kNpu, 5), Record(9, kNpu, 5),
                                                  Record(10, kNpu, 5)})));
  const std::string whole = OutputOf("export");
  const std::string cut = whole.substr(0, whole.rfind('\n', whole.size() - 2) + 1);
  const auto warnings = [&](const std::string& contents) {
    const Finished import = Cli("import" + File("bundle", contents));
    EXPECT_EQ(import.exit_code, import.err.empty() ? 0 : 2);
    const Finished allowed = Cli("import --allow-partial " + folder_ / "bundle");
    EXPECT_EQ(allowed.exit_code, 0);
    EXPECT_EQ(allowed.err.empty(), import.err.empty());
    return import.err;
  };
  EXPECT_THAT(warnings(cut), HasSubstr("has 2 of the 3 lines"));
  EXPECT_THAT(warnings(whole + cut), HasSubstr("has 2 of the 3 lines"));
  EXPECT_EQ(warnings(whole + FormatBundle({Record(11, kNpu, 5)}) + whole), "");
  EXPECT_EQ(warnings(absl::StrReplaceAll(whole, {{R"("time_us":5)", R"("time_us":6)"}})), "");
  EXPECT_EQ(warnings(absl::StrReplaceAll(
                cut, {{R"("bundle_version":2,"bundle_lines":3)", R"("bundle_version":1)"}})),
            "");
}

}  // namespace
}  // namespace tiletune::test
