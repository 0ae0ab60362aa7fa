#include "client/cli/flags.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/problem_flags.h"
#include "ops/layers.h"
#include "tiletune/words.h"
#include "workload/numbers.h"

namespace tiletune::cli {
namespace {

// The group of those flags of `run` that it passes on to its sweep.
constexpr const char* kTuningGroup = "With --tune";

absl::Status ParseShard(const std::string& text, Invocation& invocation) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  invocation.shard = ParseInt32(parts.first).value_or(-1);
  invocation.shards = ParseInt32(parts.second).value_or(0);
  if (invocation.shard >= 0 && invocation.shard < invocation.shards) return absl::OkStatus();
  return absl::InvalidArgumentError("expected I/N, with I from 0 to N - 1");
}

}  // namespace

void Flags::AddBudget(CLI::App& command) {
  AddValue(command, "--budget", "DURATION",
           "A hard limit, such as 10s (default: 2s, or more for a slow problem)",
           Into(result_.budget_seconds, ParseSeconds));
}

void Flags::AddQuietGate(CLI::App& command) {
  command.add_flag("--require-quiet", result_.require_quiet,
                   "Exit 3 unless all was tuned, and on a quiet device");
}

void Flags::AddRetuning(CLI::App& command) {
  command.add_flag("--force", result_.force, "Search again, even if a winner is stored");
  command.add_flag("--refine", result_.refine,
                   "Go on with a search that did not converge, or was disturbed");
}

