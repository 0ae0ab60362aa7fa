// Whatever needs a daemon is done by another `tiletune` process. This one then has no threads, and
// stays small for as long as a server runs.
#include "client/run/run_program.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/json.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/bank_file.h"
#include "client/cli/bank_commands.h"
#include "client/cli/output.h"
#include "client/run/private_bank.h"
#include "client/run/run_folder.h"
#include "client/run/supervisor.h"
#include "kernels/ascend/host/toolkit.h"
#include "workload/record.h"

namespace tiletune::run {
namespace {

namespace fs = std::filesystem;
using cli::Warn;

std::string Absolute(const std::string& path) {
  std::error_code ignored;
  return fs::absolute(path, ignored);
}

bool Exists(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error) || error;
}

// A mistake in an output's name must show before the command runs, and not after it.
absl::Status RequireWritable(const std::string& path, const OutputRules& rules) {
  std::error_code ignored;
  if (path.empty()) return absl::OkStatus();
  if (fs::is_directory(path, ignored) ||
      !fs::is_directory(fs::path(Absolute(path)).parent_path(), ignored))
    return absl::InvalidArgumentError(path + " is a folder, or lies in none");
  return RequireHarmlessOutput(path, rules);
}

std::string SummaryOf(const std::map<std::string, KeyCounts>& kernels) {
  std::string text;
  for (const auto& [kernel, counts] : kernels) {
    google::protobuf::Value name;
    name.set_string_value(kernel);
    absl::StrAppendFormat(&text, R"({"kernel":%s,"keys":%d,"served":%d,"missed":%d})", ToJson(name),
                          counts.served + counts.missed, counts.served, counts.missed);
    text += '\n';
  }
  return text;
}

// A look at the text spares most programs the start of a daemon. A pipe can be read only once, and
// is left to the command.
bool NamesStockOperator(const std::string& bundle) {
  std::ifstream file;
  if (std::error_code ignored; fs::is_regular_file(bundle, ignored)) file.open(bundle);
  for (std::string line; std::getline(file, line);) {
    const auto is_named = [&](const StockOperator* op) {
      return absl::StrContains(line, op->name());
    };
    if (std::ranges::any_of(StockOperators(), is_named)) return true;
  }
  return false;
}

class Program {
 public:
  explicit Program(const cli::Invocation& invocation)
      : invocation_(invocation), options_(invocation.run), record_(options_.record) {}

  // Returns a wait status.
  absl::StatusOr<int> Run() {
    TT_RETURN_IF_ERROR(CheckArguments());
    TT_RETURN_IF_ERROR(Prepare());
    if (supervisor_.stops() > 0) return W_EXITCODE(0, supervisor_.last_stop());
    const int status = supervisor_.Run({.words = options_.command, .environment = variables_});
    const bool was_stopped = supervisor_.stops() > 0;
    if (bank_) bank_->KeepIfChanged(folder_->path().string() + "-bank");
    const bool is_all_tuned = Report() && !lacks_bank_;
    if (!record_.empty()) Tolerate(workload::WriteSuggestions(record_));
    if (options_.tunes) Tune(/*saw_all=*/status == 0 || was_stopped);
    if (status != 0) return status;
    if (has_failed_) return W_EXITCODE(1, 0);
    return options_.requires_tuned && !is_all_tuned ? W_EXITCODE(cli::kGateNotMetExitCode, 0) : 0;
  }

 private:
  absl::Status CheckArguments() const {
    OutputRules rules = invocation_.output_rules();
    rules.inputs.insert(rules.inputs.end(), options_.command.begin(), options_.command.end());
    TT_RETURN_IF_ERROR(RequireWritable(invocation_.out, rules));
    rules.inputs.push_back(invocation_.out);
    TT_RETURN_IF_ERROR(RequireWritable(options_.summary, rules));
    if (!options_.bundle.empty() && !Exists(options_.bundle))
      return absl::InvalidArgumentError("the bundle " + options_.bundle + " does not exist");
    for (const std::string& bank : options_.banks) TT_RETURN_IF_ERROR(RequireBankFolder(bank));
    std::error_code ignored;
    if (options_.tunes &&
        !fs::is_directory(fs::path(Absolute(invocation_.db)).parent_path(), ignored))
      return absl::InvalidArgumentError("the folder of " + invocation_.db + " does not exist");
    return absl::OkStatus();
  }

