#include "workload/builder.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "workload/routing.h"

namespace tiletune::workload {
namespace {

// The most distinct reasons in a workload's notes. Further ones are counted together, so that the
// notes do not grow with the file.
constexpr size_t kMostReasons = 200;

}  // namespace

bool Builder::IsWanted(const WorkItem& item) const {
  const auto names_it = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), item.name.c_str(), FNM_CASEFOLD) == 0;
  };
  return (options_.op.empty() || options_.op == OperatorOf(item.query.problem()).facts().name) &&
         (options_.names.empty() || std::ranges::any_of(options_.names, names_it));
}

absl::Status Builder::Add(WorkItem item, bool keeps_type) {
  all_us_ += item.weight;
  if (!IsWanted(item)) {
    ++unwanted_;
    return absl::OkStatus();
  }
  v1::Query query = options_.defaults;
  if (!item.query.constraints().schedules().empty()) query.mutable_constraints()->clear_schedules();
  if (!item.query.constraints().softmax_templates().empty()) {
    query.mutable_constraints()->clear_softmax_templates();
  }
  query.MergeFrom(item.query);
  query.mutable_constraints();  // Absent and empty constraints must give the same key.
  v1::Problem& problem = *query.mutable_problem();
  const Operator& op = OperatorOf(problem);
  if (options_.dtype && !keeps_type) op.ReplaceType(*options_.dtype, problem);
  op.ReplaceLayoutOfB(options_.trans_b, options_.b_format, problem);
  if (options_.bucket_m) op.Bucket(problem);

  const v1::Problem given = problem;
  TT_ASSIGN_OR_RETURN(problem, CanonicalProblem(problem));
  const auto [position, is_new] = positions_.emplace(IdentityOf(query), workload_.items.size());
  if (!is_new) {
    WorkItem& first = workload_.items[position->second];
    first.weight += item.weight;
    first.calls += item.calls;
    first.fused_weight += item.fused_weight;
    first.fused_calls += item.fused_calls;
    if (first.name == kMissName || (IsFusedOperator(first.name) && !IsFusedOperator(item.name)))
      first.name = Printable(item.name);
    return absl::OkStatus();
  }
  if (std::ssize(workload_.items) == kMaxWorkloadProblems) {
    return absl::ResourceExhaustedError(absl::StrCat("there are more than ", kMaxWorkloadProblems,
                                                     " distinct problems; --bucket-m merges many"));
  }
  op.RestoreSpelling(given, problem);
  item.query = std::move(query);
  item.name = Printable(item.name);
  workload_.items.push_back(std::move(item));
  return absl::OkStatus();
}

void Builder::EndTrace(const std::string& whole) {
  whole_ = whole;
  double kept_us = 0;
  for (const WorkItem& item : workload_.items) kept_us += item.weight;
  if (all_us_ > 0 && !workload_.profiled_us) workload_.traced_share = kept_us / all_us_;
  if (kept_us > 0 || workload_.items.empty()) return;
  Note("assumed: weights by arithmetic, as the trace has no time for these problems");
  workload_.profiled_us.reset();
  if (all_us_ > 0) workload_.traced_share = 0;
  for (WorkItem& item : workload_.items) item.weight = item.calls * WorkOf(item.query.problem());
}

Builder::Tally& Builder::Count(const std::string& reason, int64_t rows) {
  // A reason quotes a cell, which may be of any length.
  constexpr size_t kLongestReason = 300;
  const std::string text = Excerpt(reason, kLongestReason);
  Tally& tally = tallies_[tallies_.size() < kMostReasons || tallies_.contains(text)
                              ? text
                              : "skipped or assumed, for further reasons"];
  if (tally.rows == 0) tally.first_line = line_;
  tally.rows += rows;
  return tally;
}

void Builder::NoteRow(const std::string& reason, int64_t rows) { Count(reason, rows); }

void Builder::SkipRow(const std::string& reason) { SkipTimed(reason, 0); }

void Builder::SkipTimed(const std::string& reason, double time_us, int64_t rows) {
  Count("skipped: " + reason, rows).time_us += time_us;
  skipped_us_ += time_us;
  all_us_ += time_us;
  workload_.is_partial = true;
}

void Builder::Note(const std::string& text) {
  std::vector<std::string>& notes = workload_.notes;
  const std::string note = notes.size() < kMostReasons ? text : "further notes are not shown";
  if (std::ranges::count(notes, text) + std::ranges::count(notes, note) == 0) notes.push_back(note);
}

void Builder::NoteLeftOut(const std::string& part) {
  Note("not modelled: " + part);
  workload_.is_partial = true;
}

Workload Builder::Finish() && {
  const auto share = [&](double time_us) {
    return absl::StrFormat("%.3g%%", 100 * time_us / all_us_);
  };
  for (const auto& [reason, tally] : tallies_) {
    std::string& note = workload_.notes.emplace_back(reason);
    if (tally.first_line > 0) {
      absl::StrAppend(&note, " (", tally.rows,
                      tally.rows == 1 ? " row, line " : " rows, from line ", tally.first_line, ")");
    }
    if (tally.time_us > 0) absl::StrAppend(&note, ": ", share(tally.time_us));
  }
  if (skipped_us_ > 0) {
    workload_.notes.push_back(
        absl::StrCat("in all, ", share(skipped_us_), " of ", whole_, " was skipped"));
  }
  if (unwanted_ > 0) {
    workload_.notes.push_back(absl::StrCat("left out by --op or --name: ", unwanted_, " entries"));
  }
  return std::move(workload_);
}

double WorkOf(const v1::Problem& problem) {
  // A problem's work is counted in millions of multiply-adds, to keep a CSV's `weight` column
  // short.
  return OperatorOf(problem).WorkOf(problem).cost / 1e6;
}

}  // namespace tiletune::workload
