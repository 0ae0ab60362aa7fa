#include "tiletune/private_daemon.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/child_process.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "base/unique_fd.h"

namespace tiletune {
namespace {

// How long a private daemon gets to fold its log into the database and exit, before it is killed.
constexpr double kStopSeconds = 30;

// A database can be written only if its folder can too, since SQLite puts a journal there.
bool IsReadOnly(const std::string& db) {
  std::error_code missing;
  const std::filesystem::path file = std::filesystem::canonical(db, missing);
  return !missing &&
         (access(file.c_str(), W_OK) != 0 || access(file.parent_path().c_str(), W_OK) != 0);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const std::filesystem::path& program, const std::string& db) {
  return StartWith(program, db, /*only_reads=*/false, {});
}

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::StartReader(
    const std::filesystem::path& program, const std::string& db) {
  return StartWith(program, db, /*only_reads=*/true, {});
}

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::StartWith(
    const std::filesystem::path& program, const std::string& db, bool only_reads,
    const std::vector<std::string>& flags) {
  // The socket's folder is not under TMPDIR, which can be longer than a socket's path may be.
  std::string folder = "/tmp/tiletune-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot make a folder in /tmp");
  }
  std::unique_ptr<PrivateDaemon> daemon(new PrivateDaemon(folder));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot make a pipe");
  const UniqueFd output(ends[0]);
  UniqueFd input(ends[1]);

  std::vector<std::string> arguments = {program,
                                        "--private",
                                        "--log-level",
                                        "error",
                                        "--listen",
                                        daemon->address(),
                                        "--db=" + (db.empty() ? folder + "/tilings.db" : db)};
  if (only_reads || IsReadOnly(db)) arguments.emplace_back(only_reads ? "--shared" : "--read-only");
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  TT_ASSIGN_OR_RETURN(
      ChildProcess process,
      ChildProcess::Start(arguments, {{.ours = input.get(), .theirs = STDOUT_FILENO}}));
  input = UniqueFd();
  // The daemon prints a line when it is ready, and nothing if it fails to start.
  if (char first = 0; TEMP_FAILURE_RETRY(read(output.get(), &first, 1)) == 1) {
    daemon->process_ = std::make_unique<ChildProcess>(std::move(process));
    return daemon;
  }
  const int exit = process.Wait(kStopSeconds).value_or(SIGKILL);
  const bool bad_input = WIFEXITED(exit) && WEXITSTATUS(exit) == 2;
  return absl::Status(
      bad_input ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kFailedPrecondition,
      absl::StrCat("the private daemon ", DescribeExit(exit)));
}

PrivateDaemon::PrivateDaemon(std::filesystem::path folder) : folder_(std::move(folder)) {}

pid_t PrivateDaemon::pid() const { return process_ ? process_->pid() : 0; }

PrivateDaemon::~PrivateDaemon() {
  if (process_) {
    process_->Signal(SIGTERM);
    process_->Wait(kStopSeconds);
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace tiletune
