// `tiletune headroom`: where a workload has time to give on an Ascend chip, and how to get it.
#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/workload_input.h"
#include "google/protobuf/struct.pb.h"
#include "kernels/ascend/model/attainable.h"
#include "tiletune/describe.h"
#include "workload/headroom.h"
#include "workload/routing.h"

namespace tiletune::cli {
namespace {

// What the plan allows each problem. Every entry of a bank needs a process of its own, and any
// other search needs room for compiling.
constexpr double kPlannedSecondsWithBank = 120;
constexpr double kPlannedSecondsWithoutBank = 30;

// The figures stand beside the problem's own JSON.
std::string JsonOf(const Headroom& headroom, double profiled_us) {
  google::protobuf::Struct object;
  auto& fields = *object.mutable_fields();
  fields["operator"].set_string_value(headroom.runs_on);
  fields["route"].set_string_value(headroom.route);
  fields["measured"].set_bool_value(headroom.time_us.has_value());
  if (headroom.bound_us) {
    fields["bound_us"].set_number_value(*headroom.bound_us);
    fields["limit"].set_string_value(headroom.limit);
  }
  if (headroom.time_us) {
    fields["calls"].set_number_value(headroom.item.calls);
    fields["profiled_us"].set_number_value(*headroom.time_us);
    if (headroom.bound_us) fields["ratio"].set_number_value(*headroom.time_us / *headroom.bound_us);
    fields["saving_us"].set_number_value(headroom.saving_us);
    fields["saving_share"].set_number_value(headroom.saving_us / profiled_us);
  } else {
    fields["name"].set_string_value(headroom.item.name);
    if (!headroom.prospect.empty()) fields["prospect"].set_string_value(headroom.prospect);
  }
  return absl::StrCat(R"({"problem":)", ToJson(headroom.item.query.problem()), ",",
                      ToJson(object).substr(1));
}

std::string OrDash(const std::string& cell) { return cell.empty() ? "-" : cell; }

std::string BoundCell(const Headroom& headroom) {
  return headroom.bound_us ? DescribeMicroseconds(*headroom.bound_us) : "-";
}

Table ProfiledTable(const std::vector<Headroom>& all, double profiled_us) {
  Table table;
  table.Add(
      {"PROBLEM", "CALLS", "PROFILED", "BOUND", "LIMIT", "RATIO", "COULD SAVE", "SHARE", "ROUTE"});
  for (const Headroom& headroom : all) {
    const double time_us = headroom.time_us.value_or(0);
    table.Add({Describe(headroom.item.query.problem()),
               absl::StrFormat("%.10g", headroom.item.calls), DescribeMicroseconds(time_us),
               BoundCell(headroom), OrDash(headroom.limit),
               headroom.bound_us ? absl::StrFormat("%.2fx", time_us / *headroom.bound_us) : "-",
               headroom.saving_us > 0 ? DescribeMicroseconds(headroom.saving_us) : "-",
               absl::StrFormat("%.1f%%", 100 * headroom.saving_us / profiled_us),
               headroom.bound_us ? headroom.route : "none, inside " + headroom.runs_on});
  }
  return table;
}

Table UnmeasuredTable(const std::vector<Headroom>& all) {
  Table table;
  table.Add({"PROBLEM", "NAME", "OPERATOR", "BOUND", "LIMIT", "PROSPECT", "ROUTE"});
  for (const Headroom& headroom : all) {
    table.Add({Describe(headroom.item.query.problem()), OrDash(headroom.item.name),
               OrDash(headroom.runs_on), BoundCell(headroom), OrDash(headroom.limit),
               OrDash(headroom.prospect), headroom.route});
  }
  return table;
}

const char* SourceOfBounds(const ascend::Soc& soc) {
  return ascend::HasMeasuredRates(soc) ? "the best rates of the vendor's operators on real chips"
                                       : "the data sheet of a chip whose real rates are unknown";
}

void SayWhatCouldBeSaved(const std::vector<Headroom>& all, double profiled_us,
                         const ascend::Soc& soc) {
  double by_banks = 0;
  double by_kernels = 0;
  for (const Headroom& headroom : all) {
    (headroom.means == Headroom::Means::kBank ? by_banks : by_kernels) +=
        100 * headroom.saving_us / profiled_us;
  }
  Warn(absl::StrFormat(
      "at most %.1f%% of the profile's %s could be saved. That is a bound, from %s, and no "
      "forecast",
      by_banks + by_kernels, DescribeMicroseconds(profiled_us), SourceOfBounds(soc)));
  Warn(
      absl::StrFormat("banks may reach %.1f%% with the model as it is; %.1f%% needs another kernel",
                      by_banks, by_kernels));
}

std::string ShellWord(const std::string& word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("+,-./:=_", c);
  });
  return is_plain ? word : "'" + absl::StrReplaceAll(Printable(word), {{"'", "'\\''"}}) + "'";
}