void Flags::AddCovering(CLI::App& command) {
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

void Flags::AddWorkloadOptions(CLI::App& command) {
  WorkloadOptions& options = result_.workload;
  for (CLI::Option* option :
       {AddValue(command, "--tokens", "SIZES",
                 "For a model: such as 1,8,128 or 1..4096*2 (default: 1,32,512)",
                 Into(options.tokens, workload::ParseSizes)),
        AddValue(command, "--tp", "N", "For a model: its tensor-parallel degree",
                 Into(options.tensor_parallel, ParseInt32)),
        AddValue(command, "--ep", "N", "For a model: the ranks that share its experts, each whole",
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
  AddWidening(command, "Workload");
  AddFields(command, "Constraints", CommonConstraintFlags(), ConstraintFields());
  for (const Operator* op : Operators())
    AddFields(command, "Constraints", op->facts().constraints, ConstraintFields());
}

void Flags::AddWidening(CLI::App& command, const std::string& group) {
  command
      .add_flag("--widen", result_.workload.widen,
                "For a record: search beyond each author's list, and the compiler's options")
      ->group(group);
  AddValue(command, "--knobs", "FILE", "For a record: TOML that names further arguments to vary",
           Into(result_.workload.knobs, ReadKnobsFile))
      ->each([this](const std::string& file) { result_.sources.push_back(file); })
      ->group(group);
}

void Flags::AddSweepOptions(CLI::App& command) {
  AddBudget(command);
  AddValue(command, "--total-budget", "DURATION", "For all the problems, shared by weight",
           Into(result_.total_budget_seconds, ParseSeconds));
  AddRetuning(command);
  command.add_option("-o,--out", result_.out, "Write the workload's bundle")->type_name("FILE");
}

CLI::App& Flags::AddWorkloadCommand(CLI::App& app, const std::string& name,
                                    const std::string& description) {
  CLI::App& command = *app.add_subcommand(name, description);
  command
      .add_option("workload", result_.file,
                  "A record, CSV, config.json, checkpoint folder, profile, trace or TunableOp file")
      ->required(name != "report");
  AddFields(command, "Options", QueryFlags(), FieldsOf(result_.query));
  AddWorkloadOptions(command);
  return command;
}

void Flags::AddWorkloadCommands(CLI::App& app) {
  AddWorkloadCommand(app, "shapes", "Print a workload's problems as the native CSV");
  CLI::App& sweep = AddWorkloadCommand(app, "sweep", "Tune all of a workload");
  CLI::App& warmup =
      AddWorkloadCommand(app, "warmup", "Tune what is missing; exit 3 if anything still is");
  for (CLI::App* command : {&sweep, &warmup}) {
    AddSweepOptions(*command);
    AddCovering(*command);
  }
  AddQuietGate(warmup);
  warmup
      .add_option("--bank-out", result_.bank_out,
                  "Tune the stock operators, and add the winners to the knowledge bank there")
      ->type_name("DIR");
  CLI::App& headroom = AddWorkloadCommand(
      app, "headroom", "Show what a workload could gain on an Ascend chip; needs no device");
  headroom.get_option("--target")->required();
  headroom.callback([this, &app, &headroom] {
    for (const CLI::Option* option : headroom.get_options()) {
      // Later releases of CLI11 also list the options that a command inherits, such as --db.
      if (!option->nonpositional() || app.get_option_no_throw(option->get_name()) == option)
        continue;
      for (const std::string& value : option->results())
        result_.workload_flags.push_back(absl::StrCat(option->get_name(), "=", value));
    }
  });
  CLI::App& report = AddWorkloadCommand(app, "report", "Report on a workload, or on all records");
  report.add_option("-o,--out", result_.out, "In place of standard output")->type_name("FILE");
  report.add_option("--format", result_.format)
      ->transform(CLI::IsMember({"html", "csv"}, CLI::ignore_case));
}

void Flags::AddRunCommand(CLI::App& app) {
  RunOptions& options = result_.run;
  CLI::App& run = *app.add_subcommand(
      "run", "Serve, record or tune the kernels of an unedited program: run [FLAGS] -- COMMAND");
  run.add_flag("--tune", options.tunes, "Record the program, and tune it into --db once it ends");
  run.add_option("--record", options.record, "Add one call of each new key to this folder")
      ->type_name("DIR");
  AddValue(run, "--record-limit", "SIZE", "The most that the record may hold (default: 8GiB)",
           Into(options.most_record_bytes, ParseBytes));
  run.add_option("--bank", options.banks, "Serve this Ascend knowledge bank too; may be repeated")
      ->type_name("DIR")
      ->allow_extra_args(false);
  run.add_flag("--frozen", options.is_frozen, "Never benchmark: a key with no answer runs untuned");
  run.add_flag("--require-tuned", options.requires_tuned, "Exit 3 if a key had no answer");
  run.add_option("--summary", options.summary, "Write each kernel's counts of keys, as JSON Lines")
      ->type_name("FILE");
  run.option_defaults()->group(kTuningGroup);
  AddSweepOptions(run);
  AddWidening(run, kTuningGroup);
  run.add_option("--op", result_.workload.op, "Only this operator's problems; custom for Triton's")
      ->type_name("OP");
  run.add_option("--name", result_.workload.names, "Only kernels of this name, with * and ?")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  // Words that are no flags are kept, so that SettleRun can say that the dashes are missing.
  run.add_option("words")->expected(0, -1)->allow_extra_args()->group("");
  run.positionals_at_end();
}

absl::Status Flags::SettleRun(const CLI::App& command) {
  RunOptions& options = result_.run;
  if (result_.command != "run") {
    if (options.bundle.empty() && options.command.empty()) return absl::OkStatus();
    return absl::InvalidArgumentError("only run takes --bundle, or a command after --");
  }
  if (options.command.empty() || command.count("words") > 0)
    return absl::InvalidArgumentError(
        "run needs a command after --, as in: run -- python serve.py");
  if (options.tunes && result_.db.empty()) return absl::InvalidArgumentError("--tune needs --db");
  if (result_.out == "-" || options.summary == "-")
    return absl::InvalidArgumentError(
        "--out and --summary need a file: standard output is the command's");
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() != kTuningGroup || option->count() == 0) continue;
    if (!options.tunes) return absl::InvalidArgumentError(option->get_name() + " needs --tune");
    if (option->get_name() == "--out") continue;
    for (const std::string& value : option->results())
      options.sweep_flags.push_back(absl::StrCat(option->get_name(), "=", value));
  }
  return absl::OkStatus();
}

}  // namespace tiletune::cli
