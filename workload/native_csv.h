#pragma once

#include <ostream>
#include <vector>

#include "workload/csv.h"
#include "workload/workload.h"

namespace tiletune {

// The native CSV of these items, as a header and then a row for each. It has the usual columns, and
// any other that an item needs.
std::vector<workload::Cells> NativeTable(const std::vector<WorkItem>& items);

void WriteCsv(const std::vector<workload::Cells>& table, std::ostream& out);

}  // namespace tiletune
