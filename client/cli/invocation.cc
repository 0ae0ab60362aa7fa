#include "client/cli/invocation.h"

#include "absl/strings/str_cat.h"
#include "api/address.h"
#include "api/json.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/cli/bank_commands.h"
#include "client/cli/flags.h"
#include "client/cli/problem_flags.h"
#include "kernels/stock_operator.h"
#include "ops/operator.h"
#include "tiletune/client.h"

namespace tiletune::cli {
namespace {

// Takes a tiling, or a whole answer as `candidates --json` prints it.
absl::Status ParseTiling(const std::string& json, v1::Tiling& tiling) {
  if (v1::Answer answer; ParseJson(json, answer).ok() && answer.has_tiling()) {
    tiling = answer.tiling();
    return absl::OkStatus();
  }
  return ParseJson(json, tiling);
}

// An unset shell variable gives an empty value. Taken as "not given", it would mean another daemon,
// or every record.
absl::Status RequireNoEmptyValue(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_name() != "--traits" && std::ranges::count(option->results(), "") > 0)
      return absl::InvalidArgumentError(option->get_name() + " needs a value, but is empty");
  }
  for (const CLI::App* command : app.get_subcommands())
    TT_RETURN_IF_ERROR(RequireNoEmptyValue(*command));
  return absl::OkStatus();
}

