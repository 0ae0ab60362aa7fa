#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// What to launch: once with its output checked, or `warmups` times and then `launches` times timed.
struct LaunchOrder {
  const v1::Tiling& tiling;
  bool check = false;
  int warmups = 0;
  int launches = 1;
  double watchdog_seconds = 0;  // The launches are stopped after this long,
  double deadline = 0;          // or at this time on the device's clock.
};

// A failed candidate is data.
struct LaunchResult {
  v1::Outcome outcome = v1::OUTCOME_OK;
  std::string detail;
  double time_us = 0;
  // With warm-up and checking, but without recovery from an earlier crash.
  double wall_seconds = 0;
};

// A runner as a job sees it: no call outlasts its deadline, and none takes the caller down.
// An error is the job's, not a candidate's: DEADLINE_EXCEEDED if the deadline came during set-up,
// CANCELLED, or a fault of the device.
class Device {
 public:
  virtual ~Device() = default;

  // In seconds, from any origin.
  virtual double Now() const = 0;

  virtual absl::Status Prepare(const v1::Query& key, uint32_t seed, double deadline) = 0;
  virtual absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) = 0;

  // As in Runner.
  virtual bool WasBusy() = 0;
};

// For a stock operator, which takes new tilings only when its process starts.
class BankDevice : public Device {
 public:
  // Starts afresh with these answers' entries in the bank, and gets ready for keys like `key`.
  virtual absl::Status Restart(const v1::Query& key, std::span<const v1::Answer> entries,
                               double deadline) = 0;
};

}  // namespace tiletune
