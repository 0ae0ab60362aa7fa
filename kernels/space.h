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

  // The tiling that the prior likes best among a few likely ones, found quickly enough for a
  // lookup. Fails if nothing meets the constraints.
  absl::StatusOr<v1::Tiling> Default() const;

  // The tilings that a search chooses from, legal and distinct: the default, then the best of
  // each other algorithm that has a chance, then the others by rising prior cost.
  absl::StatusOr<std::vector<v1::Tiling>> Candidates() const;

  // A near problem's tiling, made legal for this space's problem; nothing if that cannot be done.
  std::optional<v1::Tiling> Adapt(const v1::Problem& from, const v1::Tiling& tiling) const;

  // A message for each rule or constraint that a tiling breaks. The tiling may be malformed in any
  // way.
  std::vector<std::string> Explain(const v1::Tiling& tiling) const;

  // Whether a tiling breaks no rule or constraint. This is far quicker than Explain.
  bool IsLegal(const v1::Tiling& tiling) const { return CountViolations(tiling) == 0; }

  // INVALID_ARGUMENT, listing the rules that a tiling breaks, if it breaks any.
  absl::Status RequireLegal(const v1::Tiling& tiling) const;

  // The violations and warnings of a tiling that is given as a Tiling, as an AscendLaunch, or as
  // both. The request's query is not read.
  v1::CheckTilingResponse Judge(const v1::CheckTilingRequest& request) const;

  // The public methods of a space that are declared below take only legal tilings.

  // An answer with this tiling, also in the form that the target's kernels take, where that
  // differs.
  v1::Answer MakeAnswer(const v1::Query& key, v1::Source source, const v1::Tiling& tiling) const;

  // The prior: a model's cost of a tiling, on the scale of microseconds. The prior ranks tilings
  // and sets the watchdog for a first launch. It is no measurement, and is never stored or shown.
  virtual double PriorCost(const v1::Tiling& tiling) const = 0;

  // A tiling's sizes, counts and flags, for the search to learn from. All tilings of a space have
  // equally many features.
  virtual std::vector<double> Features(const v1::Tiling& tiling) const = 0;

  // Device memory that a launch needs beside the operands.
  virtual int64_t WorkspaceBytes(const v1::Tiling& tiling) const = 0;

  // A variant is one compiled form of the kernel; tilings that differ only in launch arguments
  // share one. These are all that the candidates need, or none if the kernel needs no compiling, or
  // compiles each when it is first launched. A job fails if the first does not compile. If another
  // does not, only its own tilings fail.
  virtual std::vector<std::string> Variants() const { return {}; }
  virtual std::string VariantOf(const v1::Tiling& /*tiling*/) const { return ""; }

  // For a space so large that its candidates are a sample: legal tilings next to this one, which
  // the search adds once it has found this one fast.
  virtual std::vector<v1::Tiling> UnlistedNeighbours(const v1::Tiling& /*tiling*/) const {
    return {};
  }

  // The tilings that the kernel's own tuner would time. A search tries these first, and all of
  // them.
  virtual std::vector<v1::Tiling> Listed() const { return {}; }
  // Whether the space has others too. The fastest listed one then takes the baseline's place.
  virtual bool GoesBeyondList() const { return false; }

  // Whether a lookup may serve a tiling that won at another size, under this version of the kernel.
  virtual bool MayBorrowFrom(const std::string& /*kernel_version*/) const { return true; }

  // Whether a tiling may be served only where tuning chose it: never as the default, nor borrowed.
  virtual bool NeedsProof(const v1::Tiling& /*tiling*/) const { return false; }

  // False for a kernel whose code the daemon lacks, so that it cannot tell which tilings are legal.
  virtual bool KnowsItsRules() const { return true; }

  // For a kernel that may ignore its tiling: a tiling so poor that its use would show in the time.
  // The control suits the hardware, though perhaps not the constraints.
  virtual std::optional<v1::Tiling> Control() const { return std::nullopt; }

  // The name of what a user would run in place of this kernel, such as the vendor's operator. It
  // is timed in the playoff. Empty if there is no such rival.
  virtual std::string RivalName() const { return ""; }

  // For a kernel with algorithms so unlike that the prior compares them poorly: a number for the
  // tiling's algorithm. Even a short search then tries the best tiling of each.
  virtual int AlgorithmOf(const v1::Tiling& /*tiling*/) const { return 0; }

  // How many of the first of `candidates`, as Candidates gave them, each lead another algorithm.
  size_t CountLeaders(const std::vector<v1::Tiling>& candidates) const;

 protected:
  enum class Breadth {
    kLikely,  // Proposes only the few tilings that the default is chosen from.
    kAll,
  };
  using Visitor = absl::FunctionRef<void(const v1::Tiling&)>;

  // Proposes at least one tiling. Illegal and repeated tilings are allowed, and are filtered out.
  virtual void Propose(Breadth breadth, Visitor visit) const = 0;

  // Proposes versions of another problem's tiling for this space. That tiling is legal for `from`,
  // perhaps on another target of this back end.
  virtual void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                              Visitor visit) const = 0;

  virtual void Check(const v1::Tiling& tiling, Violations& violations) const = 0;

  // Checks a tiling in the form that a device's kernels take; `tiling` supplies what that form
  // lacks. AddLaunch puts that form into an answer.
  virtual void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                           Violations& violations) const;
  virtual void AddLaunch(v1::Answer& /*answer*/) const {}

  // Why the space cannot judge all tilings, where that takes a user's code.
  virtual absl::Status Failure() const { return absl::OkStatus(); }

 private:
  int CountViolations(const v1::Tiling& tiling) const;
};

}  // namespace tiletune
