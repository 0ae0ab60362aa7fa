#include "client/cli/invocation.h"

#include <deque>
#include <functional>
#include <span>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "api/address.h"
#include "api/field_text.h"
#include "api/json.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/cli/problem_flags.h"
#include "kernels/stock_operator.h"
#include "ops/layers.h"
#include "ops/operator.h"
#include "tiletune/client.h"
#include "tiletune/words.h"
#include "workload/numbers.h"

namespace tiletune::cli {
namespace {

using google::protobuf::Message;

// Takes a tiling, or a whole answer as `candidates --json` prints it.
absl::Status ParseTiling(const std::string& json, v1::Tiling& tiling) {
  if (v1::Answer answer; ParseJson(json, answer).ok() && answer.has_tiling()) {
    tiling = answer.tiling();
    return absl::OkStatus();
  }
  return ParseJson(json, tiling);
}

absl::Status ParseShard(const std::string& text, Invocation& invocation) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  invocation.shard = ParseInt32(parts.first).value_or(-1);
  invocation.shards = ParseInt32(parts.second).value_or(0);
  if (invocation.shard >= 0 && invocation.shard < invocation.shards) return absl::OkStatus();
  return absl::InvalidArgumentError("expected I/N, with I from 0 to N - 1");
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

// Parses the command line. CLI11 only splits the arguments; their values go through our own
// parsers, so that a value reads the same in a flag as in a workload file.
class Parser {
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
    app_.add_flag("--json", result_.json, "Print one JSON object a line");
    AddAccessOptions();
    AddPythonOptions(*server);
    AddProblemCommands();
    AddWorkloadCommands();
    AddBundleCommands();
    AddListingCommands();
    AddCheckingCommands();
  }

  absl::StatusOr<Invocation> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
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
    result_.server_is_default = app_.count("--server") == 0 && result_.server == kDefaultAddress;
    for (const Value& value : values_) {
      if (value.option->count() > 0)
        TT_RETURN_IF_ERROR(WithContext(value.name, value.convert(value.text)));
    }
    if (result_.require_quiet && !result_.require_covered) result_.require_measured = true;
    TT_RETURN_IF_ERROR(SettleBank(command));
    return result_;
  }

 private:
  using Convert = std::function<absl::Status(const std::string&)>;

  struct Value {
    std::string name;
    Convert convert;
    std::string text;
    CLI::Option* option = nullptr;
  };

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

  CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& placeholder,
                        const std::string& help, Convert convert) {
    Value& value = values_.emplace_back(Value{.name = name, .convert = std::move(convert)});
    value.option = placeholder.empty()
                       ? app.add_flag(name, value.text, help)
                       : app.add_option(name, value.text, help)->type_name(placeholder);
    return value.option;
  }

  template <typename Target, typename Parse>
  static Convert Into(Target& target, Parse parse) {
    return [&target, parse](const std::string& text) {
      TT_ASSIGN_OR_RETURN(target, parse(text));
      return absl::OkStatus();
    };
  }

  using SetField = std::function<absl::Status(const std::string& field, const std::string& text)>;

  void AddFields(CLI::App& app, const std::string& group, std::span<const FieldFlag> flags,
                 const SetField& set) {
    for (const FieldFlag& flag : flags) {
      const std::string name = "--" + absl::StrReplaceAll(flag.field, {{"_", "-"}});
      AddValue(app, name, flag.placeholder, flag.help,
               [set, field = flag.field](const std::string& text) { return set(field, text); })
          ->required(flag.required)
          ->group(group);
    }
  }

  static SetField FieldsOf(Message& message) {
    return [&message](const std::string& field, const std::string& text) {
      return SetNamedField(message, field, text);
    };
  }

  // The query gets a `constraints` message only if a constraint is given.
  SetField ConstraintFields() {
    return [this](const std::string& field, const std::string& text) {
      return SetNamedField(*result_.query.mutable_constraints(), field, text);
    };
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
    add("--load", "SOURCE", "A file or module of your own kernels; may be repeated")->take_all();
    add("--python", "FILE", "The interpreter that runs them (or $TILETUNE_PYTHON)");
    add("--launch-timeout", "DURATION", "A longer launch counts as hung (default: 10s)");
    add("--compile-timeout", "DURATION", "The limit of one compile (default: 2m)");
    add("--compile-jobs", "N", "The most compiles at once (default: the cores, up to 16)");
  }

  void AddBudget(CLI::App& command) {
    AddValue(command, "--budget", "DURATION",
             "A hard limit, such as 10s (default: 2s, or more for a slow problem)",
             Into(result_.budget_seconds, ParseSeconds));
  }

  void AddQuietGate(CLI::App& command) {
    command.add_flag("--require-quiet", result_.require_quiet,
                     "Exit 3 unless all was tuned, and on a quiet device");
  }

  void AddRetuning(CLI::App& command) {
    command.add_flag("--force", result_.force, "Search again, even if a winner is stored");
    command.add_flag("--refine", result_.refine,
                     "Go on with a search that did not converge, or was disturbed");
  }

  void AddCovering(CLI::App& command) {
    CLI::Option* along_m = command.add_flag_callback(
        "--cover-m", [this] { result_.cover = kAutomaticCover; },
        "Give each layer a table for every M from its least to its greatest");
    AddValue(command, "--cover", "SIZE", "The same along another size, such as n, length or tokens",
             [this](const std::string& text) {
               result_.cover = text;
               return text.empty() ? absl::InvalidArgumentError("it needs a size's name")
                                   : absl::OkStatus();
             })
        ->excludes(along_m);
  }

  void AddWorkloadOptions(CLI::App& command) {
    WorkloadOptions& options = result_.workload;
    for (CLI::Option* option :
         {AddValue(command, "--tokens", "SIZES",
                   "For a model: such as 1,8,128 or 1..4096*2 (default: 1,32,512)",
                   Into(options.tokens, workload::ParseSizes)),
          AddValue(command, "--tp", "N", "For a model: its tensor-parallel degree",
                   Into(options.tensor_parallel, ParseInt32)),
          AddValue(command, "--ep", "N",
                   "For a model: the ranks that share its experts, each whole",
                   Into(options.expert_parallel, ParseInt32)),
          AddValue(command, "--sampled", "N", "For a model: the most rows of its logits",
                   Into(options.sampled, ParseInt32)),
          AddValue(command, "--context", "N",
                   "For a model: the length of attention (default: up to 2048)",
                   Into(options.context, ParseInt32)),
          command.add_flag("--unfused", options.unfused, "For a model: q, k, v, gate and up apart"),
          command.add_flag("--fused", result_.fused,
                           "For a model on a CPU: as a serving engine runs it, not PyTorch"),
          command
              .add_option_function<std::string>(
                  "--quantize", [&options](const std::string&) { options.quantize = true; },
                  "For a model: as accelerate's quantize= runs it")
              ->check(CLI::IsMember({"w8a8"}, CLI::ignore_case))
              ->type_name("SCHEME"),
          AddValue(command, "--dtype", "TYPE", "Replaces every problem's type",
                   Into(options.dtype, ParseWord<v1::Dtype>)),
          AddValue(command, "--trans-b", "", "Every B is stored [N,K]; --trans-b=0 for [K,N]",
                   Into(options.trans_b, ParseSwitch)),
          AddValue(command, "--b-format", "FORMAT",
                   "Replaces the format of every B that a batch shares",
                   Into(options.b_format, ParseWord<v1::WeightFormat>)),
          command.add_option("--op", options.op, "Only this operator's problems")->type_name("OP"),
          command
              .add_option("--name", options.names,
                          "Only problems of this name, with * and ?; may be repeated")
              ->type_name("PATTERN")
              ->allow_extra_args(false),
          command.add_flag("--bucket-m", options.bucket_m,
                           "Round each M, and a softmax's rows, up to a power of two"),
          AddValue(command, "--shard", "I/N", "Only part I of N, from 0",
                   [this](const std::string& text) { return ParseShard(text, result_); })}) {
      option->group("Workload");
    }
    AddFields(command, "Constraints", CommonConstraintFlags(), ConstraintFields());
    for (const Operator* op : Operators())
      AddFields(command, "Constraints", op->facts().constraints, ConstraintFields());
  }

  CLI::App& AddWorkloadCommand(const std::string& name, const std::string& description) {
    CLI::App& command = *app_.add_subcommand(name, description);
    command
        .add_option("workload", result_.file,
                    "A CSV, config.json, checkpoint folder, profile, trace or TunableOp file")
        ->required(name != "report");
    AddFields(command, "Options", QueryFlags(), FieldsOf(result_.query));
    AddWorkloadOptions(command);
    return command;
  }

  void AddWorkloadCommands() {
    AddWorkloadCommand("shapes", "Print a workload's problems as the native CSV");
    CLI::App& sweep = AddWorkloadCommand("sweep", "Tune all of a workload");
    CLI::App& warmup =
        AddWorkloadCommand("warmup", "Tune what is missing; exit 3 if anything still is");
    for (CLI::App* command : {&sweep, &warmup}) {
      AddBudget(*command);
      AddValue(*command, "--total-budget", "DURATION", "For all the problems, shared by weight",
               Into(result_.total_budget_seconds, ParseSeconds));
      AddRetuning(*command);
      AddCovering(*command);
    }
    AddQuietGate(warmup);
    warmup.add_option("-o,--out", result_.out, "Write the workload's bundle")->type_name("FILE");
    warmup
        .add_option("--bank-out", result_.bank_out,
                    "Tune the stock operators, and add the winners to the knowledge bank there")
        ->type_name("DIR");
    CLI::App& headroom =
        *app_.add_subcommand("headroom", "Bound the time that tuning could save in a profile");
    headroom.add_option("profile", result_.file, "kernel_details.csv or op_summary_*.csv")
        ->required();
    headroom
        .add_option("--target", *result_.query.mutable_target(),
                    "The SoC that ran it, such as Ascend910B1")
        ->type_name("SOC")
        ->required();
    CLI::App& report = AddWorkloadCommand("report", "Report on a workload, or on all records");
    report.add_option("-o,--out", result_.out, "In place of standard output")->type_name("FILE");
    report.add_option("--format", result_.format)
        ->transform(CLI::IsMember({"html", "csv"}, CLI::ignore_case));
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

  Invocation result_;
  CLI::App app_;
  std::deque<Value> values_;
};

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(int argc, const char* const* argv) {
  return Parser().Parse(argc, argv);
}

}  // namespace tiletune::cli
