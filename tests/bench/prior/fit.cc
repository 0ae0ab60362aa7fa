#include "tests/bench/prior/fit.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "ops/matmul/shape.h"

namespace tiletune::bench {
namespace {

using Constants = cpu::MatmulCostConstants;
using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

struct Field {
  const char* name;
  double Constants::* member;
};

// In the order of declaration, which designated initialisers must keep.
constexpr auto kFields = std::to_array<Field>({
    {.name = "l2_line", .member = &Constants::l2_line},
    {.name = "l3_line", .member = &Constants::l3_line},
    {.name = "memory_line", .member = &Constants::memory_line},
    {.name = "run_start", .member = &Constants::run_start},
    {.name = "prefetched_run_start", .member = &Constants::prefetched_run_start},
    {.name = "l1_fits", .member = &Constants::l1_fits},
    {.name = "l1_spills", .member = &Constants::l1_spills},
    {.name = "l2_fits", .member = &Constants::l2_fits},
    {.name = "l2_spills", .member = &Constants::l2_spills},
    {.name = "exposed_in_place", .member = &Constants::exposed_in_place},
    {.name = "exposed_packing", .member = &Constants::exposed_packing},
    {.name = "exposed_prefetch", .member = &Constants::exposed_prefetch},
    {.name = "exposed_reload", .member = &Constants::exposed_reload},
    {.name = "copy", .member = &Constants::copy},
    {.name = "transpose", .member = &Constants::transpose},
    {.name = "widen", .member = &Constants::widen},
    {.name = "load", .member = &Constants::load},
    {.name = "prefetch", .member = &Constants::prefetch},
    {.name = "store_sum", .member = &Constants::store_sum},
    {.name = "reduce_lanes", .member = &Constants::reduce_lanes},
    {.name = "step", .member = &Constants::step},
    {.name = "row", .member = &Constants::row},
    {.name = "call", .member = &Constants::call},
    {.name = "ragged_call", .member = &Constants::ragged_call},
    {.name = "base_tile", .member = &Constants::base_tile},
    {.name = "fork_join", .member = &Constants::fork_join},
    {.name = "sums_traffic", .member = &Constants::sums_traffic},
    {.name = "panel_traffic", .member = &Constants::panel_traffic},
    {.name = "straddling", .member = &Constants::straddling},
    {.name = "many_streams", .member = &Constants::many_streams},
    {.name = "rereading", .member = &Constants::rereading},
    {.name = "few_streams", .member = &Constants::few_streams},
    {.name = "set_crowding", .member = &Constants::set_crowding},
    {.name = "next_level_prefetch", .member = &Constants::next_level_prefetch},
    {.name = "dot_widen_halves", .member = &Constants::dot_widen_halves},
    {.name = "dot_step", .member = &Constants::dot_step},
    {.name = "dot_column", .member = &Constants::dot_column},
    {.name = "dot_ragged_call", .member = &Constants::dot_ragged_call},
    {.name = "dot_exposed", .member = &Constants::dot_exposed},
    {.name = "dot_reload", .member = &Constants::dot_reload},
    {.name = "dot_byte_product", .member = &Constants::dot_byte_product},
    {.name = "cold_packing", .member = &Constants::cold_packing},
    {.name = "strip_step", .member = &Constants::strip_step},
    {.name = "strip_call", .member = &Constants::strip_call},
    {.name = "strip_widen", .member = &Constants::strip_widen},
    {.name = "strip_byte_product", .member = &Constants::strip_byte_product},
    {.name = "strip_transpose", .member = &Constants::strip_transpose},
    {.name = "strip_interleave", .member = &Constants::strip_interleave},
    {.name = "strip_panel_traffic", .member = &Constants::strip_panel_traffic},
    {.name = "strip_copy_a", .member = &Constants::strip_copy_a},
    {.name = "strip_run_start", .member = &Constants::strip_run_start},
    {.name = "strip_column_start", .member = &Constants::strip_column_start},
    {.name = "strip_row_start", .member = &Constants::strip_row_start},
    {.name = "strip_one_stream", .member = &Constants::strip_one_stream},
    {.name = "strip_exposed", .member = &Constants::strip_exposed},
    {.name = "strip_exposed_plain", .member = &Constants::strip_exposed_plain},
    {.name = "strip_exposed_unfetched", .member = &Constants::strip_exposed_unfetched},
    {.name = "strip_exposed_reload", .member = &Constants::strip_exposed_reload},
    {.name = "stream_step", .member = &Constants::stream_step},
    {.name = "stream_widen_halves", .member = &Constants::stream_widen_halves},
    {.name = "stream_widen_bytes", .member = &Constants::stream_widen_bytes},
    {.name = "stream_byte_product", .member = &Constants::stream_byte_product},
    {.name = "stream_prefetch", .member = &Constants::stream_prefetch},
    {.name = "stream_tile", .member = &Constants::stream_tile},
    {.name = "stream_sum", .member = &Constants::stream_sum},
    {.name = "stream_sums_traffic", .member = &Constants::stream_sums_traffic},
    {.name = "stream_gather", .member = &Constants::stream_gather},
    {.name = "stream_collect", .member = &Constants::stream_collect},
    {.name = "stream_memory", .member = &Constants::stream_memory},
    {.name = "stream_few", .member = &Constants::stream_few},
    {.name = "stream_many", .member = &Constants::stream_many},
    {.name = "stream_broken_rows", .member = &Constants::stream_broken_rows},
    {.name = "stream_row_start", .member = &Constants::stream_row_start},
    {.name = "stream_prefetched_row_start", .member = &Constants::stream_prefetched_row_start},
    {.name = "stream_exposed", .member = &Constants::stream_exposed},
    {.name = "stream_exposed_prefetch", .member = &Constants::stream_exposed_prefetch},
});
static_assert(sizeof(Constants) == kFields.size() * sizeof(double), "list every constant");
constexpr auto kFieldCount = static_cast<Index>(kFields.size());

// An error in the logarithm of a time counts by its square up to this size and linearly beyond
// (Huber's loss), so that a few tilings that the prior cannot model do not steer the fit.
constexpr double kOutlierError = 0.15;
// The weight of a constant's squared logarithmic change, against squared errors of single timings.
// More keeps a constant that few timings depend on nearer its shipped value; less fits closer.
constexpr double kRegularisation = 0.1;
// The step in a constant's logarithm for finite differences: far above rounding error, and short
// enough that it seldom crosses a corner of the piecewise prior.
constexpr double kDifferenceStep = 1e-4;
// The fit stops when a step lowers the loss by less than this share, too little to change a rank.
constexpr double kLeastProgress = 1e-6;
// Limits on the steps of the fit and on the halvings of one step, so that the fit always ends.
constexpr int kMostSteps = 100;
constexpr int kMostHalvings = 12;
// A cache's `spills` stays this factor above its `fits`, since the prior divides by the difference.
constexpr double kLeastSpillRatio = 1.1;

// Keeps three significant digits, which is more than noisy timings determine.
double Rounded(double value) {
  return std::strtod(absl::StrFormat("%.3g", value).c_str(), nullptr);
}

// The fit works on the logarithm of each constant over its shipped value. Constants therefore stay
// positive, and a doubling is penalised alike whatever the constant's unit.
VectorXd LogChanges(const Constants& constants) {
  VectorXd changes(kFieldCount);
  for (Index i = 0; i < kFieldCount; ++i) {
    const auto member = kFields[i].member;
    changes[i] = std::log(constants.*member / cpu::kShippedMatmulConstants.*member);
  }
  return changes;
}

// Multiplies each constant by exp(step), within the ranges where the constants keep their meaning.
Constants Stepped(Constants constants, const VectorXd& step) {
  for (Index i = 0; i < kFieldCount; ++i) constants.*kFields[i].member *= std::exp(step[i]);
  constants.l3_line = std::max(constants.l3_line, constants.l2_line);
  constants.memory_line = std::max(constants.memory_line, constants.l3_line);
  constants.l1_spills = std::max(constants.l1_spills, kLeastSpillRatio * constants.l1_fits);
  constants.l2_spills = std::max(constants.l2_spills, kLeastSpillRatio * constants.l2_fits);
  for (double* share :
       {&constants.exposed_in_place, &constants.exposed_packing, &constants.exposed_prefetch,
        &constants.exposed_reload, &constants.dot_exposed, &constants.strip_exposed,
        &constants.strip_exposed_plain, &constants.strip_exposed_unfetched,
        &constants.strip_exposed_reload, &constants.stream_exposed,
        &constants.stream_exposed_prefetch}) {
    *share = std::min(*share, 1.0);
  }
  return constants;
}

VectorXd LogCosts(const Constants& constants, const KeyTimings& timed) {
  const MatmulShape shape(timed.key.problem().matmul());
  const bool cold = timed.key.cache_mode() == v1::CACHE_MODE_COLD;
  VectorXd costs(std::ssize(timed.timings));
  for (Index i = 0; i < costs.size(); ++i) {
    costs[i] = std::log(cpu::MatmulCostWith(constants, timed.target, shape, cold,
                                            timed.timings[i].tiling.matmul()));
  }
  return costs;
}

VectorXd LogTimes(const KeyTimings& timed) {
  VectorXd times(std::ssize(timed.timings));
  for (Index i = 0; i < times.size(); ++i) times[i] = std::log(timed.timings[i].time_us);
  return times;
}

VectorXd Centred(const VectorXd& values) { return values.array() - values.mean(); }

// The logarithm of cost over time for every timing. Subtracting each key's mean gives the key a
// scale factor of its own, which absorbs the clock rate and any slow spell of the machine.
VectorXd Errors(const Constants& constants, std::span<const KeyTimings> keys) {
  Index count = 0;
  for (const KeyTimings& timed : keys) count += std::ssize(timed.timings);
  VectorXd errors(count);
  Index next = 0;
  for (const KeyTimings& timed : keys) {
    for (const double error : Centred(LogCosts(constants, timed) - LogTimes(timed))) {
      errors[next++] = error;
    }
  }
  return errors;
}

double Loss(const Constants& constants, std::span<const KeyTimings> keys) {
  double loss = kRegularisation * LogChanges(constants).squaredNorm();
  for (const double error : Errors(constants, keys)) {
    const double quadratic_part = std::min(std::abs(error), kOutlierError);
    loss += quadratic_part * (2 * std::abs(error) - quadratic_part);
  }
  return loss;
}

// The change in the constants' logarithms that would minimise the loss if the errors were linear.
// Huber's loss enters as a weight on each timing.
VectorXd GaussNewtonStep(const Constants& constants, std::span<const KeyTimings> keys,
                         Index first) {
  const VectorXd errors = Errors(constants, keys);
  MatrixXd slopes = MatrixXd::Zero(errors.size(), kFieldCount);
  for (Index i = first; i < kFieldCount; ++i) {
    Constants nudged = constants;
    nudged.*kFields[i].member *= std::exp(kDifferenceStep);
    slopes.col(i) = (Errors(nudged, keys) - errors) / kDifferenceStep;
  }
  const VectorXd weights = kOutlierError / errors.array().abs().max(kOutlierError);
  const MatrixXd weighted = slopes.transpose() * weights.asDiagonal();
  MatrixXd curvature = weighted * slopes;
  curvature.diagonal().array() += kRegularisation;
  VectorXd gradient = weighted * errors + kRegularisation * LogChanges(constants);
  const VectorXd step = -curvature.llt().solve(gradient);

  // A constant at the edge of its range cannot follow a step that points outwards. The step is
  // solved again with such constants held still, or the remaining constants would stall as well.
  const VectorXd probe = kDifferenceStep * step.normalized();
  const VectorXd followed = LogChanges(Stepped(constants, probe)) - LogChanges(constants);
  for (Index i = 0; i < kFieldCount; ++i) {
    if (std::abs(followed[i] - probe[i]) <= std::abs(probe[i]) / 2) continue;
    curvature.row(i).setZero();
    curvature.col(i).setZero();
    curvature(i, i) = 1;
    gradient[i] = 0;
  }
  return -curvature.llt().solve(gradient);
}

// Equal values share the mean of their ranks.
VectorXd Ranks(const VectorXd& values) {
  VectorXd ranks(values.size());
  for (Index i = 0; i < values.size(); ++i) {
    ranks[i] = static_cast<double>((values.array() < values[i]).count() +
                                   (values.array() <= values[i]).count()) /
               2;
  }
  return ranks;
}

// Spearman's correlation, or 0 if all values on one side are equal.
double RankCorrelation(const VectorXd& a, const VectorXd& b) {
  const VectorXd ranks_a = Centred(Ranks(a));
  const VectorXd ranks_b = Centred(Ranks(b));
  const double norms = ranks_a.norm() * ranks_b.norm();
  return norms == 0 ? 0 : ranks_a.dot(ranks_b) / norms;
}

}  // namespace

absl::StatusOr<Constants> FitConstants(std::span<const KeyTimings> keys, const std::string& from) {
  const Index first =
      from.empty() ? 0 : std::ranges::find(kFields, from, &Field::name) - kFields.begin();
  if (first == kFieldCount) return absl::InvalidArgumentError("no constant is named " + from);
  Constants best = cpu::kShippedMatmulConstants;
  double best_loss = Loss(best, keys);
  for (int steps = 0; steps < kMostSteps; ++steps) {
    const double previous_loss = best_loss;
    VectorXd step = GaussNewtonStep(best, keys, first);
    // The prior is not linear in its constants, so a whole step may overshoot.
    for (int halvings = 0; halvings < kMostHalvings; ++halvings, step /= 2) {
      const Constants moved = Stepped(best, step);
      if (const double loss = Loss(moved, keys); loss < best_loss) {
        best = moved;
        best_loss = loss;
        break;
      }
    }
    if (previous_loss - best_loss <= kLeastProgress * previous_loss) break;
  }
  for (const Field& field : kFields) best.*field.member = Rounded(best.*field.member);
  return best;
}

PriorScore ScoreConstants(const Constants& constants, std::span<const KeyTimings> keys) {
  const auto count = static_cast<double>(keys.size());
  PriorScore score;
  for (const KeyTimings& timed : keys) {
    const VectorXd costs = LogCosts(constants, timed);
    const VectorXd times = LogTimes(timed);
    Index pick = 0;
    costs.minCoeff(&pick);
    const double log_slowdown = times[pick] - times.minCoeff();
    score.rank_correlation += RankCorrelation(costs, times) / count;
    score.first_pick *= std::exp(log_slowdown / count);
    score.worst_first_pick = std::max(score.worst_first_pick, std::exp(log_slowdown));
    score.scale *= std::exp((costs - times).mean() / count);
  }
  return score;
}

std::string FormatConstants(const Constants& constants) {
  std::string text = "inline constexpr MatmulCostConstants kShippedMatmulConstants = {\n";
  for (const Field& field : kFields) {
    absl::StrAppendFormat(&text, "    .%s = %g,\n", field.name, constants.*field.member);
  }
  return text + "};\n";
}

}  // namespace tiletune::bench