  // Only a mistake in the arguments keeps the command from running.
  absl::Status Prepare() {
    absl::StatusOr<std::unique_ptr<RunFolder>> folder = RunFolder::Make();
    if (!folder.ok()) {
      Warn(absl::StrCat(folder.status().message(), ", so the command runs as it is"));
      record_.clear();
      return absl::OkStatus();
    }
    folder_ = *std::move(folder);
    variables_ = folder_->Variables();
    TT_RETURN_IF_ERROR(PrepareRecord());
    variables_["TILETUNE_RUN_RECORD"] = record_;
    variables_["TILETUNE_RUN_FROZEN"] = options_.is_frozen ? "1" : "";
    PrepareAnswers();
    PrepareBank();
    return absl::OkStatus();
  }

  absl::Status PrepareRecord() {
    if (record_.empty() && !options_.tunes) return absl::OkStatus();
    record_ = Absolute(record_.empty() ? (folder_->path() / "record").string() : record_);
    const absl::StatusOr<int64_t> bytes = workload::OpenRecord(record_);
    if (absl::IsInvalidArgument(bytes.status())) return bytes.status();
    if (!Tolerate(bytes.ok() ? folder_->SetRoom(options_.most_record_bytes - *bytes)
                             : bytes.status()))
      record_.clear();
    return absl::OkStatus();
  }

  void PrepareAnswers() {
    if (invocation_.server_is_given) {
      const CredentialFiles& files = invocation_.credentials;
      variables_["TILETUNE_SERVER"] = invocation_.server;
      variables_["TILETUNE_BUNDLE"] = "";
      for (const auto& [name, file] : {std::pair("TILETUNE_TLS_CA", files.ca),
                                       {"TILETUNE_TLS_CERT", files.certificate},
                                       {"TILETUNE_TLS_KEY", files.key},
                                       {"TILETUNE_TOKEN_FILE", files.token}}) {
        if (!file.empty()) variables_[name] = Absolute(file);
      }
    }
    if (!options_.bundle.empty()) variables_["TILETUNE_BUNDLE"] = Absolute(options_.bundle);
    if (invocation_.db.empty()) return;
    // The processes read a bundle of the database, so that none of them starts a daemon.
    const std::string bundle = folder_->path() / "stored.jsonl";
    variables_["TILETUNE_BUNDLE"] = "";
    if (!Exists(invocation_.db)) {
      if (!options_.tunes)
        Warn("the database " + invocation_.db + " does not exist, so nothing is stored");
    } else if (RunHelper({"export", bundle}) != 0) {
      Warn("nothing of " + invocation_.db + " is served");
    } else if (std::error_code ignored; fs::file_size(bundle, ignored) > 0) {
      variables_["TILETUNE_BUNDLE"] = bundle;
    }
  }

  // The value that the command will find in a variable.
  std::string VariableOfCommand(const char* name) const {
    const auto given = variables_.find(name);
    return given != variables_.end() ? given->second
                                     : std::string(absl::NullSafeStringView(std::getenv(name)));
  }

  // Writes the entries of the command's answers to a bank, and returns whether there are any.
  bool WriteStoredBank(const std::string& bank) {
    const std::string bundle = VariableOfCommand("TILETUNE_BUNDLE");
    Supervisor::Command helper = {.words = {SiblingProgram("tiletune")}, .is_helper = true};
    if (!bundle.empty() && NamesStockOperator(bundle)) {
      helper.words.insert(helper.words.end(), {"--db=" + bank + ".db", cli::kBankForRunCommand,
                                               bank, Absolute(bundle)});
    } else if (bundle.empty() && invocation_.db.empty() &&
               !VariableOfCommand("TILETUNE_SERVER").empty() && ascend::FindToolkit().ok()) {
      helper.words.insert(helper.words.end(), {cli::kBankForRunCommand, bank});
      helper.environment = variables_;
    } else {
      return false;
    }
    const int status = supervisor_.Run(helper);
    lacks_bank_ = status != 0;
    const bool is_written = status == 0 || status == W_EXITCODE(cli::kGateNotMetExitCode, 0);
    if (!is_written) Warn("the stock operators get no stored entries");
    return is_written && Exists(fs::path(bank) / kOwnLinesFolder);
  }

