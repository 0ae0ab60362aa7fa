#include "server/cover/layer_cover.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "answers/tables.h"
#include "base/status_macros.h"
#include "kernels/job_kind.h"
#include "ops/key.h"
#include "ops/provisional.h"

namespace tiletune {
namespace {

// The anchors' share of a given time. The rest, and what they leave, goes to the sizes in between.
constexpr double kAnchorsShare = 0.6;
// An anchor needs about this share of a job's least time, since the smaller sizes have taught its
// search. A short time gets fewer anchors.
constexpr double kShareOfLeastTime = 0.8;
// Without a given time, the sizes in between get this share of what the anchors took, or these
// seconds.
constexpr double kOpenShareBetween = 0.6;
constexpr double kOpenSecondsBetween = 8;
// A comparison gets time for this many launches, and at least these seconds.
constexpr double kLaunchesInAComparison = 60;
constexpr double kShortestComparison = 0.5;
// Tilings within this logarithm of a ratio, 2%, are as good as equal.
constexpr double kEqual = 0.02;
// A gap that was never tried is taken to lose this much, which puts it before most others.
constexpr double kUntriedRegret = 0.15;
// A rise of the prior's cost by this factor, from one size to the next, marks a tile's boundary.
constexpr double kStep = 1.1;
// At most this many sizes of a gap are searched for such a step, and a layer has this many points.
constexpr int64_t kMostScanned = 512;
constexpr size_t kMostPoints = 96;

int64_t Between(int64_t low, int64_t high) {
  const double middle = std::sqrt(static_cast<double>(low) * static_cast<double>(high));
  return std::clamp<int64_t>(std::llround(middle), low + 1, std::max(high - 1, low + 1));
}

// A larger size gets more time, though less than its launches take longer: its best tiling is found
// in fewer trials, since the smaller sizes have taught the search by then.
double WeightOf(int64_t size) { return std::sqrt(std::max(static_cast<double>(size), 32.0)); }

// The time of each tiling that passed, from the race where it got that far.
absl::flat_hash_map<std::string, const v1::Trial*> LatestTrials(
    const std::vector<v1::Trial>& trials) {
  absl::flat_hash_map<std::string, const v1::Trial*> latest;
  for (const v1::Trial& trial : trials) {
    const bool is_timed = trial.has_time_us();
    if (is_timed && (trial.stage() == v1::STAGE_SEARCH || trial.stage() == v1::STAGE_SHORTLIST))
      latest[IdentityOf(trial.tiling())] = &trial;
    if (!is_timed && trial.outcome() != v1::OUTCOME_DISTURBED)
      latest.erase(IdentityOf(trial.tiling()));
  }
  return latest;
}

}  // namespace

LayerCover::LayerCover(const Catalog& catalog, Layer layer, int64_t least, int64_t greatest,
                       std::optional<double> seconds, CoverJobs& jobs)
    : catalog_(catalog),
      layer_(std::move(layer)),
      kind_(JobKindOf(layer_.KeyAt(least))),
      least_(least),
      greatest_(greatest),
      seconds_(seconds),
      jobs_(jobs),
      started_(jobs.Now()) {}

absl::StatusOr<v1::Answer> LayerCover::Run() {
  TT_RETURN_IF_ERROR(RequireBorrowing());
  TT_RETURN_IF_ERROR(TuneAnchors());
  const double tuned = jobs_.Now() - started_;
  const double end = started_ + seconds_.value_or(tuned + std::max(kOpenShareBetween * tuned,
                                                                   kOpenSecondsBetween));
  while (points_.size() < kMostPoints && jobs_.Now() < end && !result_.search().entry_ignored()) {
    size_t worst = 0;
    for (size_t gap = 1; gap + 1 < points_.size(); ++gap) {
      if (RegretOfGap(gap) > RegretOfGap(worst)) worst = gap;
    }
    if (points_.size() < 2 || RegretOfGap(worst) == 0) break;
    TT_RETURN_IF_ERROR(TryGap(worst, end - jobs_.Now()));
  }
  *result_.mutable_table() = LegalTable(catalog_, layer_, Stretches());
  return result_;
}

// A table serves winners at sizes that they have not run at, just as borrowing does.
absl::Status LayerCover::RequireBorrowing() const {
  const std::unique_ptr<Space> space = SpaceAt(catalog_, layer_, least_);
  if (space == nullptr || space->MayBorrowFrom(layer_.KeyAt(least_).kernel_version()))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a kernel without `valid`, or with borrow=False, cannot have a table");
}

// Powers of two between the ends, or every second or third of them if time is short.
std::vector<int64_t> LayerCover::AnchorSizes() const {
  const double each = kShareOfLeastTime * kind_->least_seconds();
  for (int64_t factor = 2;; factor *= 2) {
    std::vector<int64_t> sizes = {least_};
    for (int64_t size = factor; 4 * size < 3 * greatest_; size *= factor) {
      if (4 * size > 5 * least_ && !SharesEntry(sizes.back(), size)) sizes.push_back(size);
    }
    if (greatest_ > least_) sizes.push_back(greatest_);
    if (!seconds_ || sizes.size() <= 2 ||
        each * static_cast<double>(sizes.size()) <= kAnchorsShare * *seconds_)
      return sizes;
  }
}

// `share` is the anchor's part of the time that the anchors have left.
std::optional<double> LayerCover::BudgetOfAnchor(double share) const {
  if (!seconds_) return std::nullopt;
  const double left = kAnchorsShare * *seconds_ - (jobs_.Now() - started_);
  // The first anchor has no other to learn from, and a layer that is slow to set up needs one.
  return std::max(left * share, points_.empty() ? left / 4 : 0.0);
}

absl::Status LayerCover::TuneAnchors() {
  std::vector<int64_t> sizes = AnchorSizes();
  double weight_left = 0;
  for (const int64_t size : sizes) weight_left += WeightOf(size);
  absl::Status failure;
  std::vector<Point> disturbed;
  size_t ignored = 0;
  std::vector<int64_t> reached;
  for (size_t anchor = 0; anchor < sizes.size(); ++anchor) {
    const int64_t size = sizes[anchor];
    const std::optional<double> budget = BudgetOfAnchor(WeightOf(size) / weight_left);
    weight_left -= WeightOf(size);
    const absl::StatusOr<v1::Query> key = KeyAt(catalog_, layer_, size);
    const absl::StatusOr<v1::Answer> record = key.ok() ? jobs_.Tune(*key, budget) : key.status();
    if (!record.ok()) {
      if (jobs_.IsFatal(record.status())) return record.status();
      failure.Update(record.status());
      // The first anchor also pays for starting the worker, so a timeout there earns a second try.
      if (anchor == 0 && absl::IsDeadlineExceeded(record.status())) {
        sizes.insert(sizes.begin() + 1, size);
        weight_left += WeightOf(size);
      }
      continue;
    }
    reached.push_back(size);
    (IsProvisional(*record) ? disturbed : points_)
        .push_back({.size = size,
                    .winner = {.written_for = size, .tiling = record->tiling()},
                    .time_us = record->time_us()});
    ignored += record->search().entry_ignored() ? 1 : 0;
    CopyKey(*record, result_);
    *result_.mutable_provenance() = record->provenance();
  }
  // A few disturbed anchors are left out, since the sizes in between are tried anyway.
  if (2 * disturbed.size() > points_.size()) result_.mutable_search()->set_device_busy(true);
  if (points_.empty()) points_ = std::move(disturbed);
  if (points_.empty()) return failure;
  // Beyond the anchors that were reached, nothing shows that a winner even beats the default.
  least_ = reached.front();
  greatest_ = reached.back();
  if (ignored == points_.size()) result_.mutable_search()->set_entry_ignored(true);
  return absl::OkStatus();
}

bool LayerCover::SharesEntry(int64_t a, int64_t b) const {
  return a == b || kind_->ShareTiling(layer_.KeyAt(a).problem(), layer_.KeyAt(b).problem());
}

// What may be lost in a gap, times the gap's width in doublings and as a share of all sizes.
double LayerCover::RegretOfGap(size_t gap) const {
  const Point& low = points_[gap];
  const Point& high = points_[gap + 1];
  const int64_t middle = Between(low.size, high.size);
  if (low.is_closed || SharesEntry(low.size, middle) || SharesEntry(middle, high.size)) return 0;
  double loss = kUntriedRegret;
  if (low.loss_of_next || high.loss_of_previous)
    loss = std::min(low.loss_of_next.value_or(HUGE_VAL), high.loss_of_previous.value_or(HUGE_VAL));
  if (loss <= kEqual) return 0;
  const auto width = static_cast<double>(high.size - low.size);
  return std::min(loss, 2 * kUntriedRegret) *
         (std::log2(1 + width / static_cast<double>(low.size)) +
          8 * width / static_cast<double>(greatest_ - least_));
}

// The middle of a gap, or just past the boundary of a tile where the lower winner's cost steps up.
int64_t LayerCover::SizeToTry(size_t gap) const {
  const Point& low = points_[gap];
  const int64_t high = points_[gap + 1].size;
  int64_t chosen = Between(low.size, high);
  if (low.winner.tiling.has_knobs() || kind_->reads_tilings_at_start()) return chosen;
  double steepest = kStep;
  std::optional<double> before;
  for (int64_t size = low.size; size < std::min(high, low.size + kMostScanned); ++size) {
    const std::unique_ptr<Space> space = SpaceAt(catalog_, layer_, size);
    const v1::Tiling tiling = low.winner.At(layer_, size);
    if (space == nullptr || !space->IsLegal(tiling)) return size > low.size ? size : chosen;
    const double cost = space->PriorCost(tiling) / static_cast<double>(size);
    if (before && cost / *before > steepest) {
      steepest = cost / *before;
      chosen = size;
    }
    before = cost;
  }
  return chosen;
}

absl::Status LayerCover::TryGap(size_t gap, double seconds_left) {
  const int64_t size = SizeToTry(gap);
  const std::unique_ptr<Space> space = SpaceAt(catalog_, layer_, size);
  const double launch_seconds = 1e-6 * points_[gap + 1].time_us * static_cast<double>(size) /
                                static_cast<double>(points_[gap + 1].size);
  const double wanted =
      kind_->reads_tilings_at_start()
          ? kind_->least_seconds()
          : std::max(kShortestComparison, kLaunchesInAComparison * launch_seconds);
  points_[gap].is_closed = true;
  // A quarter of the usual time still compares the two neighbours.
  if (space == nullptr || seconds_left < wanted / 4) return absl::OkStatus();

  // The gap's own two winners come first, and then those of the points beyond them.
  std::vector<Winner> winners = {points_[gap].winner, points_[gap + 1].winner};
  if (gap > 0) winners.push_back(points_[gap - 1].winner);
  if (gap + 2 < points_.size()) winners.push_back(points_[gap + 2].winner);
  std::vector<v1::Tiling> contenders;
  contenders.reserve(winners.size());
  for (const Winner& winner : winners) contenders.push_back(winner.At(layer_, size));
  // A user's kernel may have to compile first, which only an open budget allows for.
  const bool is_open = !seconds_ && contenders.front().has_knobs();
  const absl::StatusOr<std::vector<v1::Trial>> trials = jobs_.Compare(
      layer_.KeyAt(size), contenders,
      is_open ? std::nullopt
              : std::optional(std::min(wanted, std::max(seconds_left / 2, wanted / 4))));
  if (!trials.ok()) return jobs_.IsFatal(trials.status()) ? trials.status() : absl::OkStatus();
  const auto latest = LatestTrials(*trials);
  if (latest.empty()) return absl::OkStatus();

  const v1::Trial* best = nullptr;
  for (const v1::Trial& trial : *trials) {
    const auto found = latest.find(IdentityOf(trial.tiling()));
    if (found != latest.end() && (best == nullptr || found->second->time_us() < best->time_us()))
      best = found->second;
  }
  std::vector<double> losses;
  for (const v1::Tiling& contender : contenders) {
    const auto found = latest.find(IdentityOf(contender));
    losses.push_back(found == latest.end() ? HUGE_VAL
                                           : std::log(found->second->time_us() / best->time_us()));
  }
  // A neighbour's winner stays if it is about as good, which keeps the table short.
  size_t kept = losses[1] < losses[0] ? 1 : 0;
  if (losses[kept] > kEqual) kept = std::ranges::min_element(losses) - losses.begin();
  const bool keeps = losses[kept] <= kEqual;
  const double own_loss = keeps ? losses[kept] : 0;
  points_[gap].is_closed = false;
  points_[gap].loss_of_next.reset();
  points_[gap + 1].loss_of_previous.reset();
  points_.insert(
      points_.begin() + static_cast<ptrdiff_t>(gap) + 1,
      {.size = size,
       .winner = keeps ? winners[kept] : Winner{.written_for = size, .tiling = best->tiling()},
       .time_us = best->time_us(),
       .loss_of_previous = losses[0] - own_loss,
       .loss_of_next = losses[1] - own_loss});
  return absl::OkStatus();
}

// A gap goes whole to a winner that was as good at its other end, or whose rival failed at this
// one's end. It is otherwise cut in the middle.
std::vector<Stretch> LayerCover::Stretches() const {
  std::vector<Stretch> stretches;
  int64_t least = least_;
  for (size_t i = 0; i < points_.size(); ++i) {
    const Point& point = points_[i];
    int64_t greatest = greatest_;
    if (i + 1 < points_.size()) {
      const Point& next = points_[i + 1];
      const bool rises =
          next.loss_of_previous.value_or(HUGE_VAL) <= kEqual || point.loss_of_next == HUGE_VAL;
      const bool falls =
          point.loss_of_next.value_or(HUGE_VAL) <= kEqual || next.loss_of_previous == HUGE_VAL;
      greatest = rises ? next.size - 1 : falls ? point.size : Between(point.size, next.size) - 1;
    }
    stretches.push_back({.least = std::exchange(least, greatest + 1),
                         .greatest = greatest,
                         .winner = point.winner});
  }
  return stretches;
}

}  // namespace tiletune
