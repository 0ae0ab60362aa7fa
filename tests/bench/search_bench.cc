// Judges short searches and borrowed tilings on this host's CPU, by timing them again, interleaved.
//
//   search_bench budget [SECONDS]   a 2 s search against a long one (60 s) that never stops early
//   search_bench borrow             borrowed answers against tuning directly, and the default
//   search_bench cover [SEED]       a layer's table against tuning directly, at random M
#include <cmath>
#include <iostream>
#include <random>

#include "absl/strings/str_format.h"
#include "answers/answers.h"
#include "api/json.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "server/tuning/resident_driver.h"
#include "server/worker/worker_device.h"
#include "tests/bench/retime.h"
#include "tiletune/client.h"
#include "tiletune/describe.h"
#include "tiletune/private_daemon.h"
#include "tiletune/words.h"

namespace tiletune::bench {
namespace {

constexpr std::array kVariedProblems = {
    R"({"matmul": {"m": 1, "n": 5120, "k": 2048, "dtype": "DTYPE_BF16", "trans_b": true}})",
    R"({"matmul": {"m": 6, "n": 2048, "k": 1536}})",
    R"({"matmul": {"m": 24, "n": 1536, "k": 1024, "trans_b": true}})",
    R"({"matmul": {"m": 100, "n": 896, "k": 2304, "dtype": "DTYPE_F16", "trans_b": true}})",
    R"({"matmul": {"m": 384, "n": 1280, "k": 640, "bias": true}})",
    R"({"matmul": {"m": 768, "n": 768, "k": 768, "trans_a": true}})",
    R"({"matmul": {"m": 40, "n": 48, "k": 30000, "trans_b": true}})",
    R"({"matmul": {"m": 3000, "n": 96, "k": 80}})",
    R"({"matmul": {"m": 197, "n": 197, "k": 64, "batch": 12, "trans_b": true}})",
    R"({"matmul": {"m": 150, "n": 333, "k": 777, "dtype": "DTYPE_I8"}})",
    R"({"softmax": {"shape": [4, 50257]}})",
    R"({"softmax": {"shape": [16, 40, 900], "axis": 1}})"};

class Bench {
 public:
  absl::Status CompareBudgets(double long_seconds) {
    std::vector<double> ratios;
    for (const char* json : kVariedProblems) {
      v1::Query query;
      TT_RETURN_IF_ERROR(ParseJson(json, *query.mutable_problem()));
      TT_ASSIGN_OR_RETURN(const v1::Answer quick, TuneFor(query, 2, false));
      TT_ASSIGN_OR_RETURN(const v1::Answer thorough, TuneFor(query, long_seconds, true));
      TT_ASSIGN_OR_RETURN(ratios.emplace_back(), TimeRatio(quick, thorough));
      std::cout << absl::StrFormat("%-44s %4d and %5d tried: %.3f", Describe(quick.problem()),
                                   quick.search().candidates_tried(),
                                   thorough.search().candidates_tried(), ratios.back())
                << '\n';
    }
    Summarise("the 2 s winner's time over the long search's", ratios);
    return absl::OkStatus();
  }

  absl::Status CompareBorrowing() {
    std::vector<double> against_tuned;
    std::vector<double> against_default;
    for (const char* json : {R"({"matmul": {"n": 2048, "k": 1024, "trans_b": true}})",
                             R"({"matmul": {"n": 640, "k": 1792, "dtype": "DTYPE_BF16"}})"}) {
      v1::Query query;
      query.set_target("cpu");
      TT_RETURN_IF_ERROR(ParseJson(json, *query.mutable_problem()));
      v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
      Answers index(catalog_);
      for (int m = 1; m <= 256; m *= 2) {
        matmul.set_m(m);
        TT_ASSIGN_OR_RETURN(const v1::Answer winner, TuneFor(query, 2, false));
        index.Put(winner);
      }
      for (const int m : {3, 5, 7, 11, 14, 20, 27, 45, 56, 80, 111, 190}) {
        matmul.set_m(m);
        TT_ASSIGN_OR_RETURN(const v1::Answer borrowed, index.Lookup(query));
        TT_ASSIGN_OR_RETURN(const v1::Answer heuristic, Answers(catalog_).Lookup(query));
        TT_ASSIGN_OR_RETURN(const v1::Answer tuned, TuneFor(query, 2, false));
        TT_ASSIGN_OR_RETURN(against_tuned.emplace_back(), TimeRatio(borrowed, tuned));
        TT_ASSIGN_OR_RETURN(against_default.emplace_back(), TimeRatio(borrowed, heuristic));
        std::cout << absl::StrFormat("%-36s %-8s %.3f of tuned, %.3f of default",
                                     Describe(tuned.problem()), Word(borrowed.source()),
                                     against_tuned.back(), against_default.back())
                  << '\n';
      }
    }
    Summarise("the answer's time over that of tuning directly", against_tuned);
    Summarise("the answer's time over the default's", against_default);
    return absl::OkStatus();
  }

