#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "kernels/job_kind.h"
#include "ops/table.h"
#include "server/cover/table_rows.h"

namespace tiletune {

// How a cover reaches the device. An error of a job ends the cover only if IsFatal says so.
class CoverJobs {
 public:
  virtual ~CoverJobs() = default;

  // The key's record, after tuning it if need be.
  virtual absl::StatusOr<v1::Answer> Tune(const v1::Query& key,
                                          std::optional<double> budget_seconds) = 0;
  // Times the contenders and a few other candidates against each other. No record is stored.
  virtual absl::StatusOr<std::vector<v1::Trial>> Compare(const v1::Query& key,
                                                         const std::vector<v1::Tiling>& contenders,
                                                         std::optional<double> budget_seconds) = 0;
  virtual bool IsFatal(const absl::Status& error) const = 0;
  virtual double Now() const = 0;
};

// Makes the table of one layer. It tunes a few sizes, its anchors, and then tries the winners on
// each other at sizes in between, first in every gap and then wherever their times differ most.
class LayerCover {
 public:
  // Without `seconds`, each anchor gets an open budget, and the sizes in between a share of what
  // the anchors took.
  LayerCover(const Catalog& catalog, Layer layer, int64_t least, int64_t greatest,
             std::optional<double> seconds, CoverJobs& jobs);

  // An answer with the table, for Records::CommitTable. The table ends early if the last anchors
  // fail.
  absl::StatusOr<v1::Answer> Run();

 private:
  // A size that has been timed.
  struct Point {
    int64_t size;
    Winner winner;
    double time_us;
    // How much slower than `winner` the previous and the next point's winners are here, as the
    // logarithm of a ratio; nothing until they have been tried here.
    std::optional<double> loss_of_previous, loss_of_next;
    bool is_closed = false;  // Whether the gap after this point is not to be tried again.
  };

  absl::Status RequireBorrowing() const;
  std::vector<int64_t> AnchorSizes() const;
  std::optional<double> BudgetOfAnchor(double share) const;
  absl::Status TuneAnchors();
  double RegretOfGap(size_t gap) const;
  bool SharesEntry(int64_t a, int64_t b) const;
  int64_t SizeToTry(size_t gap) const;
  absl::Status TryGap(size_t gap, double seconds_left);
  std::vector<Stretch> Stretches() const;

  const Catalog& catalog_;
  Layer layer_;
  std::unique_ptr<const JobKind> kind_;
  int64_t least_, greatest_;
  std::optional<double> seconds_;
  CoverJobs& jobs_;
  double started_;
  std::vector<Point> points_;
  v1::Answer result_;
};

}  // namespace tiletune
