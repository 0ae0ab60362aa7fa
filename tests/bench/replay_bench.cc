// Drives the production search over a table of measured times, and prints how near it came to the
// optimum. A table has a column for each parameter, and time_ms, which is empty for a failure.
#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/line_reader.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "server/search/search.h"

namespace tiletune::bench {
namespace {

struct Table {
  std::vector<std::string> parameters;  // By name, so that two tables may order them differently.
  std::vector<SearchPoint> points;
  std::vector<std::optional<double>> times;
};

using Cells = std::vector<absl::string_view>;
using Columns = std::map<std::string, size_t>;

absl::Status ReadHeader(const Cells& cells, Columns& columns, Table& table) {
  for (size_t i = 0; i < cells.size(); ++i) {
    columns[absl::AsciiStrToLower(absl::StripAsciiWhitespace(cells[i]))] = i;
  }
  for (const auto& [name, column] : columns) {
    if (name != "time_ms" && name != "stddev_ms") table.parameters.push_back(name);
  }
  return columns.contains("time_ms") ? absl::OkStatus()
                                     : absl::InvalidArgumentError("there is no time_ms column");
}

absl::Status ReadRow(const Cells& cells, const Columns& columns, Table& table) {
  if (cells.size() != columns.size()) return absl::InvalidArgumentError("cells are missing");
  std::vector<double>& features = table.points.emplace_back().features;
  for (const std::string& name : table.parameters) {
    if (!absl::SimpleAtod(cells[columns.at(name)], &features.emplace_back()) ||
        !std::isfinite(features.back())) {
      return absl::InvalidArgumentError(name + " is not a number");
    }
  }
  const absl::string_view cell = absl::StripAsciiWhitespace(cells[columns.at("time_ms")]);
  double time = 0;
  if (!cell.empty() && (!absl::SimpleAtod(cell, &time) || time <= 0 || !std::isfinite(time))) {
    return absl::InvalidArgumentError("time_ms is neither empty nor a positive number");
  }
  table.times.push_back(cell.empty() ? std::nullopt : std::optional(time));
  return absl::OkStatus();
}

absl::StatusOr<Table> ReadTable(const std::string& path) {
  Table table;
  Columns columns;
  const auto read_line = [&](absl::string_view line, int64_t /*number*/) {
    const Cells cells = absl::StrSplit(line, absl::ByAnyChar(",;\t"));
    return columns.empty() ? ReadHeader(cells, columns, table) : ReadRow(cells, columns, table);
  };
  TT_RETURN_IF_ERROR(ForEachLine(path, read_line));
  if (std::ranges::none_of(table.times, &std::optional<double>::has_value)) {
    return absl::InvalidArgumentError(path + " has no times");
  }
  return table;
}

absl::Status AddPrior(const std::string& path, Table& table) {
  TT_ASSIGN_OR_RETURN(const Table other, ReadTable(path));
  if (other.parameters != table.parameters) {
    return absl::InvalidArgumentError(path + " has other parameters than the table");
  }
  std::map<std::vector<double>, double> times;
  for (size_t i = 0; i < other.points.size(); ++i) {
    times[other.points[i].features] = other.times[i].value_or(0);
  }
  for (SearchPoint& point : table.points) point.prior = times[point.features];
  return absl::OkStatus();
}

absl::Status Run(const std::string& path, const std::string& prior, int budget, int seeds) {
  TT_ASSIGN_OR_RETURN(Table table, ReadTable(path));
  if (!prior.empty()) TT_RETURN_IF_ERROR(AddPrior(prior, table));
  const auto speed = [&](size_t row) { return 1 / table.times[row].value_or(INFINITY); };
  double top_speed = 0;
  for (size_t row = 0; row < table.times.size(); ++row) top_speed = std::max(top_speed, speed(row));

  std::vector<double> scores;
  std::vector<std::string> runs;
  const double start = MonotonicSeconds();
  for (int seed = 0; seed < seeds; ++seed) {
    Search search(table.points, seed);
    std::vector<size_t> rows;
    double& score = scores.emplace_back();
    for (std::optional<size_t> row; std::ssize(rows) < budget && (row = search.Next());) {
      search.Report(*row, table.times[*row]);
      rows.push_back(*row);
      score = std::max(score, speed(*row) / top_speed);
    }
    runs.push_back("[" + absl::StrJoin(rows, ", ") + "]");
  }
  const double search_ms = 1e3 * (MonotonicSeconds() - start) / seeds;

  std::ranges::sort(scores);
  const double position = 0.1 * (seeds - 1);
  const auto below = static_cast<int>(position);
  std::cout << absl::StrFormat(R"({"mean": %.6f, "p10": %.6f, "runs": [%s]})",
                               std::accumulate(scores.begin(), scores.end(), 0.0) / seeds,
                               std::lerp(scores[below], scores[std::min(below + 1, seeds - 1)],
                                         position - below),
                               absl::StrJoin(runs, ", "))
            << '\n';
  std::cerr << absl::StrFormat("%.1f ms of searching for each seed\n", search_ms);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tiletune::bench

// NOLINTNEXTLINE(bugprone-exception-escape): only a malformed flag definition could throw.
int main(int argc, char** argv) {
  std::string table;
  std::string prior;
  int budget = 100;
  int seeds = 20;
  CLI::App app("Replays the search over a table of measured times.");
  app.add_option("table", table, "A CSV file")->required();
  app.add_option("--budget", budget, "Rows to try")->check(CLI::PositiveNumber);
  app.add_option("--seeds", seeds, "Runs, with seeds from 0")->check(CLI::PositiveNumber);
  app.add_option("--prior", prior, "A table of the same parameters from another device");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = tiletune::bench::Run(table, prior, budget, seeds);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
