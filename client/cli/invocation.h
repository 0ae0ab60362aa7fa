#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "api/output_file.h"
#include "client/cli/record_notes.h"
#include "tiletune/credentials.h"
#include "tiletune/v1/service.pb.h"
#include "workload/workload.h"

namespace tiletune::cli {

// What `run` was told.
struct RunOptions {
  std::vector<std::string> command;
  std::string bundle;
  std::vector<std::string> banks;
  std::string record;
  int64_t most_record_bytes = int64_t{8} << 30;
  bool tunes = false;
  std::vector<std::string> sweep_flags;
  bool is_frozen = false;
  bool requires_tuned = false;
  std::string summary;
};

// A parsed command line. Each command reads only its own fields.
struct Invocation {
  bool has_gate() const { return require_measured || require_covered; }
  // What the command's gate accepts. A warmup that covers layers is content with its tables.
  Gate gate() const {
    return {.takes_covered = !cover.empty() || (require_covered && !require_measured),
            .needs_quiet = require_quiet};
  }
  OutputRules output_rules() const {
    OutputRules rules = {.inputs = sources, .is_backup = command == "backup", .force = force};
    rules.inputs.insert(rules.inputs.end(),
                        {db, run.bundle, file, file + "/config.json", credentials.ca,
                         credentials.certificate, credentials.key, credentials.token});
    return rules;
  }

  std::string command;  // Empty if --help or --version was given, and has been answered.
  std::string server;
  bool server_is_given = false;
  bool server_is_default = false;
  CredentialFiles credentials = CredentialFiles::FromEnvironment();
  std::string db;
  bool waits = false;  // Whether to wait while another command writes the database.
  std::vector<std::string> daemon_flags;  // What is passed on to a private daemon.
  std::vector<std::string> sources;       // The values of those flags, such as --load's files.
  bool json = false;
  RunOptions run;

  std::string file;
  std::vector<std::string> files;
  std::string out;
  std::string bank_out;
  std::string format = "html";
  WorkloadOptions workload;
  std::vector<std::string> workload_flags;  // For `headroom`: its flags, as they were given.
  bool fused = false;
  int32_t shard = 0;
  int32_t shards = 1;
  std::optional<double> total_budget_seconds;
  bool all = false;
  bool allow_partial = false;
  v1::Query query;
  std::optional<double> budget_seconds;
  bool force = false;
  bool refine = false;
  bool exhaustive = false;
  std::optional<int32_t> seed;
  bool require_measured = false;
  bool require_covered = false;
  bool require_quiet = false;
  std::string cover;  // As SweepRequest.cover.
  bool clear = false;
  v1::Tiling tiling;
  int32_t limit = 0;
  v1::RecordFilter filter;
  std::optional<int32_t> job_id;
};

absl::StatusOr<Invocation> ParseCommandLine(int argc, const char* const* argv);

}  // namespace tiletune::cli