// The commands that tune the workload on its host, each with the time that it takes.
void PrintPlan(const Invocation& invocation, const Workload& workload, const ascend::Soc& soc,
               std::ostream& out) {
  const std::vector<Route> routes = RoutesOf(workload.items);
  double bank_seconds = 0;
  double custom_problems = 0;
  for (size_t i = 0; i < routes.size(); ++i) {
    if (workload.items[i].query.problem().has_custom()) ++custom_problems;
    if (!routes[i].operators.empty() && soc.arch == ascend::kArch910B)
      bank_seconds += kPlannedSecondsWithBank;
  }
  const bool has_bank = bank_seconds > 0;
  const double others = has_bank ? custom_problems : static_cast<double>(routes.size());
  const double minutes = std::ceil((bank_seconds + others * kPlannedSecondsWithoutBank) / 60);
  std::string warmup = "tiletune --db tilings.db warmup " + ShellWord(invocation.file);
  for (const std::string& flag : invocation.workload_flags) warmup += " " + ShellWord(flag);
  out << "\nOn the host with the " << soc.name << ":\n"
      << "  # A few minutes. Shows what works there, and which banks its toolkit reads.\n"
      << "  tiletune doctor\n"
      << absl::StrFormat("  # At most %.0f min on an idle chip. Measures and tunes %s.\n", minutes,
                         has_bank ? "what a bank can reach" : "kernels; no bank reaches these")
      << absl::StrFormat("  %s%s --total-budget %.0fm\n", warmup,
                         has_bank ? " --bank-out bank" : "", minutes);
  if (has_bank || custom_problems > 0) {
    out << "  # Runs the unedited model with what was found.\n"
        << "  tiletune --db tilings.db run -- COMMAND\n";
  }
}

}  // namespace

absl::StatusOr<Verdict> ShowHeadroom(const Invocation& invocation) {
  TT_ASSIGN_OR_RETURN(const ascend::Soc soc, ascend::FindSoc(invocation.query.target()));
  TT_ASSIGN_OR_RETURN(Workload workload,
                      ReadWorkloadOf(invocation, nullptr, /*may_be_empty=*/false));
  const double profiled_us = workload.profiled_us.value_or(0);
  const bool is_measured = profiled_us > 0;
  if (!is_measured) workload.profiled_us.reset();
  TT_ASSIGN_OR_RETURN(std::vector<Headroom> all, HeadroomOf(workload, soc.name));
  std::ranges::stable_sort(all, std::greater(), [](const Headroom& headroom) {
    return std::pair(headroom.weight, headroom.means != Headroom::Means::kNone);
  });
  if (invocation.json) {
    for (const Headroom& headroom : all) std::cout << JsonOf(headroom, profiled_us) << '\n';
  } else {
    (is_measured ? ProfiledTable(all, profiled_us) : UnmeasuredTable(all)).Print(std::cout);
  }
  if (is_measured) {
    SayWhatCouldBeSaved(all, profiled_us, soc);
    return Verdict::kDone;
  }
  Warn(absl::StrCat("nothing was measured on an NPU. A bound is the least time of a call, from ",
                    SourceOfBounds(soc),
                    "; operators and prospects are inferred. An Ascend profile shows what could be "
                    "saved"));
  PrintPlan(invocation, workload, soc, invocation.json ? std::cerr : std::cout);
  return Verdict::kDone;
}

}  // namespace tiletune::cli
