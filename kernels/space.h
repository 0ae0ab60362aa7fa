#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/violations.h"
#include "tiletune/v1/service.pb.h"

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

  // The winner of a near problem, made legal for this one, if that can be done.
  std::optional<v1::Tiling> Adapt(const v1::Problem& from, const v1::Tiling& tiling) const;

  // Each rule or constraint that any tiling, however malformed, breaks.
  std::vector<std::string> Explain(const v1::Tiling& tiling) const;

  // INVALID_ARGUMENT with those violations, if there are any.
  absl::Status RequireLegal(const v1::Tiling& tiling) const;

  // The same, with warnings, for a tiling in either form. The request's query is not read.
  v1::CheckTilingResponse Judge(const v1::CheckTilingRequest& request) const;

  // The next four take legal tilings.

  // With the form that the target's kernels take, where that differs.
  v1::Answer MakeAnswer(const v1::Query& key, v1::Source source, const v1::Tiling& tiling) const;

  // A model's cost, on the scale of microseconds. It ranks tilings and sets the watchdog for a
  // first launch. It is no measurement, and is never stored or shown.
  virtual double PriorCost(const v1::Tiling& tiling) const = 0;

  // Its sizes, counts and flags, for the search to learn from. Their number is the same for all.
  virtual std::vector<double> Features(const v1::Tiling& tiling) const = 0;

  // Device memory that a launch needs beside the operands.
  virtual int64_t WorkspaceBytes(const v1::Tiling& tiling) const = 0;

  // For an operator that may ignore its tiling: one so poor that its use would show in the time.
  // It suits the hardware, though perhaps not the constraints.
  virtual std::optional<v1::Tiling> Control() const { return std::nullopt; }

 protected:
  enum class Breadth {
    kLikely,  // The few that the default is chosen from.
    kAll,
  };
  using Visitor = absl::FunctionRef<void(const v1::Tiling&)>;

  // Proposes at least one tiling. Illegal and repeated ones are filtered out here.
  virtual void Propose(Breadth breadth, Visitor visit) const = 0;

  // The tiling is legal for `from`, perhaps on another target of this back end.
  virtual void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                              Visitor visit) const = 0;

  virtual void Check(const v1::Tiling& tiling, Violations& violations) const = 0;

  // Only Ascend has a second form of a tiling. `tiling` gives what that form cannot.
  virtual void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                           Violations& violations) const;
  virtual void AddLaunch(v1::Answer& /*answer*/) const {}

 private:
  int CountViolations(const v1::Tiling& tiling) const;
};

}  // namespace tiletune
