#include "client/workload/builder.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"

namespace tiletune::workload {
namespace {

// The most distinct reasons in a workload's notes. Further ones are counted together, so that the
// notes do not grow with the file.
constexpr size_t kMostReasons = 200;

}  // namespace

absl::Status Builder::Add(WorkItem item) {
  v1::Query query = options_.defaults;
  if (!item.query.constraints().schedules().empty()) query.mutable_constraints()->clear_schedules();
  if (!item.query.constraints().softmax_templates().empty()) {
    query.mutable_constraints()->clear_softmax_templates();
  }
  query.MergeFrom(item.query);
  query.mutable_constraints();  // Absent and empty constraints must give the same key.
  v1::Problem& problem = *query.mutable_problem();
  const Operator& op = OperatorOf(problem);
  if (options_.dtype) op.ReplaceType(*options_.dtype, problem);
  if (options_.bucket_m) op.Bucket(problem);

  const v1::Problem given = problem;
  TT_ASSIGN_OR_RETURN(problem, CanonicalProblem(problem));
  const auto [position, is_new] = positions_.emplace(IdentityOf(query), workload_.items.size());
  if (!is_new) {
    WorkItem& first = workload_.items[position->second];
    first.weight += item.weight;
    first.calls += item.calls;
    if (first.name == kMissName) first.name = Printable(item.name);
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

void Builder::NoteRow(const std::string& reason) {
  // A reason quotes a cell, which may be of any length.
  constexpr size_t kLongestReason = 300;
  const std::string text = Excerpt(reason, kLongestReason);
  Tally& tally = tallies_[tallies_.size() < kMostReasons || tallies_.contains(text)
                              ? text
                              : "skipped or assumed, for further reasons"];
  if (tally.rows++ == 0) tally.first_line = line_;
}

void Builder::Note(const std::string& text) {
  if (std::ranges::count(workload_.notes, text) == 0) workload_.notes.push_back(text);
}

Workload Builder::Finish() && {
  for (const auto& [reason, tally] : tallies_) {
    workload_.notes.push_back(absl::StrCat(reason, " (", tally.rows,
                                           tally.rows == 1 ? " row, line " : " rows, from line ",
                                           tally.first_line, ")"));
  }
  return std::move(workload_);
}

double WorkOf(const v1::Problem& problem) {
  // A problem's work is counted in millions of multiply-adds, to keep a CSV's `weight` column
  // short.
  return OperatorOf(problem).WorkOf(problem).cost / 1e6;
}

}  // namespace tiletune::workload