class Parser : private Flags {
 public:
  Parser() : app_("Finds and looks up the fastest tilings of kernels.", "tiletune") {
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "tiletune " + std::string(TunerVersion()));
    app_.footer("Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 a gate not met.");
    CLI::Option* server = app_.add_option("--server", result_.server,
                                          "The daemon, as HOST:PORT or unix:PATH (default: "
                                          "$TILETUNE_SERVER or 127.0.0.1:7455)")
                              ->type_name("ADDR");
    app_.add_option("--db", result_.db, "Work on this database, with no daemon running")
        ->type_name("FILE")
        ->excludes(server);
    app_.add_flag("--wait", result_.waits, "Wait while another command writes the database")
        ->needs("--db");
    app_.add_option("--bundle", result_.run.bundle, "For run: serve this bundle")
        ->type_name("FILE")
        ->excludes("--db");
    app_.add_flag("--json", result_.json, "Print one JSON object a line");
    AddAccessOptions();
    AddPythonOptions(*server);
    AddProblemCommands();
    AddWorkloadCommands(app_);
    AddRunCommand(app_);
    AddBundleCommands();
    AddListingCommands();
    AddCheckingCommands();
  }

  absl::StatusOr<Invocation> Parse(int argc, const char* const* argv) {
    // The words of `run`'s command are kept from CLI11, which would read lists into them.
    const std::vector<std::string> words(argv, argv + argc);
    const auto dashes = std::find(std::ranges::find(words, "run"), words.end(), "--");
    if (dashes != words.end()) result_.run.command.assign(dashes + 1, words.end());
    try {
      app_.parse(static_cast<int>(dashes - words.begin()), argv);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return Invocation();
    } catch (const CLI::ParseError& error) {
      return absl::InvalidArgumentError(absl::StrCat(Excerpt(error.what()), " (see --help)"));
    }
    if (app_.get_subcommands().empty())
      return absl::InvalidArgumentError("a command is required (see --help)");
    const CLI::App& command = *app_.get_subcommands().front();
    result_.command = command.get_name();
    TT_RETURN_IF_ERROR(RequireOneSubject(command));
    TT_RETURN_IF_ERROR(RequireNoEmptyValue(app_));
    if (result_.server.empty()) result_.server = DefaultServerAddress();
    result_.server_is_given = app_.count("--server") > 0;
    result_.server_is_default = !result_.server_is_given && result_.server == kDefaultAddress;
    TT_RETURN_IF_ERROR(ConvertValues());
    if (result_.require_quiet && !result_.require_covered) result_.require_measured = true;
    TT_RETURN_IF_ERROR(SettleBank(command));
    TT_RETURN_IF_ERROR(SettleRun(command));
    return result_;
  }

 private:
  absl::Status RequireOneSubject(const CLI::App& command) const {
    const bool has_problem = !command.get_subcommands().empty();
    if (command.get_subcommands({}).empty() || result_.command == "forget") return absl::OkStatus();
    if (has_problem == result_.file.empty()) {
      for (const CLI::Option* option : command.get_options()) {
        if (!has_problem || option->get_group() != "Workload" || option->count() == 0) continue;
        return absl::InvalidArgumentError(option->get_name() + " needs -f WORKLOAD here");
      }
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat(result_.command, " needs one problem: ", OperatorNames(),
                     result_.command == "lookup" ? ", or else -f WORKLOAD" : ""));
  }

  // A command that writes a bank needs a folder, and a kernel that is a stock operator.
  absl::Status SettleBank(const CLI::App& command) {
    if (result_.format == "cann-bank") {
      result_.bank_out = result_.out;
    } else if (result_.command != "warmup" || command.count("--bank-out") == 0) {
      return absl::OkStatus();
    }
    if (result_.bank_out.empty() || result_.bank_out == "-") {
      return absl::InvalidArgumentError("a knowledge bank needs a folder to be written to");
    }
    std::string& kernel = result_.command == "warmup" ? *result_.query.mutable_kernel()
                                                      : *result_.filter.mutable_kernel();
    if (kernel.empty()) return absl::OkStatus();
    const StockOperator* stock = FindStockOperator(kernel);
    if (stock == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("a knowledge bank needs --kernel ", StockOperatorNames(), ", not ", kernel));
    }
    kernel = stock->name();
    return absl::OkStatus();
  }

  // Gives a command one subcommand for each operator, whose flags describe a problem.
  void AddProblems(CLI::App& command, bool with_constraints) {
    command.require_subcommand(0, 1);
    for (const Operator* op : Operators()) {
      CLI::App& problem = *command.add_subcommand(op->facts().name, op->facts().summary);
      AddFields(problem, "Problem", op->facts().fields,
                [this, op](const std::string& field, const std::string& text) {
                  return op->SetField(*result_.query.mutable_problem(), field, text);
                });
      if (!with_constraints) continue;
      AddFields(problem, "Constraints", CommonConstraintFlags(), ConstraintFields());
      AddFields(problem, "Constraints", op->facts().constraints, ConstraintFields());
    }
  }

  CLI::App& AddProblemCommand(const std::string& name, const std::string& description) {
    CLI::App& command = *app_.add_subcommand(name, description);
    AddFields(command, "Options", QueryFlags(), FieldsOf(result_.query));
    AddProblems(command, /*with_constraints=*/true);
    return command;
  }

  void AddAccessOptions() {
    CredentialFiles& files = result_.credentials;
    for (CLI::Option* option :
         {app_.add_option("--tls-ca", files.ca, "Use TLS, and trust these (or $TILETUNE_TLS_CA)"),
          app_.add_option("--tls-cert", files.certificate,
                          "For mutual TLS (or $TILETUNE_TLS_CERT)"),
          app_.add_option("--tls-key", files.key, "Its private key (or $TILETUNE_TLS_KEY)"),
          app_.add_option("--token-file", files.token,
                          "The daemon's token (or $TILETUNE_TOKEN_FILE)")}) {
      option->type_name("FILE")->group("Access");
    }
  }

  void AddPythonOptions(CLI::Option& server) {
    const auto add = [&](const std::string& name, const char* type, const char* help) {
      const auto pass_on = [this, name](const CLI::results_t& values) {
        for (const std::string& value : values) {
          result_.daemon_flags.push_back(absl::StrCat(name, "=", value));
          result_.sources.push_back(value);
        }
        return true;
      };
      return app_.add_option(name, pass_on, help)
          ->type_name(type)
          ->group("Python kernels, with --db")
          ->excludes(&server);
    };
    add("--load", "SOURCE", "A file or module of your own kernels, or a record; may be repeated")
        ->take_all();
    add("--python", "FILE", "The interpreter that runs them (or $TILETUNE_PYTHON)");
    add("--launch-timeout", "DURATION", "A longer launch counts as hung (default: 10s)");
    add("--compile-timeout", "DURATION", "The limit of one compile (default: 2m)");
    add("--compile-jobs", "N", "The most compiles at once (default: the cores, up to 16)");
  }

  void AddBundleCommands() {
    const auto filter = FieldsOf(result_.filter);
    CLI::App& exporting = *app_.add_subcommand("export", "Write the stored winners as a bundle");
    exporting.add_option("file,-o,--out", result_.out, "In place of standard output")
        ->type_name("FILE");
    exporting
        .add_option("--format", result_.format, "cann-bank adds to the knowledge bank in --out")
        ->transform(CLI::IsMember({"bundle", "cann-bank"}, CLI::ignore_case));
    AddFields(exporting, "Options", FilterFlags(), filter);
    CLI::App& for_run = *app_.add_subcommand(kBankForRunCommand)->group("");
    for_run.add_option("folder", result_.bank_out)->required();
    for_run.add_option("bundles", result_.files);
    CLI::App& import = *app_.add_subcommand("import", "Add the records of bundles");
    import.add_option("files", result_.files, "Bundles; - for standard input")->required();
    import.add_flag("--allow-partial", result_.allow_partial,
                    "Take a bundle that lacks some of the lines that it was written with");
    CLI::App& backup =
        *app_.add_subcommand("backup", "Copy the whole database, while the daemon runs");
    backup.add_option("file", result_.out, "The copy")->required();
    backup.add_flag("--force", result_.force, "Replace a file that is not an earlier backup");
    CLI::App& forget = *app_.add_subcommand("forget", "Remove stored winners, and their trials");
    forget.add_flag(
        "--all", result_.all,
        "Forget with no filter; or a problem under every target, kernel and constraint");
    AddFields(forget, "Options", FilterFlags(), filter);
    AddFields(forget, "Options", QueryFlags().last(1), FieldsOf(result_.query));
    AddProblems(forget, /*with_constraints=*/true);
  }

  void AddProblemCommands() {
    CLI::App& tune = AddProblemCommand("tune", "Find and store the fastest tiling");
    AddBudget(tune);
    AddRetuning(tune);
    tune.add_flag("--exhaustive", result_.exhaustive, "Try every candidate, however long it takes");
    AddValue(tune, "--seed", "N", "For the inputs and the search", Into(result_.seed, ParseInt32));

    CLI::App& lookup =
        AddProblemCommand("lookup", "Print the stored tiling, a borrowed one, or the default");
    lookup.add_flag("--require-measured", result_.require_measured, "Exit 3 unless all was tuned");
    lookup.add_flag("--require-covered", result_.require_covered,
                    "Exit 3 unless all was tuned, or is in a table");
    AddQuietGate(lookup);
    lookup.add_option("-f,--file", result_.file, "A workload, in place of one problem")
        ->type_name("WORKLOAD");
    AddWorkloadOptions(lookup);

    CLI::App& measure =
        AddProblemCommand("measure", "Check one tiling and time it against the default");
    AddBudget(measure);
    AddValue(measure, "--tiling", "JSON", "A tiling, or a line of `candidates --json`",
             [this](const std::string& text) { return ParseTiling(text, result_.tiling); })
        ->required();

    AddValue(AddProblemCommand("candidates", "List the legal tilings, most promising first"),
             "--limit", "N", "The most to list (default: all)", Into(result_.limit, ParseInt32));
    AddProblemCommand("trials", "List what was tried for a problem, failures too");
  }

  void AddCheckingCommands() {
    const auto query = FieldsOf(result_.query);
    CLI::App& check = *app_.add_subcommand("check", "Say whether each tiling in a file is legal");
    check
        .add_option("file", result_.file, "JSON Lines, as `candidates --json` prints; - for stdin")
        ->required();
    AddFields(check, "For lines that name none", QueryFlags().first(2), query);
    CLI::App& doctor =
        *app_.add_subcommand("doctor", "Try driver, toolkit, devices and every kernel family");
    AddFields(doctor, "Options", QueryFlags().first(1), query);
    CLI::Option* report = doctor
                              .add_option("--report", result_.out,
                                          "Examine one device in depth, and write a file to share")
                              ->type_name("FILE");
    AddValue(doctor, "--budget", "DURATION",
             "For each of the report's short searches (default: 20s)",
             Into(result_.budget_seconds, ParseSeconds))
        ->needs(report);
  }

  void AddListingCommands() {
    CLI::App& list = *app_.add_subcommand("list", "List the stored winners and tables");
    AddFields(list, "Options", FilterFlags(), FieldsOf(result_.filter));
    CLI::App& misses = *app_.add_subcommand("misses", "Print what lookups missed, as a workload");
    misses.add_flag("--clear", result_.clear, "Remove them from the log instead");
    AddFields(misses, "Options", FilterFlags(), FieldsOf(result_.filter));
    app_.add_subcommand("devices", "List the devices that can be tuned on");
    AddValue(*app_.add_subcommand("jobs", "List the daemon's jobs"), "--watch", "ID",
             "Follow one job until it ends", Into(result_.job_id, ParseInt32));
    AddValue(*app_.add_subcommand("cancel", "Stop a job"), "id", "ID", "As `jobs` lists it",
             Into(result_.job_id, ParseInt32))
        ->required();
  }

  CLI::App app_;
};

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(int argc, const char* const* argv) {
  return Parser().Parse(argc, argv);
}

}  // namespace tiletune::cli
