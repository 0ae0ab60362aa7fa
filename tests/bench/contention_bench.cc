// Tunes 50 problems beside spinning processes that come and go, with half of the problems stored
// already. It then times all that is served on the quiet machine. Run nothing else meanwhile.
//
//   contention_bench [SEED [TILETUNED]]
#include <cmath>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/child_process.h"
#include "base/system.h"
#include "kernels/catalog.h"
#include "ops/key.h"
#include "ops/provisional.h"
#include "server/worker/worker_device.h"
#include "tests/bench/retime.h"
#include "tiletune/client.h"
#include "tiletune/describe.h"
#include "tiletune/private_daemon.h"

namespace tiletune::bench {
namespace {

constexpr int kProblems = 50;
constexpr double kMostSlowdown = 1.05;
constexpr double kMostGainError = 1.2;
constexpr double kMostProvisionalShare = 0.05;

double LogUniform(std::mt19937& random, double least, double most) {
  return least * std::pow(most / least, std::uniform_real_distribution()(random));
}

v1::Query RandomQuery(std::mt19937& random) {
  const auto size = [&](double least, double most) {
    return static_cast<int>(LogUniform(random, least, most));
  };
  v1::Query query;
  query.set_target("cpu");
  if (random() % 5 == 0) {
    query.mutable_problem()->mutable_softmax()->add_shape(size(4, 256));
    query.mutable_problem()->mutable_softmax()->add_shape(size(500, 8000));
    return query;
  }
  v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
  matmul.set_m(size(1, 256));
  matmul.set_n(size(128, 2048));
  matmul.set_k(size(128, 2048));
  matmul.set_trans_b(random() % 2 == 0);
  matmul.set_dtype(random() % 3 == 0 ? v1::DTYPE_BF16 : v1::DTYPE_F32);
  return query;
}

// Starts and ends a spinning shell again and again. Spells and gaps last from 50 ms to 8 s.
void Spin(const std::stop_token& stop, uint32_t seed) {
  std::mt19937 random(seed);
  const auto pause = [&] {
    std::this_thread::sleep_for(std::chrono::duration<double>(LogUniform(random, 0.05, 8)));
  };
  while (!stop.stop_requested()) {
    if (const auto shell = ChildProcess::Start({"/bin/sh", "-c", "while :; do :; done"}, {});
        shell.ok())
      pause();
    pause();
  }
}

class Drill {
 public:
  Drill(const std::string& address, uint32_t seed) : client_(address), random_(seed) {
    for (int i = 0; i < kProblems; ++i) queries_.push_back(RandomQuery(random_));
  }

  // Returns whether every limit was kept.
  absl::StatusOr<bool> Run() {
    TT_ASSIGN_OR_RETURN(int disturbed_when_quiet, Tune(0, 2));
    TT_ASSIGN_OR_RETURN(const auto before, client_.BatchLookup(queries_, /*counted=*/false));
    std::vector<std::jthread> spinners(catalog_.devices().back().cores());
    for (std::jthread& spinner : spinners) spinner = std::jthread(Spin, random_());
    TT_ASSIGN_OR_RETURN(const int disturbed_when_busy, Tune(0, 1));
    spinners.clear();

    TT_ASSIGN_OR_RETURN(const auto after, client_.BatchLookup(queries_, /*counted=*/false));
    for (int i = 0; i < kProblems; ++i) {
      TT_RETURN_IF_ERROR(before[i].status());
      TT_RETURN_IF_ERROR(after[i].status());
      TT_RETURN_IF_ERROR(Judge(*before[i], *after[i]));
    }
    TT_ASSIGN_OR_RETURN(const int disturbed_at_last, Tune(1, 2));
    disturbed_when_quiet += disturbed_at_last;
    std::cout << absl::StrFormat(
        "disturbed jobs: %d of %d beside the spinners, %d of %d on the quiet machine\n"
        "%d answers changed; %d are over 5%% slower beyond the noise; the worst takes %.2fx the "
        "time\n"
        "%d of %d stored gains are off by over 20%%; the worst by %.0f%%\n",
        disturbed_when_busy, kProblems, disturbed_when_quiet, kProblems, changed_, slower_,
        worst_slowdown_, false_gains_, gains_, 100 * (worst_gain_error_ - 1));
    return slower_ == 0 && false_gains_ == 0 &&
           disturbed_when_quiet < kMostProvisionalShare * kProblems;
  }

