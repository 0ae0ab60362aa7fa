#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// An entry of someone else's bank, as a tiling to try.
struct BankSeed {
  uint32_t id = 0;      // The entry's id, as StockOperator::EntryId gives it.
  v1::Problem problem;  // The problem that the entry is for.
  v1::Tiling tiling;
};

// How likely a framework's call of a problem is to reach an operator's bank, by the vendor's open
// source. The rest of the choice is closed, so only a job's control can tell for sure.
enum class Reach : uint8_t {
  kNever,  // The problem is of another kind than the operator's.
  kUnlikely,
  kLikely,
  kSure,  // No other operator can get the problem.
};

// A vendor's ready-made kernel, which reads its tilings from a file, its "bank", when its process
// starts. This is all that the server and the client know of one; its space and its launch belong
// to its back end. The space's answers carry their line of the bank in `ascend.bank_entry`, and
// that line's file in `ascend.bank_file`. Thread-safe.
class StockOperator {
 public:
  virtual ~StockOperator() = default;

  // The kernel's name in queries, in which any letter case is taken.
  virtual std::string name() const = 0;

  // The tiling that stands for the operator's own choice, with no entry in its bank.
  virtual v1::Tiling NoEntry() const = 0;

  // INVALID_ARGUMENT, with the reason, unless a canonical problem reaches the operator and can be
  // given an entry that is right for every problem with the same id.
  virtual absl::Status RequireTunable(const v1::Problem& problem) const = 0;

  virtual Reach ReachOf(const v1::Problem& problem) const {
    return RequireTunable(problem).ok() ? Reach::kSure : Reach::kNever;
  }

  // Whether the format of the operator's bank is only inferred. The operator is then tuned only on
  // a device that lists it in `confirmed_kernels`.
  virtual bool NeedsConfirmation() const { return false; }

  // For a problem that another operator runs: the id of an entry in this operator's bank that the
  // other would read by mistake, if there is one. A bank for that problem must not have the entry.
  virtual std::optional<uint32_t> LeakingId(const v1::Problem& /*problem*/) const {
    return std::nullopt;
  }

  // The id under which the operator looks up a tunable problem. Problems may share an id, and a
  // bank holds one entry for each id.
  virtual uint32_t EntryId(const v1::Problem& problem) const = 0;

  // The whole key of a line of the operator's bank, which another tool may have written, in a form
  // that is only for comparing. Nothing if no problem of ours would find the line. Fails if the
  // line is damaged.
  virtual absl::StatusOr<std::optional<std::string>> KeyOfLine(absl::string_view line) const = 0;

  // Whether devices of this target have the operator, and it reads a bank there.
  virtual bool RunsOn(absl::string_view /*target*/) const { return true; }

  // How the names of the operator's bank files end.
  virtual std::string BankFileSuffix() const = 0;

  // A line of a bank as a tiling to try; nothing if the line is another operator's, or of no use.
  // Fails if the line is damaged.
  virtual absl::StatusOr<std::optional<BankSeed>> ReadSeed(absl::string_view line) const = 0;

  // How many doublings of their sizes lie between a seed's problem and a tunable one; nothing if
  // the two cannot share a tiling.
  virtual std::optional<double> Distance(const BankSeed& seed,
                                         const v1::Problem& problem) const = 0;
};

// Adds a stock operator. Call it at the start of `main`, before any thread, in the daemon, the
// worker and the CLI alike. The operator must outlive them.
void RegisterStockOperator(const StockOperator& op);

// The built-in stock operators, and then the registered ones.
std::span<const StockOperator* const> StockOperators();

// The stock operator that a kernel's name stands for, or null if the kernel is not one.
const StockOperator* FindStockOperator(absl::string_view kernel);

inline bool IsStock(const v1::Query& key) { return FindStockOperator(key.kernel()) != nullptr; }

// Whether one of the devices of this target can tune an operator, as far as its format goes. An
// empty target stands for any.
bool IsConfirmed(const StockOperator& op, std::span<const v1::Device> devices,
                 absl::string_view target);

// The stock operators' names, joined by " or ", for a message.
std::string StockOperatorNames();

}  // namespace tiletune
