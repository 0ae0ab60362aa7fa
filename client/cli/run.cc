#include "client/cli/run.h"

#include <array>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <memory>

#include "absl/algorithm/container.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/cli/bank_commands.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/run/run_program.h"
#include "tiletune/private_daemon.h"
#include "workload/record.h"

namespace tiletune::cli {
namespace {

// A command that writes must own its --db. Any other shares the file, so that pipes and the ranks
// of one job can use it together.
bool Writes(const Invocation& invocation) {
  return invocation.clear || invocation.command == kBankForRunCommand ||
         absl::c_linear_search(std::array{"tune", "measure", "sweep", "warmup", "import", "forget"},
                               invocation.command);
}

// Only a command that stores something creates its --db. One that is about what is stored refuses a
// name that may be mistyped, and one that can answer without says that it does.
absl::Status RequireDatabase(const Invocation& invocation) {
  std::error_code error;
  if (invocation.db.empty() || std::filesystem::exists(invocation.db, error) || error)
    return absl::OkStatus();
  const std::string missing = "the database " + invocation.db + " does not exist";
  if (invocation.clear || (invocation.command == "report" && !invocation.out.empty()) ||
      absl::c_linear_search(std::array{"backup", "export", "forget"}, invocation.command))
    return absl::InvalidArgumentError(missing);
  if (absl::c_linear_search(std::array{"lookup", "list", "misses", "report", "trials"},
                            invocation.command))
    Warn(missing + ", so nothing is stored");
  return absl::OkStatus();
}

// The flags of a private daemon. One that tunes a record's kernels has to load it, and its Python
// learns from a variable how far it may search.
absl::StatusOr<std::vector<std::string>> DaemonFlagsFor(const Invocation& invocation) {
  constexpr size_t kLongestVariable = 120 << 10;
  std::vector<std::string> flags = invocation.daemon_flags;
  if (invocation.waits) flags.emplace_back("--wait");
  if (!Writes(invocation) || !workload::HasKernelCalls(invocation.file)) return flags;
  flags.push_back("--load=" + std::filesystem::absolute(invocation.file).string());
  google::protobuf::Struct search;
  auto& fields = *search.mutable_fields();
  fields["widen"].set_bool_value(invocation.workload.widen);
  auto& kernels = *fields["knobs"].mutable_struct_value()->mutable_fields();
  for (const auto& [kernel, knobs] : invocation.workload.knobs)
    *kernels[kernel].mutable_struct_value() = knobs;
  const std::string json = ToJson(search);
  if (json.size() > kLongestVariable)
    return absl::InvalidArgumentError("--knobs has over 120 KiB of names and values");
  setenv("TILETUNE_SEARCH", json.c_str(), /*replace=*/1);
  return flags;
}

absl::StatusOr<Verdict> Run(const Invocation& invocation) {
  if (invocation.command.empty()) return Verdict::kDone;
  if (invocation.command == "shapes") return Shapes(invocation);
  if (invocation.command == "headroom") return ShowHeadroom(invocation);
  TT_RETURN_IF_ERROR(RequireDatabase(invocation));
  if (!invocation.out.empty() && invocation.out != "-" && invocation.out != invocation.bank_out)
    TT_RETURN_IF_ERROR(RequireHarmlessOutput(invocation.out, invocation.output_rules()));
  // `check` and `doctor` store nothing and are what a newcomer runs first, so they work without a
  // daemon.
  const bool stores_nothing = invocation.command == "check" || invocation.command == "doctor";
  if (invocation.db.empty() && !invocation.daemon_flags.empty()) {
    if (!stores_nothing) {
      return absl::InvalidArgumentError(
          "--load and its flags need --db; a running daemon is given them when it starts");
    }
  } else if (invocation.db.empty()) {
    if (Writes(invocation) && (invocation.workload.widen || !invocation.workload.knobs.empty()))
      return absl::InvalidArgumentError("--widen and --knobs need --db");
    TT_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Load(invocation.credentials));
    const Client client(invocation.server, {.credentials = credentials});
    const bool can_do_alone = invocation.server_is_default && stores_nothing;
    if (!can_do_alone || client.ListDevices().ok()) return RunCommand(invocation, client);
  }
  TT_ASSIGN_OR_RETURN(const std::vector<std::string> flags, DaemonFlagsFor(invocation));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<PrivateDaemon> daemon,
                      PrivateDaemon::StartWith(SiblingProgram("tiletuned"), invocation.db,
                                               /*only_reads=*/!Writes(invocation), flags));
  return RunCommand(invocation, Client(daemon->address()));
}

// SIGPIPE is held back until the private daemon has been stopped, so that `tiletune list | head`
// leaves nothing behind.
void HoldBrokenPipe(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

int Main(int argc, const char* const* argv) {
  // Under a SIGCHLD that the parent left ignored, the status of a private daemon would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  const absl::StatusOr<Invocation> invocation = ParseCommandLine(argc, argv);
  if (invocation.ok() && invocation->command == "run") return run::RunProgram(*invocation);
  HoldBrokenPipe(SIG_BLOCK);
  const absl::StatusOr<Verdict> verdict = invocation.ok() ? Run(*invocation) : invocation.status();
  HoldBrokenPipe(SIG_UNBLOCK);
  if (!verdict.ok()) {
    Warn(std::string(verdict.status().message()));
    return ExitCodeFor(verdict.status());
  }
  if (!std::cout.flush()) {
    std::cerr << "tiletune: cannot write to standard output\n";
    return 1;
  }
  return *verdict == Verdict::kGateNotMet ? kGateNotMetExitCode : 0;
}

}  // namespace tiletune::cli
