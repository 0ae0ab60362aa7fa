#include "client/workload/builder.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "ops/problem.h"
#include "ops/key.h"

namespace tiletune::workload {
namespace {

// Further reasons are counted together, so that no file can make the notes grow with it.
constexpr size_t kMostReasons = 200;

void SetType(v1::Dtype dtype, v1::Problem& problem) {
  if (problem.has_matmul()) {
    problem.mutable_matmul()->set_dtype(dtype);
    problem.mutable_matmul()->clear_out_dtype();
    problem.mutable_matmul()->clear_bias_dtype();
  } else if (problem.has_softmax() && dtype != v1::DTYPE_I8) {
    problem.mutable_softmax()->set_dtype(dtype);
    problem.mutable_softmax()->clear_out_dtype();
  }
}

void Bucket(v1::Matmul& matmul) {
  if (matmul.m() < 1 || matmul.m() > (1 << 30)) return;
  matmul.set_m(static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(matmul.m()))));
  if (matmul.trans_a()) matmul.clear_lda();
}

}  // namespace

absl::Status Builder::Add(WorkItem item) {
  v1::Query query = options_.defaults;
  if (!item.query.constraints().schedules().empty()) query.mutable_constraints()->clear_schedules();
  if (!item.query.constraints().softmax_templates().empty()) {
    query.mutable_constraints()->clear_softmax_templates();
  }
  query.MergeFrom(item.query);
  query.mutable_constraints();  // Absent and empty must be one key.
  v1::Problem& problem = *query.mutable_problem();
  if (options_.dtype) SetType(*options_.dtype, problem);
  if (options_.bucket_m && problem.has_matmul()) Bucket(*problem.mutable_matmul());

  // A softmax keeps the shape that it was given, which people recognise.
  const v1::Softmax given = problem.softmax();
  TT_ASSIGN_OR_RETURN(problem, CanonicalProblem(problem));
  const auto [position, is_new] = positions_.emplace(IdentityOf(query), workload_.items.size());
  if (!is_new) {
    workload_.items[position->second].weight += item.weight;
    return absl::OkStatus();
  }
  if (std::ssize(workload_.items) == kMaxWorkloadProblems) {
    return absl::ResourceExhaustedError(absl::StrCat("there are more than ", kMaxWorkloadProblems,
                                                     " distinct problems; --bucket-m merges many"));
  }
  if (problem.has_softmax()) {
    *problem.mutable_softmax()->mutable_shape() = given.shape();
    problem.mutable_softmax()->set_axis(given.has_axis() ? given.axis() : -1);
  }
  item.query = std::move(query);
  workload_.items.push_back(std::move(item));
  return absl::OkStatus();
}

void Builder::NoteRow(const std::string& reason) {
  constexpr size_t kLongestReason = 300;
  const std::string text = reason.substr(0, kLongestReason);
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
  // Below this many rows, reading the weights takes longer than multiplying by them.
  constexpr double kFewestRows = 16;
  constexpr double kProductsInAnExponential = 64;
  constexpr double kUnit = 1e6;
  if (problem.has_matmul()) {
    const v1::Matmul& matmul = problem.matmul();
    return std::max<double>(matmul.m(), kFewestRows) * matmul.n() * matmul.k() *
           std::max(matmul.batch(), 1) / kUnit;
  }
  double work = kProductsInAnExponential / kUnit;
  for (const int32_t size : problem.softmax().shape()) work *= size;
  return work;
}

}  // namespace tiletune::workload
