#include "client/run/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "client/cli/output.h"

namespace tiletune::run {
namespace {

constexpr std::array kStops = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::array kOthers = {SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, SIGPIPE, SIGXFSZ};
// A service manager signals a group's processes one by one, within this time.
constexpr timespec kGroupSignalWait = {.tv_sec = 0, .tv_nsec = 30'000'000};
// `timeout` signals its child and then its group, which is one request to stop.
constexpr double kSameStopSeconds = 0.1;

// A shell's exit codes.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr int kSignalled = 128;

sigset_t SetOf(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

[[noreturn]] void Witness(int channel) {
  // With its parent's name, it would be hit by `killall tiletune` too.
  prctl(PR_SET_NAME, "signal-witness");
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fd != channel) close(fd);
  }
  int signal = 0;
  while (read(channel, &signal, sizeof signal) == sizeof signal) {
    const sigset_t set = SetOf(signal);
    const bool has_it = sigtimedwait(&set, nullptr, &kGroupSignalWait) == signal;
    send(channel, &has_it, sizeof has_it, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

Supervisor::Supervisor() {
  sigemptyset(&watched_);
  for (const int signal : kOthers) sigaddset(&watched_, signal);
  for (const int signal : kStops) {
    // Under nohup, a hang-up is no request to stop.
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&watched_, signal);
  }
  sigprocmask(SIG_BLOCK, &watched_, &inherited_);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  witness_channel_ = UniqueFd(ends[0]);
  const UniqueFd theirs(ends[1]);
  witness_ = fork();
  if (witness_ != 0) return;
  witness_channel_ = UniqueFd();
  Witness(theirs.get());
}

Supervisor::~Supervisor() {
  witness_channel_ = UniqueFd();
  if (witness_ > 0) waitpid(witness_, nullptr, 0);
}

bool Supervisor::WasSentToGroup(int signal) const {
  bool has_it = false;
  return witness_ > 0 && send(witness_channel_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         read(witness_channel_.get(), &has_it, sizeof has_it) > 0 && has_it;
}

void Supervisor::Become(const Command& command, pid_t parent) const {
  // SIGKILL cannot be passed on in any other way.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return;
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);
  if (command.is_helper) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  std::vector<std::string> words = command.words;
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  sigprocmask(SIG_SETMASK, &inherited_, nullptr);
  execvp(pointers[0], pointers.data());
  const int error = errno;
  cli::Warn(absl::StrCat("cannot run ", words[0], ": ", std::strerror(error)));
  _exit(error == ENOENT ? kNotFound : kCannotExecute);
}

void Supervisor::PassOn(int signal, const Command& command, pid_t child) {
  const bool is_stop = std::ranges::count(kStops, signal) > 0;
  if (is_stop) {
    const double now = MonotonicSeconds();
    if (signal != last_stop_ || now - last_stop_seconds_ > kSameStopSeconds) ++stops_;
    last_stop_ = signal;
    last_stop_seconds_ = now;
  }
  if (!WasSentToGroup(signal) && (is_stop || !command.is_helper)) kill(child, signal);
}

int Supervisor::Run(const Command& command) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    Become(command, parent);
    _exit(kCannotExecute);
  }
  if (child < 0) {
    cli::Warn(absl::StrCat("cannot start a process: ", std::strerror(errno)));
    return W_EXITCODE(kCannotExecute, 0);
  }
  while (true) {
    // Signals come out lowest first, so a stop is counted before the end that it has caused.
    siginfo_t info = {};
    const int signal = sigwaitinfo(&watched_, &info);
    if (signal == SIGCHLD) {
      // As a container's first process, this one inherits orphans, and must reap them.
      int status = 0;
      for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == witness_) witness_ = -1;
        if (ended == child) return status;
      }
    } else if (signal > 0 && info.si_pid != parent) {
      PassOn(signal, command, child);
    }
  }
}

int Supervisor::EndLike(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  const rlimit no_core = {};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  const sigset_t set = SetOf(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  raise(signal);
  // A container's first process cannot be ended so.
  return kSignalled + signal;
}

}  // namespace tiletune::run
