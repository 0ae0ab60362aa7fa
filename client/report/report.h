#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "workload/workload.h"

namespace tiletune::report {

// One problem of a report.
struct Entry {
  WorkItem item;
  // The problem's answer, which is not a measured one if the problem was never tuned.
  v1::Answer answer;
  // The problem's trials, which only the report's first kDetailedEntries entries have.
  std::vector<v1::Trial> trials;
};

// Only this many of the heaviest problems get charts, so that the page stays quick to open.
constexpr size_t kDetailedEntries = 200;

// Writes the report as one page that needs no script and no network. The entries must come heaviest
// first. `tables` are answers that hold the tables to draw.
void WriteHtml(const std::vector<Entry>& entries, std::ostream& out,
               const std::vector<v1::Answer>& tables = {});

// Writes the report as CSV: the native workload's columns, and then the results.
void WriteTable(const std::vector<Entry>& entries, std::ostream& out);

}  // namespace tiletune::report
