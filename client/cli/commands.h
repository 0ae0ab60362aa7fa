#pragma once

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"
#include "tiletune/client.h"

namespace tiletune::cli {

enum class Verdict { kDone, kGateNotMet };

constexpr int kGateNotMetExitCode = 3;

// Runs a command that needs a daemon. Results go to standard output, and progress to standard
// error.
absl::StatusOr<Verdict> RunCommand(const Invocation& invocation, const Client& client);

// The commands that need no daemon.
absl::StatusOr<Verdict> Shapes(const Invocation& invocation);
absl::StatusOr<Verdict> ShowHeadroom(const Invocation& invocation);

// The commands that RunCommand calls in other files than commands.cc.
absl::StatusOr<Verdict> Backup(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Export(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Forget(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Import(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> LookupWorkload(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Misses(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Report(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Sweep(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Warmup(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Check(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Doctor(const Invocation& invocation, const Client& client);

}  // namespace tiletune::cli
