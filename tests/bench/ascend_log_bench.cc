// Holds MatMulV3's rules, space and prior against a log of bank entries that ran on a real NPU, and
// fits the prior of deterministic split-K to half of the log's shapes.
//
//   ascend_log_bench ENTRIES.csv [TARGET]
//
// The log has the columns m, n, k, dtype, trans_a and trans_b, the 23 fields of an entry, `passed`
// and `time_us`. Shapes are sorted by size, and every other one is kept out of the fit.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/ascend/stock/matmul_v3/deterministic_split_k.h"
#include "kernels/catalog.h"
#include "ops/matmul/operator.h"
#include "server/measure/statistics.h"
#include "tiletune/describe.h"
#include "workload/numbers.h"

namespace tiletune::bench {
namespace {

using ascend::SplitKWeights;

struct Timed {
  v1::Tiling tiling;
  double time_us = 0;
};

struct Shape {
  v1::Query key;
  std::unique_ptr<Space> space;
  std::vector<Timed> accepted;  // The entries that ran correctly, and that the rules accept.
  int refused = 0;              // The entries that ran correctly, and that the rules refuse.
  int failed = 0, failed_but_accepted = 0;
  double best_refused_us = INFINITY;
};

// Each value's place among all, with ties sharing the mean of their places.
std::vector<double> Ranks(const std::vector<double>& values) {
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto below = std::ranges::count_if(values, [&](double other) { return other < value; });
    ranks.push_back(static_cast<double>(2 * below + std::ranges::count(values, value) - 1) / 2);
  }
  return ranks;
}

// Spearman's correlation, or 0 if either list has a single value.
double RankCorrelation(const std::vector<double>& first, const std::vector<double>& second) {
  const std::vector<double> x = Ranks(first);
  const std::vector<double> y = Ranks(second);
  const auto count = static_cast<double>(x.size());
  const auto covariance = [&](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) -
           count * std::pow((count - 1) / 2, 2);
  };
  const double spread = std::sqrt(covariance(x, x) * covariance(y, y));
  return spread > 0 ? covariance(x, y) / spread : 0;
}

class Log {
 public:
  explicit Log(ascend::Soc soc) : soc_(std::move(soc)) {}

  absl::Status Read(const std::string& path) {
    std::vector<std::string> header;
    return ForEachLine(path, [&](absl::string_view line, int64_t /*number*/) {
      const std::vector<std::string> cells = absl::StrSplit(absl::StripAsciiWhitespace(line), ',');
      if (header.empty()) {
        header = cells;
        return absl::OkStatus();
      }
      std::map<std::string, std::string> row;
      for (size_t i = 0; i < std::min(cells.size(), header.size()); ++i) row[header[i]] = cells[i];
      return Add(std::move(row));
    });
  }

  // Coordinate descent on the absolute error of the logarithm, which the log's outliers cannot
  // drag.
  SplitKWeights Fit() const {
    SplitKWeights weights;
    double error = FittingError(weights);
    for (double step = 1.5; step > 1.005;) {
      const double before = error;
      for (const auto field : {&SplitKWeights::fixed_cycles, &SplitKWeights::core_cycles,
                               &SplitKWeights::cube_slowdown, &SplitKWeights::write_rate,
                               &SplitKWeights::core_read_rate, &SplitKWeights::reduce_rate}) {
        for (const double factor : {step, 1 / step}) {
          SplitKWeights tried = weights;
          tried.*field *= factor;
          // A step must gain a thousandth, so that a weight that hardly matters does not wander
          // off.
          if (FittingError(tried) < 0.999 * error) error = FittingError(weights = tried);
        }
      }
      if (error == before) step = std::sqrt(step);
    }
    return weights;
  }

  void Print(const SplitKWeights& weights) const {
    // A correlation among fewer entries than this is mostly chance.
    constexpr size_t kFewestEntries = 5;
    std::array<std::vector<double>, 2> correlations;
    int failed = 0;
    int failed_but_accepted = 0;
    for (size_t index = 0; const auto& [size, shape] : shapes_) {
      const size_t half = index++ % 2;
      failed += shape.failed;
      failed_but_accepted += shape.failed_but_accepted;
      if (shape.accepted.empty()) continue;
      std::vector<double> priors;
      std::vector<double> times;
      for (const Timed& timed : shape.accepted) {
        priors.push_back(Prior(shape, timed.tiling, weights));
        times.push_back(timed.time_us);
      }
      const double correlation = RankCorrelation(priors, times);
      if (times.size() >= kFewestEntries) correlations.at(half).push_back(correlation);
      std::cout << absl::StrFormat(
          "%-46s %-8s %3d accepted, %3d refused (best %.2fx), correlation %5.2f, best's kind at "
          "%d\n",
          Describe(shape.key.problem()), half == 0 ? "fitted" : "held out", times.size(),
          shape.refused, shape.best_refused_us / std::ranges::min(times), correlation,
          PlaceOfBest(shape));
    }
    std::cout << absl::StrFormat("%d of %d failed entries are accepted\n", failed_but_accepted,
                                 failed);
    for (const size_t half : {0, 1}) {
      if (correlations.at(half).empty()) continue;
      std::cout << absl::StrFormat("%s: median correlation %.2f, least %.2f, over %d shapes\n",
                                   half == 0 ? "fitted" : "held out", Median(correlations.at(half)),
                                   std::ranges::min(correlations.at(half)),
                                   correlations.at(half).size());
    }
  }

