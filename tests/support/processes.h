// The real programs, run as a user would.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/child_process.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"
#include "tiletune/client.h"

namespace tiletune::test {

// How long a test waits for an event that should come promptly. Only a fault takes this long.
constexpr double kPatienceSeconds = 60;

// A budget for a search that must run to its end, even under a sanitizer on a busy machine. A
// search that has converged does not use the rest of its budget.
constexpr double kAmpleSeconds = 240;

// Polls until the condition holds, and throws after kPatienceSeconds.
void WaitUntil(const std::function<bool()>& condition);

// Whether the process exists and is not a zombie.
bool IsRunning(pid_t pid);

std::vector<pid_t> ChildrenOf(pid_t parent);

// A figure of a process's memory, such as "VmRSS" or "VmHWM", from /proc/PID/status.
double MebibytesOf(pid_t pid, const std::string& figure);

// Whether a process runs under ASan or TSan, which make its use of memory meaningless.
bool HasSanitizer(pid_t pid);

// Whether the tests run under tests/hosts/emulate.sh.
bool IsEmulated();

struct Finished {
  int exit_code = -1;  // 128 + the signal's number, if a signal killed the program.
  std::string out;
  std::string err;
};

// A program whose output is captured. A name without a slash is looked for in the test's folder.
class Process {
 public:
  explicit Process(std::vector<std::string> arguments);

  pid_t pid() const { return child_.pid(); }
  void Signal(int signal) const { child_.Signal(signal); }
  bool Exited() { return child_.Wait(0).has_value(); }
  std::string out() const { return ReadFile(folder_ / "out"); }
  std::string err() const { return ReadFile(folder_ / "err"); }
  // Throws if the program still runs after `seconds`.
  Finished Wait(double seconds = kPatienceSeconds);

 private:
  TempDir folder_;
  ChildProcess child_;
};

// Runs a program to its end, which may take a whole ample budget.
inline Finished RunProgram(std::vector<std::string> arguments) {
  return Process(std::move(arguments)).Wait(kAmpleSeconds + kPatienceSeconds);
}

// A test with a real tiletuned, and with a database, a socket and device locks of the test's own.
// When the test ends, each daemon that still runs gets SIGTERM. The test fails if any daemon
// printed a sanitizer's report, or ended other than cleanly or by SIGKILL.
//
// Tests run side by side, so their daemons assume a quiet device unless a test asks otherwise.
class DaemonTest : public testing::Test {
 protected:
  DaemonTest();
  ~DaemonTest() override;

  // Starts a daemon, by default on a Unix socket, and returns once the daemon serves. An earlier
  // daemon goes on running. The environment variable TILETUNE_TEST_DAEMON may name another build of
  // tiletuned, such as one with a sanitizer, unless the test has replaced `programs_`.
  void Start(const std::vector<std::string>& flags = {}, const std::string& listen = "");
  Finished Stop(int signal);

  // Starts with a worker whose times are simulated, and whose kernels fail as SetFaults says: see
  // faulty_worker.cc.
  void StartFaulty();
  // Starts with a disk that can be made full, or look like NFS: see faulty_disk.cc.
  void StartOnFaultyDisk();
  void SetFaults(const std::string& lines) const { WriteFile(folder_ / "faults", lines); }

  // Starts a tune on the faulty worker, and returns once the first launch hangs. The problem is so
  // large that the watchdog would wait for many minutes.
  std::unique_ptr<Process> StartHungTune();
  pid_t HungWorker() const { return std::stoi(ReadFile(folder_ / "faults.hung")); }

  Client Connect() const { return Client(address_); }

  // `tiletune --server ADDRESS` with these arguments, which are split at spaces.
  std::vector<std::string> Command(const std::string& arguments) const;
  Finished Cli(const std::string& arguments) const { return RunProgram(Command(arguments)); }

  // The standard output of a command that must succeed, so that a failure cannot pass for an empty
  // answer.
  std::string OutputOf(const std::string& arguments) const;

  std::vector<v1::Trial> TrialsOf(const v1::Query& query) const;

  TempDir folder_;
  std::string db_ = folder_ / "tilings.db";
  std::filesystem::path programs_;  // Holds tiletuned and tiletune. By default, the test's folder.
  std::vector<std::string> launcher_;  // What the daemon's command line starts with.
  std::string address_;
  std::shared_ptr<Process> daemon_;  // The daemon that was started last.

 private:
  std::vector<std::shared_ptr<Process>> started_;
};

v1::TuneRequest TuneRequestFor(const v1::Query& query, double budget_seconds);

}  // namespace tiletune::test
