#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "client/workload/workload.h"

namespace tiletune::report {

// One problem of a report.
struct Entry {
  WorkItem item;
  v1::Answer answer;              // Not measured, if the problem was never tuned.
  std::vector<v1::Trial> trials;  // Only the first kDetailedEntries have them.
};

constexpr size_t kDetailedEntries = 200;

// One page that needs no script and no network. The entries come heaviest first.
void WriteHtml(const std::vector<Entry>& entries, std::ostream& out);

// The native workload's columns, and then the results.
void WriteTable(const std::vector<Entry>& entries, std::ostream& out);

}  // namespace tiletune::report
