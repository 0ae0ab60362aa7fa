#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/violations.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// The tilings of one key. Pure arithmetic on the problem and a description of the target: it needs
// no device. Thread-safe.
class Space {
 public:
  virtual ~Space() = default;

  // The heuristic choice, quick enough for a lookup. Fails if nothing meets the constraints.
  absl::StatusOr<v1::Tiling> Default() const;

  // Legal and distinct: the default, then the others by rising prior cost.
  absl::StatusOr<std::vector<v1::Tiling>> Candidates() const;

  // Each rule or constraint that any tiling, however malformed, breaks.
  std::vector<std::string> Explain(const v1::Tiling& tiling) const;

  // INVALID_ARGUMENT with those violations, if there are any.
  absl::Status RequireLegal(const v1::Tiling& tiling) const;

  // The next three take legal tilings.

  // A model's cost, on the scale of microseconds. It ranks tilings and sets the watchdog for a
  // first launch. It is no measurement, and is never stored or shown.
  virtual double PriorCost(const v1::Tiling& tiling) const = 0;

  // A point in a space where near tilings behave alike. Its length is the same for all.
  virtual std::vector<double> Features(const v1::Tiling& tiling) const = 0;

  // Device memory that a launch needs beside the operands.
  virtual int64_t WorkspaceBytes(const v1::Tiling& tiling) const = 0;

 protected:
  enum class Breadth {
    kLikely,  // The few that the default is chosen from.
    kAll,
  };
  using Visitor = absl::FunctionRef<void(const v1::Tiling&)>;

  // Proposes at least one tiling. Illegal and repeated ones are filtered out here.
  virtual void Propose(Breadth breadth, Visitor visit) const = 0;

  virtual void Check(const v1::Tiling& tiling, Violations& violations) const = 0;

 private:
  int CountViolations(const v1::Tiling& tiling) const;
};

}  // namespace tiletune
