// What the commands do with tables.
#pragma once

#include <vector>

#include "tiletune/client.h"
#include "workload/workload.h"

namespace tiletune::cli {

// The stored tables that cover any of these answers' keys.
absl::StatusOr<std::vector<v1::Answer>> TablesCovering(const std::vector<v1::Answer>& answers,
                                                       const Client& client);

// Replaces each stock operator's table by an answer for each bank key that the table covers.
absl::Status ExpandBankTables(std::vector<v1::Answer>& records, const Client& client);

// Adds a weightless matmul for each bank key between a layer's least and greatest M. Which operator
// runs a matmul depends on its M, so each must be routed.
absl::Status AddKeysBetween(std::vector<WorkItem>& items);

}  // namespace tiletune::cli
