#include "server/tuning/candidates.h"

#include <algorithm>
#include <utility>

#include "ops/key.h"

namespace tiletune {
namespace {

// The best tilings of this many near lessons become candidates, since a sampled space may lack
// them.
constexpr size_t kMostLeadersAdopted = 24;
// The guide knows nothing of overflows, so it is asked for this many more points than are needed.
constexpr size_t kSpareGuidedPoints = 16;

}  // namespace

Candidates::Candidates(const JobSettings& settings, const Space& space,
                       std::vector<v1::Tiling> ranked, const v1::Tiling& baseline,
                       int compiled_at_once)
    : settings_(settings),
      space_(space),
      compiled_at_once_(compiled_at_once),
      guard_(points_, /*has_variants=*/compiled_at_once > 0, settings.seed) {
  const std::vector leaders(ranked.begin(),
                            ranked.begin() + static_cast<ptrdiff_t>(space.CountLeaders(ranked)));
  for (v1::Tiling& tiling : ranked) Add(std::move(tiling));
  const std::optional<v1::Tiling> served =
      settings.stored ? settings.stored->tiling() : settings.borrowed;
  if (served && IdentityOf(*served) != IdentityOf(baseline)) stored_ = AddToOpening(*served);
  for (const v1::Tiling& tiling : space.Listed()) {
    if (const std::optional<size_t> index = AddToOpening(tiling)) listed_.insert(*index);
  }
  for (const v1::Tiling& tiling : settings.seeds) AddToOpening(tiling);
  // The first leader is the default, which a job with another baseline has not tried yet.
  for (const v1::Tiling& tiling : leaders) AddToOpening(tiling);

  Learn(leaders.front());
  MakePoints();
  search_ = std::make_unique<Search>(points_, settings.seed, compiled_at_once);
}

void Candidates::Learn(const v1::Tiling& default_tiling) {
  const Experience& experience = settings_.experience;
  if (experience.lessons.empty()) return;
  SearchShape shape = SearchShapeOf(settings_.key);
  shape.default_prior = space_.PriorCost(default_tiling);
  std::vector<std::shared_ptr<const Lesson>> lessons = experience.lessons;
  std::erase_if(lessons, [features = space_.Features(default_tiling).size()](const auto& lesson) {
    return lesson->points.front().features.size() != features;
  });
  guide_ = Guide::Create(lessons, shape, settings_.seed);
  if (guide_ == nullptr) return;
  for (size_t i = 0; i < std::min(experience.leaders.size(), kMostLeadersAdopted); ++i) {
    const auto& [problem, tiling] = experience.leaders[i];
    v1::Query neighbour = settings_.key;
    *neighbour.mutable_problem() = problem;
    if (SearchShapeOf(neighbour).family != shape.family) continue;
    if (std::optional<v1::Tiling> adapted = space_.Adapt(problem, tiling)) Add(*std::move(adapted));
  }
}

// Describes the candidates that were added since the last call.
void Candidates::MakePoints() {
  for (size_t i = points_.size(); i < tilings_.size(); ++i) {
    const std::string variant = compiled_at_once_ > 0 ? space_.VariantOf(tilings_[i]) : "";
    points_.push_back(
        {.features = space_.Features(tilings_[i]),
         .prior = space_.PriorCost(tilings_[i]),
         .variant = variant_numbers_.emplace(variant, variant_numbers_.size()).first->second});
    if (guide_ != nullptr)
      points_.back().prior =
          guide_->Add(points_.back(), settings_.experience.compiled_variants.contains(variant));
  }
  tried_.resize(tilings_.size());
}

void Candidates::AddNeighboursOfBest() {
  const std::optional<size_t> best = std::exchange(new_best_, std::nullopt);
  if (!best) return;
  for (v1::Tiling& tiling : space_.UnlistedNeighbours(tilings_[*best])) Add(std::move(tiling));
  if (points_.size() == tilings_.size()) return;
  MakePoints();
  search_->Extend(points_);
  UpdateChances();
}

void Candidates::UpdateChances() {
  chances_ = guard_.Chances(tried_, /*gives_up=*/!settings_.exhaustive);
  search_->SetChances(chances_);
}

// The guide's next points whose chance to fit is above `least_chance`.
std::vector<size_t> Candidates::GuidedPoints(size_t count, double least_chance) {
  if (guide_ == nullptr) return {};
  if (chances_.empty()) return guide_->Next(count);
  std::vector<size_t> points = guide_->Next(count + kSpareGuidedPoints);
  std::erase_if(points, [&](size_t point) { return chances_[point] <= least_chance; });
  points.resize(std::min(points.size(), count));
  return points;
}

std::vector<v1::Tiling> Candidates::CompiledWith(const v1::Tiling& next) {
  const std::optional<size_t> index = IndexOf(next);
  std::vector<v1::Tiling> tilings;
  if (compiled_at_once_ == 0 || !index) return tilings;
  std::vector<size_t> planned(opening_.begin(), opening_.end());
  std::ranges::copy(GuidedPoints(compiled_at_once_, kLeastChanceAhead),
                    std::back_inserter(planned));
  for (const size_t other : search_->CompileWith(*index, planned)) {
    guard_.NoteCompile(other);
    tilings.push_back(tilings_[other]);
  }
  return tilings;
}

const v1::Tiling* Candidates::Next(const Contender& baseline) {
  while (!opening_.empty() && tried_[opening_.front()]) opening_.pop_front();
  if (!opening_.empty()) return &tilings_[opening_.front()];
  if (!std::exchange(recalled_, true)) RecallHistory(baseline);
  if (settings_.most_candidates > 0 && reported_ >= settings_.most_candidates) return nullptr;
  if (guide_ != nullptr && settings_.may_settle && guide_->is_settled()) return nullptr;
  if (const std::vector<size_t> next = GuidedPoints(1, 0); !next.empty()) return &tilings_[next[0]];
  AddNeighboursOfBest();
  if (search_->converged() && !settings_.exhaustive) return nullptr;
  const std::optional<size_t> next = search_->Next();
  return next ? &tilings_[*next] : nullptr;
}

bool Candidates::Report(const Contender& screened) {
  const std::optional<size_t> index = IndexOf(screened.tiling);
  if (!index) return false;
  if (!listed_.contains(*index)) variants_tried_.insert(points_[*index].variant);
  if (!screened.failed && !screened.disturbed && screened.time_us < best_us_) {
    best_us_ = screened.time_us;
    new_best_ = index;
  }
  // The search must hear of each candidate, to move on. A disturbed one goes in as failed, since
  // its time is unknown.
  Tell(*index,
       screened.failed || screened.disturbed ? std::nullopt : std::optional(screened.time_us),
       screened.failure);
  UpdateChances();
  return true;
}

void Candidates::Tell(size_t index, std::optional<double> time_us, absl::string_view failure) {
  tried_[index] = true;
  ++reported_;
  if (const std::optional<Overflow> overflow = OverflowIn(failure)) {
    // As a failure, an overflow would turn the search away from the fast candidates beside it.
    guard_.NoteOverflow(index, *overflow, /*was_chosen=*/recalled_);
    search_->Exclude(index);
  } else {
    if (time_us) guard_.NoteFit(index);
    search_->Report(index, time_us);
  }
  if (guide_ != nullptr) guide_->Report(index, time_us);
}

bool Candidates::IsListed(const v1::Tiling& tiling) const {
  const std::optional<size_t> index = IndexOf(tiling);
  return index && listed_.contains(*index);
}

std::optional<size_t> Candidates::IndexOf(const v1::Tiling& tiling) const {
  const auto found = index_of_.find(IdentityOf(tiling));
  return found == index_of_.end() ? std::nullopt : std::optional(found->second);
}

// The default comes first, and is exempt from the memory cap: the job was admitted with it.
std::optional<size_t> Candidates::Add(v1::Tiling tiling) {
  if (!tilings_.empty() && space_.WorkspaceBytes(tiling) > settings_.max_workspace_bytes)
    return std::nullopt;
  const auto [entry, is_new] = index_of_.emplace(IdentityOf(tiling), tilings_.size());
  if (is_new) tilings_.push_back(std::move(tiling));
  return entry->second;
}

std::optional<size_t> Candidates::AddToOpening(const v1::Tiling& tiling) {
  const std::optional<size_t> index = space_.Explain(tiling).empty() ? Add(tiling) : std::nullopt;
  if (index) opening_.push_back(*index);
  return index;
}

// Tells the search what earlier jobs found. The device's speed may have drifted since, so each
// job's times are scaled by how the baseline, with which every job opens, ran then and runs now.
void Candidates::RecallHistory(const Contender& baseline) {
  if (baseline.failed || baseline.disturbed) return;
  const std::string baseline_identity = IdentityOf(baseline.tiling);
  std::optional<double> scale;
  for (const v1::Trial& trial : settings_.history) {
    if (trial.stage() != v1::STAGE_SEARCH) continue;
    if (trial.has_time_us() && IdentityOf(trial.tiling()) == baseline_identity) {
      scale = baseline.time_us / trial.time_us();
    }
    const std::optional<size_t> index = IndexOf(trial.tiling());
    // A tiling that was disturbed is tried again, as is one that timed out, since its job's budget
    // may simply have ended.
    if (!scale || !index || tried_[*index] || trial.outcome() == v1::OUTCOME_TIMED_OUT ||
        trial.outcome() == v1::OUTCOME_DISTURBED)
      continue;
    Tell(*index, trial.has_time_us() ? std::optional(trial.time_us() * *scale) : std::nullopt,
         trial.detail());
  }
  UpdateChances();
}

}  // namespace tiletune
