#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// What to launch: once with the output checked, or else `warmups` times untimed and then `launches`
// times timed.
struct LaunchOrder {
  const v1::Tiling& tiling;
  std::string variant;  // The compiled code that runs the tiling, as Space::VariantOf names it.
  bool rival = false;   // Launch the kernel's rival in place of the tiling.
  bool check = false;
  int warmups = 0;
  int launches = 1;
  double watchdog_seconds = 0;  // Launches that take longer than this are stopped as hung.
  double deadline = 0;          // The time at which the launches are stopped to keep the budget.
  // The time at which the whole job must end. Replacing a worker may take until then.
  double latest_deadline = 0;
  // Tilings that are likely to follow, for a device that compiles several variants at once.
  std::span<const v1::Tiling> ahead;
};

// How a LaunchOrder ended. A tiling that fails gives a result with that outcome, not an error.
struct LaunchResult {
  v1::Outcome outcome = v1::OUTCOME_OK;
  std::string detail;
  double time_us = 0;
  // The whole order's duration, with warm-up and checking. Replacing a worker that an earlier order
  // crashed is not counted.
  double wall_seconds = 0;
  // Other work competed for the device, so the time, or a timeout, says nothing about the tiling.
  bool disturbed = false;
};

// A device as a job sees it: no call outlasts its deadline, and no kernel takes the caller down.
// An error concerns the whole job and no single tiling. It is DEADLINE_EXCEEDED if the deadline
// came during set-up, CANCELLED, or a DeviceFault.
class Device {
 public:
  virtual ~Device() = default;

  // The clock of all deadlines, in seconds from any origin.
  virtual double Now() const = 0;
  // Makes the inputs and the reference of a key.
  virtual absl::Status Prepare(const v1::Query& key, uint32_t seed, double deadline) = 0;
  virtual absl::StatusOr<LaunchResult> Launch(const LaunchOrder& order) = 0;
};

// A device for a stock operator, which takes new tilings only when its process starts.
class RestartableDevice : public Device {
 public:
  // Starts a fresh process whose bank holds these answers' entries, ready for keys like `key`.
  virtual absl::Status Restart(const v1::Query& key, std::span<const v1::Answer> entries,
                               double deadline) = 0;
};

}  // namespace tiletune
