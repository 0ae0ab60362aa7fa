// The real programs, run as a user would.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/child_process.h"
#include "tiletune/client.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"

namespace tiletune::test {

// Polls until the condition holds. It throws after a minute, which only a fault should take.
void WaitUntil(const std::function<bool()>& condition);

// False for a zombie too.
bool IsRunning(pid_t pid);

struct Finished {
  int exit_code = -1;  // 128 + the signal, if it was killed.
  std::string out;
  std::string err;
};

// A program whose output is captured. A name without a slash is one of ours.
class Process {
 public:
  explicit Process(std::vector<std::string> arguments);

  pid_t pid() const { return child_.pid(); }
  void Signal(int signal) const { child_.Signal(signal); }
  bool Exited() { return child_.Wait(0).has_value(); }
  std::string out() const { return ReadFile(folder_ / "out"); }
  std::string err() const { return ReadFile(folder_ / "err"); }
  Finished Wait();

 private:
  TempDir folder_;
  ChildProcess child_;
};

inline Finished RunProgram(std::vector<std::string> arguments) {
  return Process(std::move(arguments)).Wait();
}

// Tests with a real tiletuned, whose files and device lock are theirs alone.
class DaemonTest : public testing::Test {
 protected:
  DaemonTest();

  // Returns once it serves. By default it listens on a socket.
  void Start(const std::vector<std::string>& flags = {}, const std::string& listen = "");
  Finished Stop(int signal);

  // Starts with a worker whose kernels fail as SetFaults says: see faulty_worker.cc.
  void StartFaulty();
  void StartOnFaultyDisk();  // See faulty_disk.cc.
  void SetFaults(const std::string& lines) const { WriteFile(folder_ / "faults", lines); }

  // Starts a tune whose first launch hangs, and returns when it has. The watchdog is a minute away.
  std::unique_ptr<Process> StartHungTune();
  pid_t HungWorker() const { return std::stoi(ReadFile(folder_ / "faults.hung")); }

  Client Connect() const { return Client(address_); }

  // `tiletune --server ADDRESS` with these arguments, which are split at spaces.
  std::vector<std::string> Command(const std::string& arguments) const;
  Finished Cli(const std::string& arguments) const { return RunProgram(Command(arguments)); }

  std::vector<v1::Trial> TrialsOf(const v1::Query& query) const;

  TempDir folder_;
  std::string db_ = folder_ / "tilings.db";
  std::vector<std::string> launcher_;  // What the daemon's command line starts with.
  std::string address_;
  std::unique_ptr<Process> daemon_;
};

v1::TuneRequest TuneRequestFor(const v1::Query& query, double budget_seconds);

}  // namespace tiletune::test
