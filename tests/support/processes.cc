#include "tests/support/processes.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/system.h"
#include "base/unique_fd.h"

namespace tiletune::test {
namespace {

std::filesystem::path TestFolder() { return SiblingProgram("tiletune").parent_path(); }

// UBSan starts a report with "runtime error:", and every other sanitizer with its own name.
void ExpectNoSanitizerReport(const std::string& log) {
  EXPECT_FALSE(absl::StrContains(log, "Sanitizer") || absl::StrContains(log, ": runtime error: "))
      << "a sanitizer reported on the daemon or its worker:\n"
      << log;
}

ChildProcess StartCaptured(std::vector<std::string> arguments, const TempDir& folder) {
  if (!absl::StrContains(arguments[0], '/')) arguments[0] = SiblingProgram(arguments[0]);
  const UniqueFd out(open((folder / "out").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const UniqueFd err(open((folder / "err").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return Must(ChildProcess::Start(arguments, {{.ours = out.get(), .theirs = STDOUT_FILENO},
                                              {.ours = err.get(), .theirs = STDERR_FILENO}}));
}

}  // namespace

void WaitUntil(const std::function<bool()>& condition) {
  const double deadline = MonotonicSeconds() + kPatienceSeconds;
  while (!condition()) {
    if (MonotonicSeconds() > deadline) throw std::runtime_error("the condition never came true");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

bool IsRunning(pid_t pid) {
  const std::string status = ReadFile("/proc/" + std::to_string(pid) + "/status");
  return !status.empty() && !absl::StrContains(status, "(zombie)");
}

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    if (absl::StrContains(ReadFile(entry.path() / "status"),
                          absl::StrCat("\nPPid:\t", parent, "\n")) &&
        std::isdigit(entry.path().filename().string()[0]) != 0) {
      children.push_back(std::stoi(entry.path().filename()));
    }
  }
  return children;
}

double MebibytesOf(pid_t pid, const std::string& figure) {
  const std::string status = ReadFile(absl::StrCat("/proc/", pid, "/status"));
  return std::stod(status.substr(status.find(figure + ":") + figure.size() + 1)) / 1024;
}

// ASan and TSan reserve terabytes of address space, far beyond anything that a daemon maps.
bool HasSanitizer(pid_t pid) { return MebibytesOf(pid, "VmSize") > 0x1p20; }

bool IsEmulated() { return std::getenv("QEMU_CPU") != nullptr; }

Process::Process(std::vector<std::string> arguments)
    : child_(StartCaptured(std::move(arguments), folder_)) {}

Finished Process::Wait(double seconds) {
  const std::optional<int> status = child_.Wait(seconds);
  if (!status) throw std::runtime_error("the program did not end: " + ReadFile(folder_ / "err"));
  return {.exit_code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status),
          .out = out(),
          .err = ReadFile(folder_ / "err")};
}

DaemonTest::DaemonTest() : programs_(TestFolder()) {
  setenv("TILETUNE_ASSUME_QUIET", "1", 1);
  setenv("TILETUNE_LOCK_DIR", folder_.path().c_str(), 1);
  setenv("TILETUNE_TEST_FAULTS", (folder_ / "faults").c_str(), 1);
  for (const char* name :
       {"SERVER", "MAX_TRIAL_MEMORY", "TLS_CA", "TLS_CERT", "TLS_KEY", "TOKEN_FILE"}) {
    unsetenv(absl::StrCat("TILETUNE_", name).c_str());
  }
}

DaemonTest::~DaemonTest() {
  for (const std::shared_ptr<Process>& daemon : started_) {
    daemon->Signal(SIGTERM);
    try {
      const Finished finished = daemon->Wait();
      ExpectNoSanitizerReport(finished.err);
      EXPECT_THAT(finished.exit_code, testing::AnyOf(0, 128 + SIGKILL)) << finished.err;
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

void DaemonTest::Start(const std::vector<std::string>& flags, const std::string& listen) {
  std::vector<std::string> arguments = {programs_ / "tiletuned", "--db", db_, "--listen",
                                        listen.empty() ? "unix:" + folder_ / "socket" : listen};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  if (const char* other = std::getenv("TILETUNE_TEST_DAEMON");
      other != nullptr && *other != '\0' && programs_ == TestFolder()) {
    arguments[0] = other;
    const auto names_worker = [](const std::string& flag) {
      return absl::StartsWith(flag, "--worker");
    };
    if (std::ranges::none_of(flags, names_worker)) {
      arguments.insert(arguments.end(), {"--worker", programs_ / "tiletune-worker"});
    }
  }
  arguments.insert(arguments.begin(), launcher_.begin(), launcher_.end());
  daemon_ = std::make_shared<Process>(arguments);
  WaitUntil([&] { return absl::EndsWith(daemon_->out(), "\n") || daemon_->Exited(); });
  if (daemon_->Exited()) {
    ExpectNoSanitizerReport(daemon_->err());
    throw std::runtime_error(daemon_->err());
  }
  started_.push_back(daemon_);
  address_ =
      std::string(absl::StripPrefix(absl::StripAsciiWhitespace(daemon_->out()), "listening on "));
}

Finished DaemonTest::Stop(int signal) {
  daemon_->Signal(signal);
  return daemon_->Wait();
}

void DaemonTest::StartFaulty() { Start({"--worker", SiblingProgram("faulty_worker")}); }

void DaemonTest::StartOnFaultyDisk() {
  // Without verify_asan_link_order=0, ASan refuses to start after a preloaded library.
  const char* asan_options = std::getenv("ASAN_OPTIONS");
  launcher_ = {"/usr/bin/env", "LD_PRELOAD=" + SiblingProgram("libfaulty_disk.so").string(),
               absl::StrCat("ASAN_OPTIONS=verify_asan_link_order=0:",
                            asan_options != nullptr ? asan_options : "")};
  Start();
  launcher_.clear();
}

std::unique_ptr<Process> DaemonTest::StartHungTune() {
  SetFaults("hang *");
  auto tune = std::make_unique<Process>(Command(
      "tune matmul --m 8192 --n 8192 --k 8192 --max-cores 1 --cache-mode warm --budget 1h"));
  WaitUntil([&] { return absl::EndsWith(ReadFile(folder_ / "faults.hung"), "\n"); });
  SetFaults("");
  return tune;
}

std::vector<std::string> DaemonTest::Command(const std::string& arguments) const {
  std::vector<std::string> command = absl::StrSplit(arguments, ' ', absl::SkipEmpty());
  command.insert(command.begin(), {programs_ / "tiletune", "--server", address_});
  return command;
}

std::string DaemonTest::OutputOf(const std::string& arguments) const {
  Finished finished = Cli(arguments);
  EXPECT_EQ(finished.exit_code, 0) << arguments << ": " << finished.err;
  return std::move(finished.out);
}

std::vector<v1::Trial> DaemonTest::TrialsOf(const v1::Query& query) const {
  std::vector<v1::Trial> trials;
  EXPECT_OK(Connect().ListTrials(query, [&](const v1::Trial& trial) { trials.push_back(trial); }));
  return trials;
}

v1::TuneRequest TuneRequestFor(const v1::Query& query, double budget_seconds) {
  v1::TuneRequest request;
  *request.mutable_query() = query;
  request.set_budget_seconds(budget_seconds);
  return request;
}

}  // namespace tiletune::test
