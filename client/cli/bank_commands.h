#pragma once

#include <vector>

#include "client/cli/commands.h"

namespace tiletune::cli {

// The command that `run` calls to have its stored entries written: FOLDER [BUNDLE]. It is not for
// users, and --help does not list it.
constexpr const char* kBankForRunCommand = "bank-for-run";

// Adds the records' entries to the knowledge bank that was asked for, and says how to use it.
absl::Status DeliverBank(const Invocation& invocation, const std::vector<v1::Answer>& records);

// `export --format cann-bank`.
absl::StatusOr<Verdict> ExportBank(const Invocation& invocation, const Client& client);

// The gate is not met if stored entries had to be left out. The rest are written all the same.
absl::StatusOr<Verdict> WriteBankForRun(const Invocation& invocation, const Client& client);

}  // namespace tiletune::cli
