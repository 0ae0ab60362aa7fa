#include "base/child_process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "base/unique_fd.h"

namespace tiletune {

namespace {

// The texts as the null-ended array that exec takes.
std::vector<char*> PointersTo(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> OurVariablesWith(const Environment& environment) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string text = *variable;
    if (!environment.contains(text.substr(0, text.find('=')))) variables.push_back(text);
  }
  for (const auto& [name, value] : environment) variables.push_back(absl::StrCat(name, "=", value));
  return variables;
}

absl::StatusOr<pid_t> Spawn(std::vector<std::string> arguments,
                            const std::vector<ChildProcess::Redirect>& redirects,
                            const Environment& environment, bool own_group) {
  // Under an emulator, posix_spawn cannot tell that a program is missing.
  if (arguments[0].find('/') != std::string::npos && access(arguments[0].c_str(), X_OK) != 0)
    return ErrnoError(absl::StatusCode::kUnavailable, absl::StrCat("cannot start ", arguments[0]));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const ChildProcess::Redirect& redirect : redirects) {
    posix_spawn_file_actions_adddup2(&actions, redirect.ours, redirect.theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(
      &attributes,
      static_cast<int16_t>(POSIX_SPAWN_SETSIGMASK | (own_group ? POSIX_SPAWN_SETPGROUP : 0)));

  pid_t pid = 0;
  std::vector<std::string> variables = OurVariablesWith(environment);
  const int error = posix_spawnp(&pid, arguments[0].c_str(), &actions, &attributes,
                                 PointersTo(arguments).data(), PointersTo(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  errno = error;
  return ErrnoError(absl::StatusCode::kUnavailable, absl::StrCat("cannot start ", arguments[0]));
}

}  // namespace

absl::StatusOr<ChildProcess> ChildProcess::Start(const std::vector<std::string>& arguments,
                                                 const std::vector<Redirect>& redirects,
                                                 const Environment& environment) {
  TT_ASSIGN_OR_RETURN(const pid_t pid,
                      Spawn(arguments, redirects, environment, /*own_group=*/true));
  return ChildProcess(pid);
}

absl::StatusOr<ChildProcess> ChildProcess::StartInOurGroup(
    const std::vector<std::string>& arguments, const std::vector<Redirect>& redirects,
    const Environment& environment) {
  TT_ASSIGN_OR_RETURN(const pid_t pid,
                      Spawn(arguments, redirects, environment, /*own_group=*/false));
  return ChildProcess(pid);
}

ChildProcess::ChildProcess(ChildProcess&& other) noexcept
    : pid_(other.pid_), wait_status_(std::exchange(other.wait_status_, 0)) {}

ChildProcess& ChildProcess::operator=(ChildProcess&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(wait_status_, other.wait_status_);
  return *this;
}

ChildProcess::~ChildProcess() {
  // The wait for a killed child is limited, because a process stuck in a driver may never die and
  // must not hold up its parent.
  constexpr double kReapSeconds = 5;
  // A group has its leader's id, so for a child that leads no group this finds no process.
  if (!wait_status_) kill(-pid_, SIGKILL);
  Signal(SIGKILL);
  Wait(kReapSeconds);
}

void ChildProcess::Signal(int signal) const {
  if (!wait_status_) kill(pid_, signal);
}

bool ChildProcess::IsStopped() const {
  siginfo_t info = {};
  return !wait_status_ && waitid(P_PID, pid_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == pid_;
}

std::optional<int> ChildProcess::Wait(double seconds) {
  const double deadline = MonotonicSeconds() + seconds;
  while (!wait_status_) {
    siginfo_t info = {};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
      // waitid fails if the child was reaped elsewhere, as under an ignored SIGCHLD.
      wait_status_ = kUnknownExit;
    } else if (info.si_pid == pid_) {
      // What is left of the child's group is killed now, while the child still holds its id.
      kill(-pid_, SIGKILL);
      int status = 0;
      wait_status_ = TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) == pid_ ? status : kUnknownExit;
    } else if (MonotonicSeconds() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  return wait_status_;
}

absl::StatusOr<Captured> RunAndCapture(const std::vector<std::string>& arguments,
                                       const std::vector<int>& fds, double seconds,
                                       const Environment& environment) {
  const UniqueFd output(memfd_create("output", MFD_CLOEXEC));
  if (!output.valid()) return ErrnoError(absl::StatusCode::kUnavailable, "cannot make a file");
  std::vector<ChildProcess::Redirect> redirects = {
      {.ours = STDERR_FILENO, .theirs = STDOUT_FILENO}};
  for (const int fd : fds) redirects.push_back({.ours = output.get(), .theirs = fd});
  TT_ASSIGN_OR_RETURN(ChildProcess child,
                      ChildProcess::StartInOurGroup(arguments, redirects, environment));
  const std::optional<int> wait_status = child.Wait(seconds);
  if (!wait_status) {
    return absl::UnavailableError(absl::StrCat(arguments[0], " did not end in ", seconds, " s"));
  }
  TT_ASSIGN_OR_RETURN(std::string text,
                      ReadWholeFile(absl::StrCat("/proc/self/fd/", output.get())));
  return Captured{.wait_status = *wait_status, .output = std::move(text)};
}

std::string DescribeExit(int wait_status) {
  if (wait_status == ChildProcess::kUnknownExit) return "ended, and its status is unknown";
  if (!WIFSIGNALED(wait_status))
    return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return absl::StrCat("was killed by signal ", signal, " (", strsignal(signal), ")");
}

}  // namespace tiletune