 private:
  absl::Status Add(std::map<std::string, std::string> row) {
    v1::Query query;
    query.set_target(soc_.name);
    query.set_kernel(kStockKernel);
    for (const char* field : {"m", "n", "k", "dtype", "trans_a", "trans_b"})
      TT_RETURN_IF_ERROR(WithContext(
          field, MatmulOperator().SetField(*query.mutable_problem(), field, row[field])));
    TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
    const v1::Matmul& matmul = key.problem().matmul();
    Shape& shape = shapes_[{1.0 * matmul.m() * matmul.n() * matmul.k(), Describe(key.problem())}];
    shape.key = key;
    TT_ASSIGN_OR_RETURN(shape.space, catalog_.MakeSpace(key));

    ascend::Knowledge knowledge;
    for (const auto& [name, cell] : row)
      knowledge.emplace_back(name, ParseInt32(cell).value_or(-1));
    v1::CheckTilingRequest request;
    request.mutable_ascend()->set_bank_entry(
        ascend::FormatBankLine(kStockKernel, BankKey::Of(matmul), knowledge));
    const bool legal = shape.space->Judge(request).legal();
    if (row["passed"] != "1") {
      ++shape.failed;
      shape.failed_but_accepted += legal ? 1 : 0;
      return absl::OkStatus();
    }
    TT_ASSIGN_OR_RETURN(const double time_us,
                        WithContext("time_us", workload::ParseAmount(row["time_us"])));
    if (!legal) {
      ++shape.refused;
      shape.best_refused_us = std::min(shape.best_refused_us, time_us);
      return absl::OkStatus();
    }
    TT_ASSIGN_OR_RETURN(const auto seed,
                        FindStockOperator(kStockKernel)->ReadSeed(request.ascend().bank_entry()));
    if (seed) shape.accepted.push_back({.tiling = seed->tiling, .time_us = time_us});
    return absl::OkStatus();
  }

  double Prior(const Shape& shape, const v1::Tiling& tiling, const SplitKWeights& weights) const {
    if (!tiling.matmul().ascend().deterministic_split_k()) return shape.space->PriorCost(tiling);
    return ascend::DeterministicSplitKCost({shape.key.problem().matmul(), soc_}, soc_,
                                           tiling.matmul(), weights);
  }

  double FittingError(const SplitKWeights& weights) const {
    double error = 0;
    for (size_t index = 0; const auto& [size, shape] : shapes_) {
      if (index++ % 2 != 0) continue;
      for (const Timed& timed : shape.accepted) {
        if (timed.tiling.matmul().ascend().deterministic_split_k())
          error += std::abs(std::log(Prior(shape, timed.tiling, weights) / timed.time_us));
      }
    }
    return error;
  }

  // The place, from 1, of the first candidate with the template and base tile of the fastest entry.
  static size_t PlaceOfBest(const Shape& shape) {
    const auto kind = [](const v1::Tiling& tiling) {
      const v1::MatmulTiling& t = tiling.matmul();
      return std::tuple(t.ascend().deterministic_split_k(), t.base_m(), t.base_n(), t.base_k());
    };
    const std::vector<v1::Tiling> candidates =
        shape.space->Candidates().value_or(std::vector<v1::Tiling>());
    const Timed best = std::ranges::min(shape.accepted, {}, &Timed::time_us);
    return std::ranges::find(candidates, kind(best.tiling), kind) - candidates.begin() + 1;
  }

  ascend::Soc soc_;
  Catalog catalog_{BuiltInBackends()};
  std::map<std::pair<double, std::string>, Shape> shapes_;
};

absl::Status Run(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments.size() > 2)
    return absl::InvalidArgumentError("usage: ascend_log_bench ENTRIES.csv [TARGET]");
  TT_ASSIGN_OR_RETURN(const ascend::Soc soc,
                      ascend::FindSoc(arguments.size() == 2 ? arguments[1] : "Ascend910B3"));
  Log log(soc);
  TT_RETURN_IF_ERROR(log.Read(arguments[0]));
  log.Print(SplitKWeights());
  const SplitKWeights fitted = log.Fit();
  std::cout << absl::StrFormat(
      "a fit from the shipped weights gives: fixed_cycles %.0f, core_cycles %.0f, cube_slowdown "
      "%.3f, write_rate %.1f, core_read_rate %.1f, reduce_rate %.1f\n",
      fitted.fixed_cycles, fitted.core_cycles, fitted.cube_slowdown, fitted.write_rate,
      fitted.core_read_rate, fitted.reduce_rate);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