  // After a failure the variable stays as it was, so that the command keeps the user's own bank.
  void PrepareBank() {
    std::vector<std::string> ours = options_.banks;
    if (const std::string stored = folder_->path() / "stored-bank"; WriteStoredBank(stored))
      ours.push_back(stored);
    if (ours.empty() && !PrivateBank::IsNeededAnyway()) return;
    const fs::path path = folder_->path() / "bank";
    absl::StatusOr<PrivateBank> bank = PrivateBank::Make(path, ours);
    if (!bank.ok()) {
      Warn(absl::StrCat(bank.status().message(), ", so the stock operators get no tuned entries"));
      lacks_bank_ = true;
      return;
    }
    bank_ = *std::move(bank);
    variables_[kBankVariable] = path;
  }

  int RunHelper(std::vector<std::string> words, const Environment& environment = {}) {
    words.insert(words.begin(), {SiblingProgram("tiletune"), "--db=" + invocation_.db});
    return supervisor_.Run({.words = words, .environment = environment, .is_helper = true});
  }

  // Says how the keys were served, and returns whether all are known to have had an answer.
  bool Report() {
    if (folder_ == nullptr) return false;
    const absl::StatusOr<std::map<std::string, KeyCounts>> kernels = folder_->Counts();
    if (!Tolerate(kernels.status())) return false;
    KeyCounts all;
    for (const auto& [kernel, counts] : *kernels) {
      all.served += counts.served;
      all.missed += counts.missed;
      if (options_.requires_tuned && counts.missed > 0)
        Warn(absl::StrCat("not tuned: ", counts.missed, " keys of ", kernel));
    }
    if (!kernels->empty()) {
      Warn(absl::StrCat(all.served + all.missed, " keys of ", kernels->size(),
                        " kernels: ", all.served, " served, ", all.missed, " missed"));
    }
    if (!options_.summary.empty()) Tolerate(ReplaceFile(options_.summary, SummaryOf(*kernels)));
    const bool was_reached = !folder_->Python().empty();
    if (!was_reached && (options_.requires_tuned || !record_.empty()))
      Warn("no process that has the tiletune wheel imported Triton or PyTorch");
    return was_reached && all.missed == 0;
  }

  void Tune(bool saw_all) {
    if (record_.empty() || supervisor_.stops() > 1) {
      Warn("nothing was tuned");
      has_failed_ = true;
      return;
    }
    std::vector<std::string> words = invocation_.daemon_flags;
    // Ranks that share a database end together, and their records do not outlast this process.
    words.insert(words.end(), {"--wait", "sweep", record_});
    words.insert(words.end(), options_.sweep_flags.begin(), options_.sweep_flags.end());
    if (!saw_all && Exists(invocation_.out)) {
      Warn(invocation_.out + " is not replaced, since the command failed");
    } else if (!invocation_.out.empty()) {
      words.push_back("--out=" + invocation_.out);
    }
    if (invocation_.json) words.emplace_back("--json");
    if (supervisor_.stops() > 0) Warn("tuning what was recorded; another signal stops that");
    const std::string python = folder_->Python();
    has_failed_ = RunHelper(words, python.empty() ? Environment()
                                                  : Environment{{"TILETUNE_PYTHON", python}}) != 0;
  }

  static bool Tolerate(const absl::Status& status) {
    if (!status.ok()) Warn(std::string(status.message()));
    return status.ok();
  }

  const cli::Invocation& invocation_;
  const cli::RunOptions& options_;
  Supervisor supervisor_;
  std::unique_ptr<RunFolder> folder_;
  std::string record_;  // Empty if nothing is recorded.
  Environment variables_;
  std::optional<PrivateBank> bank_;
  bool lacks_bank_ = false;  // Whether entries that were to be served are not.
  bool has_failed_ = false;  // Whether tuning has.
};

}  // namespace

int RunProgram(const cli::Invocation& invocation) {
  const absl::StatusOr<int> status = Program(invocation).Run();
  if (status.ok()) return Supervisor::EndLike(*status);
  Warn(std::string(status.status().message()));
  return ExitCodeFor(status.status());
}

}  // namespace tiletune::run
