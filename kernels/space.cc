#include "kernels/space.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "ops/key.h"

namespace tiletune {

absl::StatusOr<v1::Tiling> Space::Default() const {
  v1::Tiling best;
  // Illegal tilings are ranked too, so that if none is legal the error can say what the nearest
  // breaks.
  std::pair<int, double> best_score = {std::numeric_limits<int>::max(), 0};
  for (const Breadth breadth : {Breadth::kLikely, Breadth::kAll}) {
    Propose(breadth, [&](const v1::Tiling& tiling) {
      if (NeedsProof(tiling)) return;
      const int violations = CountViolations(tiling);
      const std::pair score(violations, violations == 0 ? PriorCost(tiling) : 0.0);
      if (score < best_score) {
        best_score = score;
        best = tiling;
      }
    });
    if (best_score.first == 0) return best;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "no tiling meets the constraints; in the nearest, ", absl::StrJoin(Explain(best), "; ")));
}

absl::StatusOr<std::vector<v1::Tiling>> Space::Candidates() const {
  TT_ASSIGN_OR_RETURN(v1::Tiling default_tiling, Default());
  absl::flat_hash_set<std::string> seen = {IdentityOf(default_tiling)};
  std::vector<v1::Tiling> found;
  std::vector<std::pair<double, size_t>> order;
  Propose(Breadth::kAll, [&](const v1::Tiling& tiling) {
    if (CountViolations(tiling) > 0 || !seen.insert(IdentityOf(tiling)).second) return;
    order.emplace_back(PriorCost(tiling), found.size());
    found.push_back(tiling);
  });
  TT_RETURN_IF_ERROR(Failure());
  std::ranges::sort(order);

  // An algorithm whose best tiling the prior thinks this many times slower has no chance.
  constexpr double kHopeless = 2;
  const double limit = kHopeless * PriorCost(default_tiling);
  absl::flat_hash_set<int> led = {AlgorithmOf(default_tiling)};
  for (auto next = order.begin(), place = next; next != order.end() && next->first < limit;
       ++next) {
    if (led.insert(AlgorithmOf(found[next->second])).second) std::rotate(place++, next, next + 1);
  }

  std::vector<v1::Tiling> ranked;
  ranked.reserve(found.size() + 1);
  ranked.push_back(std::move(default_tiling));
  for (const auto& [cost, index] : order) ranked.push_back(std::move(found[index]));
  return ranked;
}

size_t Space::CountLeaders(const std::vector<v1::Tiling>& candidates) const {
  absl::flat_hash_set<int> led;
  for (const v1::Tiling& tiling : candidates) {
    if (!led.insert(AlgorithmOf(tiling)).second) break;
  }
  return led.size();
}

std::optional<v1::Tiling> Space::Adapt(const v1::Problem& from, const v1::Tiling& tiling) const {
  // Earlier adaptations are closer to the measured tiling, so a later one wins only if the prior
  // thinks it this much faster.
  constexpr double kClearGain = 1.03;
  std::optional<v1::Tiling> best;
  double best_cost = std::numeric_limits<double>::infinity();
  ProposeAdapted(from, tiling, [&](const v1::Tiling& adapted) {
    if (CountViolations(adapted) > 0 || PriorCost(adapted) * kClearGain >= best_cost) return;
    best_cost = PriorCost(adapted);
    best = adapted;
  });
  return best;
}

std::vector<std::string> Space::Explain(const v1::Tiling& tiling) const {
  v1::CheckTilingRequest request;
  *request.mutable_tiling() = tiling;
  const v1::CheckTilingResponse verdict = Judge(request);
  return {verdict.violations().begin(), verdict.violations().end()};
}

v1::CheckTilingResponse Space::Judge(const v1::CheckTilingRequest& request) const {
  Violations violations(Violations::Mode::kExplain);
  v1::CheckTilingRequest known = request;
  known.DiscardUnknownFields();
  violations.Require(known.ByteSizeLong() == request.ByteSizeLong(),
                     "the tiling has a field that this release of tiletune does not know");
  if (request.has_ascend()) {
    CheckLaunch(request.ascend(), request.tiling(), violations);
  } else {
    Check(request.tiling(), violations);
  }
  // A tiling that is given in both forms breaks each rule twice, so repeated messages are dropped.
  absl::flat_hash_set<std::string> seen;
  v1::CheckTilingResponse verdict;
  verdict.set_legal(violations.count() == 0);
  for (const std::string& text : violations.messages()) {
    if (seen.insert(text).second) verdict.add_violations(text);
  }
  for (const std::string& text : violations.warnings()) {
    if (seen.insert(text).second) verdict.add_warnings(text);
  }
  return verdict;
}

void Space::CheckLaunch(const v1::AscendLaunch& /*launch*/, const v1::Tiling& /*tiling*/,
                        Violations& violations) const {
  violations.Require(false, "the ascend form needs an Ascend target");
}

v1::Answer Space::MakeAnswer(const v1::Query& key, v1::Source source,
                             const v1::Tiling& tiling) const {
  v1::Answer answer = tiletune::MakeAnswer(key, source, tiling);
  AddLaunch(answer);
  return answer;
}

absl::Status Space::RequireLegal(const v1::Tiling& tiling) const {
  const std::vector<std::string> violations = Explain(tiling);
  if (violations.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("illegal tiling: ", absl::StrJoin(violations, "; ")));
}

int Space::CountViolations(const v1::Tiling& tiling) const {
  Violations violations(Violations::Mode::kCount);
  Check(tiling, violations);
  return violations.count();
}

}  // namespace tiletune
