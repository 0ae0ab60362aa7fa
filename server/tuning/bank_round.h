#pragma once

#include <cstddef>
#include <span>

#include "server/tuning/bank_search.h"
#include "server/tuning/device.h"

namespace tiletune {

// The most problems that share the starts of one device's worker.
constexpr size_t kLargestCohort = 16;

// A search, and what its Next gave.
struct BankTurn {
  BankSearch* search;
  v1::Answer entry;
};

// Starts the operator once, with one entry for each of the problems, and times them all. Their bank
// keys are distinct. Each is charged its own time and an equal part of the start. An error is a
// fault of the device; any other stops only the searches that it concerns.
absl::Status PlayBankRound(std::span<const BankTurn> turns, BankDevice& device);

}  // namespace tiletune
