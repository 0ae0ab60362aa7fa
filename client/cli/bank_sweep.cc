#include "client/cli/bank_sweep.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/sweep.h"
#include "client/cli/tables.h"
#include "workload/routing.h"

namespace tiletune::cli {
namespace {

// While some problem has another operator to try, a pass leaves this share of the total budget for
// the next. Few problems need it, since the likeliest operator goes first.
constexpr double kKeptForNextPass = 0.2;

// A problem on its way through its operators.
struct RoutedProblem {
  WorkItem item;    // Its kernel is the operator that it has got to.
  double time = 0;  // Its weight in the workload.
  Route route;      // The operators that are still to be tried.
  bool reads_bank = false;
  bool gains = false;
};

class BankSweep {
 public:
  BankSweep(const Invocation& invocation, const Client& client, int32_t& failed)
      : invocation_(invocation), client_(client), failed_(failed) {}

  absl::StatusOr<std::vector<WorkItem>> Run(const Workload& workload) {
    TT_ASSIGN_OR_RETURN(std::vector<WorkItem> weighed,
                        WeighForSweep(invocation_, workload, client_));
    if (!invocation_.cover.empty()) TT_RETURN_IF_ERROR(AddKeysBetween(weighed));
    std::vector<Route> routes = RoutesOf(weighed);
    for (size_t i = 0; i < weighed.size(); ++i) {
      problems_.push_back({.item = std::move(weighed[i]),
                           .time = i < workload.items.size() ? workload.items[i].weight : 0,
                           .route = std::move(routes[i])});
    }
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices, client_.ListDevices());
    DropThoseWithoutBanks();
    const bool can_tune = CanTuneOn(devices);
    TT_RETURN_IF_ERROR(DropUnconfirmed(devices));
    if (!AnyHasMoreToTry() && !invocation_.bank_out.empty()) {
      std::set<std::string> obstacles;
      for (const RoutedProblem& routed : problems_) obstacles.insert(routed.route.obstacle);
      return absl::InvalidArgumentError(absl::StrCat(
          "no problem of ", invocation_.file, " reaches a bank: ", absl::StrJoin(obstacles, "; ")));
    }
    while (AnyHasMoreToTry()) TT_RETURN_IF_ERROR(RunPass());
    // Without a device, a problem that has no record says nothing of what a bank can reach.
    if (can_tune || failed_ == failed_before_) Report(workload);
    return swept_;
  }

 private:
  bool AnyHasMoreToTry() const {
    return std::ranges::any_of(problems_,
                               [](const RoutedProblem& t) { return !t.route.operators.empty(); });
  }

  bool CanTuneOn(const std::vector<v1::Device>& devices) const {
    for (const RoutedProblem& routed : problems_) {
      for (const StockOperator* op : routed.route.operators) {
        const auto has_op = [&](const v1::Device& device) { return op->RunsOn(device.target()); };
        if (std::ranges::any_of(devices, has_op)) return true;
      }
    }
    return !AnyHasMoreToTry();
  }

  // A record has the matmuls of any chip. One that has no bank would get the whole sweep refused.
  void DropThoseWithoutBanks() {
    for (RoutedProblem& routed : problems_) {
      const std::string& target = routed.item.query.target();
      const auto lacks_bank = [&](const StockOperator* op) { return !op->RunsOn(target); };
      if (routed.item.runs_on_stock && !target.empty() &&
          std::erase_if(routed.route.operators, lacks_bank) > 0)
        routed.route.obstacle = target + " reads no bank";
    }
  }

  // An operator whose format this host has not confirmed still serves a problem that has a record.
  absl::Status DropUnconfirmed(const std::vector<v1::Device>& devices) {
    std::vector<std::pair<RoutedProblem*, const StockOperator*>> doubtful;
    std::vector<v1::Query> queries;
    for (RoutedProblem& routed : problems_) {
      for (const StockOperator* op : routed.route.operators) {
        if (IsConfirmed(*op, devices, routed.item.query.target())) continue;
        doubtful.emplace_back(&routed, op);
        queries.emplace_back(routed.item.query).set_kernel(op->name());
      }
    }
    TT_ASSIGN_OR_RETURN(const auto records, client_.FindRecords(queries));
    for (size_t i = 0; i < doubtful.size(); ++i) {
      if (records[i].ok()) continue;
      const auto [routed, op] = doubtful[i];
      std::erase(routed->route.operators, op);
      routed->route.obstacle = absl::StrCat("the toolkit has not confirmed ", op->name(),
                                            "'s format; see `tiletune doctor`");
    }
    return absl::OkStatus();
  }

