// Measures what large requests cost the daemon, and how soon it stops in the middle of them.
//
//   load_bench [TILETUNED]
#include <csignal>
#include <ctime>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "api/limits.h"
#include "base/clock.h"
#include "base/system.h"
#include "tests/bench/made_up_records.h"
#include "tests/support/probes.h"
#include "tiletune/private_daemon.h"

namespace tiletune::bench {
namespace {

constexpr int kRecords = 100000;

// The word after `name` in /proc/PID/status.
std::string StatusWord(pid_t pid, const std::string& name) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  std::string word;
  while (status >> word && word != name) continue;
  return status >> word ? word : "";
}

double CpuSeconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time = {};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return absl::ToDoubleSeconds(absl::DurationFromTimespec(time));
}

absl::Status SendEmptyItems(const std::string& program, const std::string& method) {
  TT_ASSIGN_OR_RETURN(const auto daemon, PrivateDaemon::Start(program, ""));
  std::string items(kMaxRequestBytes, '\0');
  for (size_t i = 0; i < items.size(); i += 2) items[i] = '\n';
  const double start = MonotonicSeconds();
  const absl::Status refusal = test::CallWithBytes(daemon->address(), method, items);
  std::cout << absl::StrFormat("%s of 32 MiB: %.2f s, a peak of %s KiB in all: %s\n", method,
                               MonotonicSeconds() - start, StatusWord(daemon->pid(), "VmHWM:"),
                               refusal.message());
  return absl::OkStatus();
}

absl::Status ExportAndStop(const std::string& program) {
  TT_ASSIGN_OR_RETURN(const auto daemon, PrivateDaemon::Start(program, ""));
  const Client client(daemon->address());
  TT_RETURN_IF_ERROR(Fill(client, kRecords));
  const auto export_all = [&] { return client.Export({}, [](const v1::Answer& /*record*/) {}); };
  const double cpu_before = CpuSeconds(daemon->pid());
  TT_RETURN_IF_ERROR(export_all());
  std::cout << absl::StrFormat("Export of %d records: %.2f s of the daemon's CPU\n", kRecords,
                               CpuSeconds(daemon->pid()) - cpu_before);

  v1::SweepRequest sweep;
  for (int i = 0; i < kRecords; ++i)
    *sweep.add_items()->mutable_query() = QueryNumbered(kRecords + i);
  std::vector<std::jthread> callers;
  callers.emplace_back([&] { client.Sweep(sweep).IgnoreError(); });
  callers.emplace_back([&] {
    client.Backup([](absl::string_view /*piece*/) { return absl::OkStatus(); }).IgnoreError();
  });
  callers.emplace_back([&] { Fill(client, kRecords).IgnoreError(); });
  for (int i = 0; i < 4; ++i) callers.emplace_back([&] { export_all().IgnoreError(); });
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const double start = MonotonicSeconds();
  kill(daemon->pid(), SIGTERM);
  while (StatusWord(daemon->pid(), "State:") != "Z")
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::cout << absl::StrFormat(
      "SIGTERM amid a sweep, a backup, an import and four exports: %.2f s\n",
      MonotonicSeconds() - start);
  return absl::OkStatus();
}

absl::Status Run(const std::string& program) {
  for (const char* method : {"Import", "BatchLookup", "Lookup"})
    TT_RETURN_IF_ERROR(SendEmptyItems(program, method));
  return ExportAndStop(program);
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  std::cout << std::unitbuf;
  const absl::Status status =
      tiletune::bench::Run(argc > 1 ? argv[1] : tiletune::SiblingProgram("tiletuned").string());
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
