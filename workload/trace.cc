// Reads the matmuls and softmaxes of a PyTorch profiler's trace, and says where the rest of its
// time went.
#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "workload/readers.h"
#include "workload/trace_events.h"
#include "workload/trace_npu.h"
#include "workload/trace_operators.h"
#include "workload/trace_timeline.h"

namespace tiletune::workload {
namespace {

class TraceReader {
 public:
  explicit TraceReader(Builder& builder) : builder_(builder) {}

  void Read(const TraceEvent& event, int64_t line) {
    if (npu_.Take(event)) return;
    const std::string category = absl::AsciiStrToLower(event.category);
    if (category == "kernel") {
      timeline_.AddKernel(event);
    } else if (absl::EndsWith(category, "runtime") || absl::EndsWith(category, "driver")) {
      timeline_.AddLaunch(event);
    } else if (category == "cpu_op" || category == "operator" || IsProduct(event.name) ||
               (category.empty() && absl::StrContains(event.name, "::"))) {
      ReadOperator(event, line);
    }
  }

  absl::Status Finish() && {
    if (!npu_.empty()) {
      builder_.AddProfiled(npu_.Flush());
      builder_.Note(
          "kernel_details.csv, from the same profile, says more: it has the layouts, W8A8 and the "
          "experts");
    }
    const bool has_kernels = timeline_.has_kernels();
    const Timeline::Totals totals = std::move(timeline_).Sum(accounts_.size());
    std::vector<std::pair<double, std::string>> others = {{totals.wrappers.time_us, kAtenMatmul}};
    for (size_t i = 0; i < accounts_.size(); ++i) {
      const Account& account = accounts_[i];
      if (!IsProduct(account.name)) {
        others.emplace_back(totals.accounts[i].time_us, account.name);
      } else if (totals.accounts[i].events > 0) {
        TT_RETURN_IF_ERROR(WithContext(absl::StrCat("line ", account.line),
                                       AddProduct(account, totals.accounts[i], has_kernels)));
      }
    }
    builder_.set_line(0);
    SkipOthers(std::move(others));
    if (totals.graphs.events > 0) {
      builder_.SkipTimed(
          "the kernels of graph replay, which have no shapes; trace again without graphs, as with "
          "vLLM's --enforce-eager or SGLang's --disable-cuda-graph",
          totals.graphs.time_us);
    }
    if (totals.orphans.events > 0) {
      builder_.SkipTimed(
          "kernels with no operator; trace again with ProfilerActivity.CPU, without graphs, and "
          "synchronise the device before the trace starts",
          totals.orphans.time_us);
    }
    if (!has_kernels)
      builder_.Note("assumed: the operators ran on the CPU, as no kernel is traced");
    builder_.EndTrace(has_kernels ? "the trace's kernel time"
                                  : "the time of the trace's operators");
    return absl::OkStatus();
  }

 private:
  // The operators of one name and, if they are products, of one problem.
  struct Account {
    std::string name;
    absl::StatusOr<TracedProblem> traced;
    int64_t line;  // Of the first.
  };

  void ReadOperator(const TraceEvent& event, int64_t line) {
    Account account = {.name = event.name, .traced = TracedProblem(), .line = line};
    std::string problem;
    Timeline::Kind kind = Timeline::Kind::kOther;
    if (IsProduct(event.name)) {
      kind = event.name == kAtenMatmul ? Timeline::Kind::kWrapper : Timeline::Kind::kProduct;
      account.traced = ProblemOfEvent(event);
      problem = account.traced.ok()
                    ? account.traced->problem.SerializeAsString() + account.traced->assumption
                    : std::string(account.traced.status().message());
    }
    const auto [position, is_new] = positions_.try_emplace({event.name, problem}, accounts_.size());
    if (is_new) accounts_.push_back(std::move(account));
    timeline_.AddOperator(event, kind, position->second);
  }

  absl::Status AddProduct(const Account& account, const Timeline::Total& total, bool has_kernels) {
    builder_.set_line(account.line);
    if (!account.traced.ok()) {
      builder_.SkipTimed(absl::StrCat(account.name, ", since ", account.traced.status().message()),
                         total.time_us, total.events);
      return absl::OkStatus();
    }
    if (!account.traced->assumption.empty())
      builder_.NoteRow(account.traced->assumption, total.events);
    if (has_kernels && total.time_us == 0) {
      builder_.NoteRow("assumed: operators that launched no kernel take no time", total.events);
    }
    WorkItem item = {
        .weight = total.time_us, .name = account.name, .calls = static_cast<double>(total.events)};
    // The longest kernel is the product itself, and says which of the vendor's operators ran.
    if (!npu_.empty() && total.time_us > 0) item.name = npu_.TypeNumbered(total.longest_type);
    *item.query.mutable_problem() = account.traced->problem;
    return builder_.Add(std::move(item));
  }

  // A server's own operator may hide matmuls under any name, so those with the most time are named.
  void SkipOthers(std::vector<std::pair<double, std::string>> others) {
    // Three names of this length fit into one note.
    constexpr size_t kMostNamed = 3;
    constexpr size_t kLongestOperatorName = 60;
    std::ranges::sort(others, std::greater());
    double all_us = 0;
    std::vector<std::string> named;
    for (const auto& [time_us, name] : others) {
      all_us += time_us;
      if (time_us > 0 && named.size() < kMostNamed)
        named.push_back(Excerpt(name, kLongestOperatorName));
    }
    if (all_us > 0)
      builder_.SkipTimed("other operators, led by " + absl::StrJoin(named, ", "), all_us);
  }

  Builder& builder_;
  Timeline timeline_;
  NpuKernels npu_{timeline_};
  std::vector<Account> accounts_;
  absl::flat_hash_map<std::pair<std::string, std::string>, size_t> positions_;
};

}  // namespace

bool IsTrace(absl::string_view json) {
  const auto has = [&](const char* key) { return absl::StrContains(json, key); };
  if (absl::StartsWith(json, "[")) return has("\"ph\"") || has("\"dur\"");
  return absl::StartsWith(json, "{") && (has("\"traceEvents\"") || has("\"deviceProperties\""));
}

absl::Status ReadTrace(std::streambuf& file, Builder& builder) {
  TraceReader reader(builder);
  TT_RETURN_IF_ERROR(
      ForEachEvent(file, [&](const TraceEvent& event, int64_t line) { reader.Read(event, line); }));
  return std::move(reader).Finish();
}

}  // namespace tiletune::workload
