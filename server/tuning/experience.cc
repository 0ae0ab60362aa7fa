#include "server/tuning/experience.h"

#include <algorithm>

#include "base/fingerprint.h"
#include "ops/key.h"
#include "ops/operator.h"

namespace tiletune {
namespace {

// The best of fewer trials than this says too little about the problem's best time.
constexpr size_t kFewestTrials = 8;
// An exhaustive job's first trials stand for it, so that learning stays quick.
constexpr size_t kMostTrials = 400;
constexpr size_t kLeadersOfALesson = 3;

}  // namespace

SearchShape SearchShapeOf(const v1::Query& key) {
  ProblemPlace place = OperatorOf(key.problem()).PlaceOf(key.problem());
  v1::Query family;
  *family.mutable_problem() = std::move(place.family);
  family.set_cache_mode(key.cache_mode());
  return {.sizes = place.sizes, .family = static_cast<uint32_t>(Fingerprint(IdentityOf(family)))};
}

void Experience::Add(const v1::Query& key, const Space& space,
                     const std::vector<v1::Trial>& trials) {
  const absl::StatusOr<v1::Tiling> default_tiling = space.Default();
  if (!default_tiling.ok()) return;
  auto lesson = std::make_shared<Lesson>(Lesson{.shape = SearchShapeOf(key)});
  lesson->shape.default_prior = space.PriorCost(*default_tiling);
  std::vector<const v1::Trial*> timed;
  for (const v1::Trial& trial : trials) {
    // A trial that timed out may only have met the end of its job's budget.
    if (trial.stage() != v1::STAGE_SEARCH || trial.outcome() == v1::OUTCOME_DISTURBED ||
        trial.outcome() == v1::OUTCOME_TIMED_OUT || lesson->points.size() == kMostTrials) {
      continue;
    }
    lesson->points.push_back(
        {.features = space.Features(trial.tiling()), .prior = space.PriorCost(trial.tiling())});
    lesson->times.push_back(trial.has_time_us() ? std::optional(trial.time_us()) : std::nullopt);
    if (!trial.has_time_us()) continue;
    timed.push_back(&trial);
    compiled_variants.insert(space.VariantOf(trial.tiling()));
  }
  if (timed.size() < kFewestTrials) return;
  lessons.push_back(std::move(lesson));
  std::ranges::stable_sort(timed, {}, &v1::Trial::time_us);
  for (size_t i = 0; i < kLeadersOfALesson; ++i)
    leaders.emplace_back(key.problem(), timed[i]->tiling());
}

void Experience::Add(const Experience& other) {
  lessons.insert(lessons.end(), other.lessons.begin(), other.lessons.end());
  leaders.insert(leaders.end(), other.leaders.begin(), other.leaders.end());
  compiled_variants.insert(other.compiled_variants.begin(), other.compiled_variants.end());
}

}  // namespace tiletune
