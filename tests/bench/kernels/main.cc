// Tunes the problems of a workload or of a random suite, and times the winners against the default,
// oneDNN, MKL and OpenBLAS.
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "ops/matmul/operator.h"
#include "tests/bench/kernels/match.h"
#include "tests/bench/kernels/suite.h"
#include "tiletune/describe.h"
#include "workload/workload.h"

namespace tiletune::bench {
namespace {

struct Options {
  std::string workload;
  std::optional<uint32_t> seed;
  int shapes = 12;
  std::string dtypes = "f32,bf16,i8";
  std::string formats = "packed,nd";
  std::optional<double> budget_seconds;
  std::string plot;
  bool json = false;
  bool odd = false;
};

bool SetOption(absl::string_view name, const std::string& value, Options& options) {
  if (name == "--seed") return absl::SimpleAtoi(value, &options.seed.emplace());
  if (name == "--shapes") return absl::SimpleAtoi(value, &options.shapes) && options.shapes > 0;
  if (name == "--budget") return absl::SimpleAtod(value, &options.budget_seconds.emplace());
  std::string* text = name == "--plot"       ? &options.plot
                      : name == "--dtype"    ? &options.dtypes
                      : name == "--b-format" ? &options.formats
                                             : nullptr;
  if (text != nullptr) *text = value;
  return text != nullptr;
}

absl::StatusOr<Options> ParseOptions(std::span<char*> arguments) {
  Options options;
  bool ok = true;
  for (size_t i = 0; ok && i < arguments.size(); ++i) {
    const std::string argument = arguments[i];
    if (argument == "--json") {
      options.json = true;
    } else if (argument == "--odd") {
      options.odd = true;
    } else if (argument.starts_with("--")) {
      ++i;
      ok = i < arguments.size() && SetOption(argument, arguments[i], options);
    } else {
      ok = std::exchange(options.workload, argument).empty();
    }
  }
  if (ok && options.workload.empty() == options.seed.has_value()) return options;
  return absl::InvalidArgumentError(
      "usage: kernel_bench (WORKLOAD | --seed N [--odd] [--shapes N] [--dtype LIST] [--b-format "
      "LIST])\n"
      "                    [--budget SECONDS] [--json] [--plot FILE.svg]");
}

absl::StatusOr<std::vector<v1::Query>> QueriesOf(const Options& options) {
  std::vector<v1::Query> queries;
  if (!options.seed) {
    TT_ASSIGN_OR_RETURN(const Workload workload, ReadWorkload(options.workload, {}));
    for (const std::string& note : workload.notes) std::cerr << note << '\n';
    for (const WorkItem& item : workload.items) queries.push_back(item.query);
    return queries;
  }
  std::vector<v1::Query> drawn;
  if (options.odd) {
    drawn = DrawOddSuite(*options.seed, options.shapes, cpu::HostTarget().cores);
  } else {
    for (const v1::Matmul& matmul : DrawSuite(*options.seed, options.shapes))
      *drawn.emplace_back().mutable_problem()->mutable_matmul() = matmul;
  }
  for (const absl::string_view format : absl::StrSplit(options.formats, ',')) {
    for (const absl::string_view dtype : absl::StrSplit(options.dtypes, ',')) {
      for (const v1::Query& query : drawn) {
        v1::Problem& problem = *queries.emplace_back(query).mutable_problem();
        TT_RETURN_IF_ERROR(MatmulOperator().SetField(problem, "dtype", dtype));
        TT_RETURN_IF_ERROR(MatmulOperator().SetField(problem, "b_format", format));
      }
    }
  }
  return queries;
}

absl::Status Run(std::span<char*> arguments) {
  TT_ASSIGN_OR_RETURN(const Options options, ParseOptions(arguments));
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Query> queries, QueriesOf(options));
  std::ostream& notes = options.json ? std::cerr : std::cout;
  Matches matches;
  TT_RETURN_IF_ERROR(matches.Start(notes));
  if (!options.json) std::cout << TableHead() << '\n';
  std::vector<Result> results;
  for (const v1::Query& query : queries) {
    TT_ASSIGN_OR_RETURN(results.emplace_back(),
                        WithContext(Describe(query), matches.Run(query, options.budget_seconds)));
    std::cout << (options.json ? JsonLine(results.back()) : TableRow(results.back())) << '\n'
              << std::flush;
  }
  notes << '\n' << Summary(results);
  return options.plot.empty() ? absl::OkStatus() : ReplaceFile(options.plot, Plot(results));
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run(std::span(argv, argc).subspan(1));
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
