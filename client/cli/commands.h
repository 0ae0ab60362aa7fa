#pragma once

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"
#include "client/client.h"

namespace tiletune::cli {

enum class Verdict { kDone, kGateNotMet };

// Results go to standard output, and progress to standard error.
absl::StatusOr<Verdict> RunCommand(const Invocation& invocation, const Client& client);

// The commands that have a file of their own.
absl::StatusOr<Verdict> Check(const Invocation& invocation, const Client& client);
absl::StatusOr<Verdict> Doctor(const Invocation& invocation, const Client& client);

}  // namespace tiletune::cli
