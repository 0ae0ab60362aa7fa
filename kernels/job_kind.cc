#include "kernels/job_kind.h"

#include "absl/strings/str_cat.h"
#include "kernels/stock_operator.h"

namespace tiletune {
namespace {

class BankJobKind final : public JobKind {
 public:
  explicit BankJobKind(const StockOperator& op) : op_(op) {}

  bool reads_tilings_at_start() const override { return true; }
  // The jobs of a group share the starts of the worker. A larger group would save little more, and
  // would keep each of its jobs waiting longer.
  size_t group_size() const override { return 16; }
  double least_seconds() const override { return 120; }
  std::optional<v1::Tiling> OwnChoice() const override { return op_.NoEntry(); }

  bool ShareTiling(const v1::Problem& a, const v1::Problem& b) const override {
    return op_.EntryId(a) == op_.EntryId(b);
  }

  absl::Status RequireTunable(const v1::Problem& problem) const override {
    return op_.RequireTunable(problem);
  }

  absl::Status RequireAbleDevice(std::span<const v1::Device> devices,
                                 const std::string& target) const override {
    if (IsConfirmed(op_, devices, target)) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat(op_.name(),
                     " cannot be tuned: the toolkit has not confirmed the format of its bank; "
                     "`tiletune doctor` says why"));
  }

 private:
  const StockOperator& op_;
};

}  // namespace

std::unique_ptr<const JobKind> JobKindOf(const v1::Query& key) {
  const StockOperator* op = FindStockOperator(key.kernel());
  return op != nullptr ? std::make_unique<BankJobKind>(*op) : std::make_unique<JobKind>();
}

}  // namespace tiletune