  // Tunes each problem on its next operator. A problem goes on only if that ignores its bank.
  absl::Status RunPass() {
    std::vector<RoutedProblem*> moving;
    std::vector<WorkItem> items;
    for (RoutedProblem& routed : problems_) {
      std::vector<const StockOperator*>& operators = routed.route.operators;
      if (operators.empty()) continue;
      routed.item.query.set_kernel(operators.front()->name());
      operators.erase(operators.begin());
      moving.push_back(&routed);
      items.push_back(routed.item);
    }
    swept_.insert(swept_.end(), items.begin(), items.end());
    Invocation pass = invocation_;
    if (const std::optional<double> total = invocation_.total_budget_seconds) {
      // A sweep refuses a budget of nothing, and fails each problem for which it has no time.
      const double left = std::max(*total - (MonotonicSeconds() - start_), std::min(*total, 0.001));
      pass.total_budget_seconds = left * (AnyHasMoreToTry() ? 1 - kKeptForNextPass : 1);
    }
    TT_ASSIGN_OR_RETURN(const int32_t failed, RunSweep(pass, items, client_));
    failed_ += failed;
    TT_ASSIGN_OR_RETURN(const auto records, FindSwept(invocation_, items, client_));
    for (size_t i = 0; i < moving.size(); ++i) Arrive(*moving[i], records[i]);
    return absl::OkStatus();
  }

  static void Arrive(RoutedProblem& routed, const absl::StatusOr<v1::Answer>& record) {
    if (record.ok() && record->search().entry_ignored()) {
      if (routed.route.obstacle.empty())
        routed.route.obstacle = "an entry had no effect on the time";
      return;
    }
    routed.route = {.obstacle = "its tuning failed"};
    routed.reads_bank = record.ok();
    routed.gains = record.ok() && record->ascend().has_bank_entry();
  }

  void Report(const Workload& workload) const {
    struct Share {
      int problems = 0;
      double time = 0;
    };
    std::map<std::string, Share> missed;
    double all = 0;
    double reached = 0;
    double gaining = 0;
    for (const RoutedProblem& routed : problems_) {
      all += routed.time;
      reached += routed.reads_bank ? routed.time : 0;
      gaining += routed.gains ? routed.time : 0;
      if (routed.reads_bank) continue;
      Share& share = missed[routed.route.obstacle];
      ++share.problems;
      share.time += routed.time;
    }
    // A shard has only a part of the profile's problems, and so is measured against that part.
    const bool of_profile = workload.profiled_us && invocation_.shards == 1;
    const double whole = of_profile ? workload.profiled_us.value_or(0) : all;
    const bool of_trace = workload.traced_share && invocation_.shards == 1;
    const double scale = of_trace ? 100 * workload.traced_share.value_or(1) : 100;
    const auto percent = [&](double time) { return whole > 0 ? scale * time / whole : 0; };
    for (const auto& [obstacle, share] : missed) {
      Warn(absl::StrFormat("skipped %d of the problems: %s (%.1f%% of the time)", share.problems,
                           obstacle, percent(share.time)));
    }
    Warn(absl::StrFormat(
        "the banks reach %.1f%% of the %s, and have a faster entry for %.1f%%; they cannot reach "
        "%.1f%%",
        percent(reached),
        of_profile ? "profile's time"
        : of_trace ? "trace's time"
                   : "workload's time, by its weights",
        percent(gaining), std::max(100 - percent(reached), 0.0)));
  }

  const Invocation& invocation_;
  const Client& client_;
  int32_t& failed_;
  int32_t failed_before_ = failed_;
  double start_ = MonotonicSeconds();
  std::vector<RoutedProblem> problems_;
  std::vector<WorkItem> swept_;
};

}  // namespace

absl::StatusOr<std::vector<WorkItem>> SweepForBank(const Invocation& invocation,
                                                   const Workload& workload, const Client& client,
                                                   int32_t& failed) {
  return BankSweep(invocation, client, failed).Run(workload);
}

}  // namespace tiletune::cli