  absl::Status CompareCovering(uint32_t seed) {
    constexpr int kMostRows = 1024;
    constexpr int kDraws = 16;
    std::mt19937 random(seed);
    v1::Query query;
    query.set_target("cpu");
    v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
    matmul.set_n(static_cast<int32_t>(64 * (8 + random() % 25)));
    matmul.set_k(static_cast<int32_t>(64 * (8 + random() % 25)));
    matmul.set_trans_b(true);
    v1::SweepRequest request;
    request.set_cover("auto");
    request.set_total_budget_seconds(60);
    for (const int m : {1, kMostRows}) {
      matmul.set_m(m);
      *request.add_items()->mutable_query() = query;
    }
    TT_ASSIGN_OR_RETURN(const auto daemon, PrivateDaemon::Start(SiblingProgram("tiletuned"), ""));
    const Client client(daemon->address());
    const double start = device_.Now();
    TT_RETURN_IF_ERROR(client.Sweep(request).status());
    TT_ASSIGN_OR_RETURN(const v1::Answer last, client.LookupWithTable(query));
    std::cout << absl::StrFormat("%d rows in %.0f s\n", last.table().rows_size(),
                                 device_.Now() - start);
    std::vector<double> ratios;
    for (int draw = 0; draw < kDraws; ++draw) {
      // Every other M is drawn on a logarithmic scale, since an even draw has hardly any small
      // ones.
      const double place = std::uniform_real_distribution<double>()(random);
      matmul.set_m(
          static_cast<int32_t>(draw % 2 == 0 ? 1 + place * kMostRows : std::pow(kMostRows, place)));
      TT_ASSIGN_OR_RETURN(const v1::Answer served, client.Lookup(query));
      TT_ASSIGN_OR_RETURN(const v1::Answer tuned, TuneFor(query, 2, false));
      TT_ASSIGN_OR_RETURN(ratios.emplace_back(), TimeRatio(served, tuned));
      std::cout << absl::StrFormat("%-36s %-8s %.3f of tuned\n", Describe(tuned.problem()),
                                   Word(served.source()), ratios.back());
    }
    Summarise("the answer's time over that of tuning directly", ratios);
    return absl::OkStatus();
  }

 private:
  static void Summarise(const char* what, const std::vector<double>& ratios) {
    double logs = 0;
    for (const double ratio : ratios) logs += std::log(ratio);
    std::cout << absl::StrFormat("%s: geometric mean %.3f, worst %.3f\n", what,
                                 std::exp(logs / static_cast<double>(ratios.size())),
                                 std::ranges::max(ratios));
  }

  absl::StatusOr<v1::Answer> TuneFor(v1::Query query, double seconds, bool exhaustive) {
    query.set_target("cpu");
    TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
    const JobSettings settings = {
        .key = key, .budget_seconds = seconds, .seed = ++seed_, .exhaustive = exhaustive};
    TT_ASSIGN_OR_RETURN(v1::Answer answer, RunResident(settings, *space, device_).answer);
    last_time_us_ = answer.time_us();
    return answer;
  }

  // The time of the tiling `first` over that of `second`, for the problem that was tuned last.
  absl::StatusOr<double> TimeRatio(const v1::Answer& first, const v1::Answer& second) {
    TT_ASSIGN_OR_RETURN(const Speedup speedup,
                        Retime(device_, first.tiling(), second.tiling(), last_time_us_));
    return speedup.ratio;
  }

  Catalog catalog_{BuiltInBackends()};
  WorkerDevice device_{
      SiblingProgram("tiletune-worker"), catalog_.devices().back(), {}, [] { return false; }};
  uint32_t seed_ = 0;
  double last_time_us_ = 0;
};

absl::Status Run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1 && arguments[0] == "borrow") return Bench().CompareBorrowing();
  if (!arguments.empty() && arguments[0] == "cover") {
    TT_ASSIGN_OR_RETURN(const int32_t seed, ParseInt32(arguments.size() > 1 ? arguments[1] : "1"));
    return Bench().CompareCovering(seed);
  }
  if (arguments.empty() || arguments[0] != "budget") {
    return absl::InvalidArgumentError(
        "usage: search_bench budget [SECONDS] | borrow | cover [SEED]");
  }
  TT_ASSIGN_OR_RETURN(const double seconds,
                      ParseSeconds(arguments.size() > 1 ? arguments[1] : "60"));
  return Bench().CompareBudgets(seconds);
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  const absl::Status status = tiletune::bench::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
