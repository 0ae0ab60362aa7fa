// Times lookups beside their floors, in interleaved rounds, against real daemons on unix sockets.
// The echo is a plain gRPC server in a process of its own, called with no deadline.
#include <atomic>
#include <fstream>
#include <iostream>
#include <random>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "base/child_process.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "grpcpp/grpcpp.h"
#include "ops/problem_key.h"
#include "server/measure/statistics.h"
#include "tests/bench/made_up_records.h"
#include "tiletune/cache.h"
#include "tiletune/private_daemon.h"
#include "tiletune/v1/service.grpc.pb.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

void* operator new(size_t bytes) {
  allocations.store(allocations.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  void* memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace tiletune::bench {
namespace {

constexpr int kSmall = 1000;
constexpr int kLarge = 1000000;
constexpr int kRounds = 40;
constexpr int kCallsInARound = 200;

double ResidentBytes(const PrivateDaemon& daemon) {
  double pages = 0;
  std::ifstream(absl::StrCat("/proc/", daemon.pid(), "/statm")) >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

struct Contestant {
  const char* name;
  int calls;  // The calls in a round.
  int items;  // The items in a call.
  std::function<bool()> call;
  std::vector<double> medians_us;  // Each round's median time for one item.
};

absl::Status Race(std::span<Contestant> contestants) {
  for (int round = 0; round < kRounds; ++round) {
    for (Contestant& contestant : contestants) {
      std::vector<double> times;
      for (int i = 0; i < contestant.calls; ++i) {
        const double start = MonotonicSeconds();
        if (!contestant.call()) return absl::InternalError(contestant.name);
        times.push_back((MonotonicSeconds() - start) * 1e6 / contestant.items);
      }
      contestant.medians_us.push_back(Median(times));
    }
  }
  for (const Contestant& contestant : contestants) {
    std::cout << absl::StrFormat("%-32s %9.4g us\n", contestant.name,
                                 Median(contestant.medians_us));
  }
  return absl::OkStatus();
}

void Compare(const Contestant& a, const Contestant& b) {
  std::cout << absl::StrFormat(
      "%s over %s: %.2f\n", a.name, b.name,
      EstimateSpeedup(a.medians_us, b.medians_us).value_or(Speedup()).ratio);
}

class Echo final : public v1::TunerService::Service {
  grpc::Status Lookup(grpc::ServerContext* /*context*/, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override {
    *response->mutable_answer()->mutable_problem() = request->query().problem();
    return grpc::Status::OK;
  }
};

void ServeEcho(const std::string& address) {
  Echo echo;
  // The daemon turns off Abseil's slow deadlock detection, so a fair rival must too.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&echo);
  if (const auto server = builder.BuildAndStart()) server->Wait();
}

absl::Status RaceCalls(const std::string& small_address, const std::string& large_address) {
  const Client small(small_address);
  const Client large(large_address);
  std::mt19937 random(1);
  const auto lookup = [&](const Client& client, int records) {
    const auto answer = client.Lookup(QueryNumbered(static_cast<int>(random() % records)));
    return answer.ok() && answer->source() == v1::SOURCE_MEASURED;
  };
  std::vector<v1::Query> batch;
  batch.reserve(kSmall);
  for (int i = 0; i < kSmall; ++i) batch.push_back(QueryNumbered(i));
  const std::string echo_address = small_address + ".echo";
  TT_ASSIGN_OR_RETURN(
      const ChildProcess echo_server,
      ChildProcess::Start({SiblingProgram("lookup_bench"), "--echo", echo_address}, {}));
  const auto channel = grpc::CreateChannel(echo_address, grpc::InsecureChannelCredentials());
  channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(10));
  v1::TunerService::Stub stub(channel);
  const auto echo = [&] {
    grpc::ClientContext context;
    v1::LookupRequest request;
    *request.mutable_query() = QueryNumbered(static_cast<int>(random() % kSmall));
    v1::LookupResponse response;
    return stub.Lookup(&context, request, &response).ok();
  };
  std::array<Contestant, 4> contestants = {
      {{.name = "echo", .calls = kCallsInARound, .items = 1, .call = echo},
       {.name = "lookup",
        .calls = kCallsInARound,
        .items = 1,
        .call = [&] { return lookup(small, kSmall); }},
       {.name = "lookup among a million",
        .calls = kCallsInARound,
        .items = 1,
        .call = [&] { return lookup(large, kLarge); }},
       {.name = "one of a batch of 1,000", .calls = 5, .items = kSmall, .call = [&] {
          return small.BatchLookup(batch).ok();
        }}}};
  TT_RETURN_IF_ERROR(Race(contestants));
  Compare(contestants[1], contestants[0]);
  Compare(contestants[2], contestants[1]);
  Compare(contestants[1], contestants[3]);
  return absl::OkStatus();
}

// Batches hide the round trip, and so show the daemon's work. No covered M is asked for twice,
// since the daemon would remember its answer.
absl::Status RaceCovered(const std::string& address) {
  constexpr int kCalls = 2;
  const Client client(address);
  v1::Query layer = QueryNumbered(0);
  v1::Matmul& matmul = *layer.mutable_problem()->mutable_matmul();
  matmul.set_n(64);
  matmul.set_k(32);
  v1::SweepRequest request;
  request.set_cover("auto");
  request.set_total_budget_seconds(10);
  for (const int m : {1, kRounds * kCalls * kSmall}) {
    matmul.set_m(m);
    *request.add_items()->mutable_query() = layer;
  }
  TT_RETURN_IF_ERROR(client.Sweep(request).status());
  int rows = 0;
  const auto ask = [&](bool is_covered) {
    std::vector<v1::Query> batch;
    batch.reserve(kSmall);
    for (int i = 0; i < kSmall; ++i) {
      if (is_covered) matmul.set_m(++rows);
      batch.push_back(is_covered ? layer : QueryNumbered(i));
    }
    const auto answers = client.BatchLookup(batch);
    return answers.ok() && std::ranges::all_of(*answers, [](const auto& answer) {
             return answer.ok() && (answer->source() == v1::SOURCE_MEASURED ||
                                    answer->source() == v1::SOURCE_COVERED);
           });
  };
  std::array<Contestant, 2> contestants = {
      {{.name = "a hit in a batch",
        .calls = kCalls,
        .items = kSmall,
        .call = [&] { return ask(false); }},
       {.name = "a new covered M in a batch", .calls = kCalls, .items = kSmall, .call = [&] {
          return ask(true);
        }}}};
  TT_RETURN_IF_ERROR(Race(contestants));
  Compare(contestants[1], contestants[0]);
  return absl::OkStatus();
}

absl::Status RaceCache(const std::string& address) {
  std::vector<v1::Problem> problems;
  std::vector<ProblemKey> keys;
  absl::flat_hash_map<ProblemKey, const v1::Answer*> bare;
  for (int i = 0; i < kSmall; ++i) {
    bare[keys.emplace_back(problems.emplace_back(QueryNumbered(i).problem()))] = nullptr;
  }
  TilingCache cache(address, {.refresh_seconds = 1e6});
  TT_RETURN_IF_ERROR(cache.Preload(problems));
  const auto find_bare = [&] {
    return std::ranges::all_of(keys,
                               [&](const ProblemKey& key) { return bare.find(key) != bare.end(); });
  };
  const auto get = [&] {
    return std::ranges::all_of(problems,
                               [&](const v1::Problem& problem) { return cache.Get(problem).ok(); });
  };
  std::array<Contestant, 2> contestants = {
      {{.name = "bare find", .calls = kCallsInARound, .items = kSmall, .call = find_bare},
       {.name = "cache hit", .calls = kCallsInARound, .items = kSmall, .call = get}}};
  TT_RETURN_IF_ERROR(Race(contestants));
  Compare(contestants[1], contestants[0]);
  const int64_t before = allocations;
  get();
  std::cout << "allocations in 1,000 hits: " << allocations - before << '\n';
  return absl::OkStatus();
}

absl::Status Run() {
  TT_ASSIGN_OR_RETURN(const auto small, PrivateDaemon::Start(SiblingProgram("tiletuned"), ""));
  TT_ASSIGN_OR_RETURN(const auto large, PrivateDaemon::Start(SiblingProgram("tiletuned"), ""));
  TT_RETURN_IF_ERROR(Fill(Client(small->address()), kSmall));
  TT_RETURN_IF_ERROR(Fill(Client(large->address()), kLarge));
  std::cout << absl::StrFormat("resident memory: %.0f bytes a record\n",
                               ResidentBytes(*large) / kLarge);
  TT_RETURN_IF_ERROR(RaceCalls(small->address(), large->address()));
  TT_RETURN_IF_ERROR(RaceCovered(small->address()));
  return RaceCache(small->address());
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "--echo") {
    tiletune::bench::ServeEcho(argv[2]);
    return 1;
  }
  const absl::Status status = tiletune::bench::Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