 private:
  // Tunes every `step`th problem afresh, and returns how many jobs were disturbed.
  absl::StatusOr<int> Tune(int first, int step) const {
    int disturbed = 0;
    for (int i = first; i < kProblems; i += step) {
      v1::TuneRequest request;
      *request.mutable_query() = queries_[i];
      request.set_force(true);
      v1::Job last;
      TT_ASSIGN_OR_RETURN(const v1::Answer answer, client_.Tune(request, [&](const v1::Job& job) {
        last = job;
        return true;
      }));
      disturbed += last.progress().search().device_busy() || IsProvisional(answer) ? 1 : 0;
    }
    return disturbed;
  }

  absl::Status Judge(const v1::Answer& before, const v1::Answer& after) {
    const v1::Query key = KeyOf(after);
    TT_RETURN_IF_ERROR(device_.Prepare(key, 1, device_.Now() + 60));
    std::string line = absl::StrFormat("%-36s %-11s", Describe(after.problem()),
                                       IsProvisional(after) ? "provisional" : "");
    if (IdentityOf(before.tiling()) != IdentityOf(after.tiling())) {
      TT_ASSIGN_OR_RETURN(const Speedup slowdown,
                          Retime(device_, after.tiling(), before.tiling(), after.time_us()));
      ++changed_;
      slower_ += slowdown.low > kMostSlowdown ? 1 : 0;
      worst_slowdown_ = std::max(worst_slowdown_, slowdown.ratio);
      absl::StrAppendFormat(&line, " takes %.2fx (%.2f to %.2f) of what was %s;", slowdown.ratio,
                            slowdown.low, slowdown.high,
                            before.has_time_us() ? "stored" : "served");
    }
    if (after.has_gain()) {
      TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
      TT_ASSIGN_OR_RETURN(const v1::Tiling fallback, space->Default());
      TT_ASSIGN_OR_RETURN(const Speedup gain,
                          Retime(device_, fallback, after.tiling(), after.time_us()));
      const double error = std::exp(std::abs(std::log(after.gain().ratio() / gain.ratio)));
      ++gains_;
      false_gains_ += error > kMostGainError ? 1 : 0;
      worst_gain_error_ = std::max(worst_gain_error_, error);
      absl::StrAppendFormat(&line, " claims %.2fx, and gains %.2fx", after.gain().ratio(),
                            gain.ratio);
    }
    std::cout << line << '\n';
    return absl::OkStatus();
  }

  Client client_;
  std::mt19937 random_;
  std::vector<v1::Query> queries_;
  Catalog catalog_{BuiltInBackends()};
  WorkerDevice device_{
      SiblingProgram("tiletune-worker"), catalog_.devices().back(), {}, [] { return false; }};
  int changed_ = 0;
  int slower_ = 0;
  int gains_ = 0;
  int false_gains_ = 0;
  double worst_slowdown_ = 0;
  double worst_gain_error_ = 1;
};

absl::StatusOr<bool> Run(const std::vector<std::string>& arguments) {
  uint32_t seed = 1;
  if (arguments.size() > 2 || (!arguments.empty() && !absl::SimpleAtoi(arguments[0], &seed))) {
    return absl::InvalidArgumentError("usage: contention_bench [SEED [TILETUNED]]");
  }
  TT_ASSIGN_OR_RETURN(
      const std::unique_ptr<PrivateDaemon> daemon,
      PrivateDaemon::Start(
          arguments.size() == 2 ? arguments[1] : SiblingProgram("tiletuned").string(), ""));
  return Drill(daemon->address(), seed).Run();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  const absl::StatusOr<bool> kept = tiletune::bench::Run({argv + 1, argv + argc});
  if (kept.ok()) return *kept ? 0 : 1;
  std::cerr << kept.status().message() << '\n';
  return tiletune::ExitCodeFor(kept.status());
}
