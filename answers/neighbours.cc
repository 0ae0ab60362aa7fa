#include "answers/neighbours.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/fingerprint.h"
#include "ops/key.h"
#include "ops/operator.h"

namespace tiletune {
namespace {

// What a difference other than in size adds to the distance, in doublings. Each is small enough to
// leave room for some difference in size, and they rise with how much they can change the best
// tiling.
constexpr double kOtherDetails = 0.1;
constexpr double kOtherVersion = 0.2;
constexpr double kOtherTarget = 0.5;

// Sizes within an eighth of a doubling, 9%, of each other count as one. That bounds how many
// records a search for neighbours has to look at.
constexpr float kStepsInADoubling = 8;

}  // namespace

std::pair<std::string, Neighbours::Place> Neighbours::Locate(const v1::Query& key) {
  ProblemPlace place = OperatorOf(key.problem()).PlaceOf(key.problem());
  v1::Query family;
  *family.mutable_problem() = std::move(place.family);
  *family.mutable_constraints() = key.constraints();
  family.set_cache_mode(key.cache_mode());
  family.set_kernel(key.kernel());
  return {IdentityOf(family),
          {.sizes = place.sizes,
           .details = place.details,
           .version = static_cast<uint32_t>(Fingerprint(key.kernel_version()))}};
}

void Neighbours::Add(const v1::Query& key, size_t record, Rank rank) {
  const auto [family, place] = Locate(key);
  Entry entry = {.place = place, .record = record, .rank = rank};
  const auto& sizes = entry.place.sizes;
  std::vector<Entry>& cell = CellOf(family, key.target(), place);
  const auto twin = std::ranges::find_if(cell, [&](const Entry& other) {
    return other.place.details == entry.place.details &&
           other.place.version == entry.place.version &&
           std::ranges::equal(other.place.sizes, sizes, [](float a, float b) {
             return static_cast<int>(a * kStepsInADoubling) ==
                    static_cast<int>(b * kStepsInADoubling);
           });
  });
  if (twin == cell.end()) return cell.push_back(std::move(entry));
  if (twin->rank < rank) {
    entry.hidden = std::move(twin->hidden);
    std::swap(*twin, entry);
  }
  if (entry.record != twin->record) twin->hidden.push_back(entry.record);
}

std::vector<size_t> Neighbours::Remove(const v1::Query& key, size_t record) {
  const auto [family, place] = Locate(key);
  std::vector<Entry>& cell = CellOf(family, key.target(), place);
  const auto entry = std::ranges::find(cell, record, &Entry::record);
  if (entry == cell.end()) return {};
  std::vector<size_t> hidden = std::move(entry->hidden);
  cell.erase(entry);
  return hidden;
}

std::vector<Neighbours::Entry>& Neighbours::CellOf(const std::string& family,
                                                   const std::string& target, const Place& place) {
  const auto& sizes = place.sizes;
  return families_[family][target][{static_cast<int>(sizes[0]), static_cast<int>(sizes[1]),
                                    static_cast<int>(sizes[2])}];
}

void Neighbours::FindIn(const Cells& cells, const Place& place, double reach, double penalty,
                        std::vector<Match>& matches) {
  const auto low = [&](int axis) { return static_cast<int>(place.sizes[axis] - reach); };
  const auto high = [&](int axis) { return static_cast<int>(place.sizes[axis] + reach); };
  const auto search = [&](const Octaves& octaves) {
    const auto cell = cells.find(octaves);
    if (cell == cells.end()) return;
    for (const Entry& entry : cell->second) {
      double distance = penalty + (entry.place.details == place.details ? 0 : kOtherDetails) +
                        (entry.place.version == place.version ? 0 : kOtherVersion);
      for (size_t axis = 0; axis < place.sizes.size(); ++axis) {
        distance += std::abs(entry.place.sizes[axis] - place.sizes[axis]);
      }
      if (distance <= reach)
        matches.push_back({.distance = distance, .rank = entry.rank, .record = entry.record});
    }
  };
  for (int x = low(0); x <= high(0); ++x) {
    for (int y = low(1); y <= high(1); ++y) {
      for (int z = low(2); z <= high(2); ++z) search({x, y, z});
    }
  }
}

std::vector<Neighbours::Match> Neighbours::Find(const v1::Query& key, double reach,
                                                bool any_target) const {
  std::vector<Match> matches;
  const auto [family_name, place] = Locate(key);
  const auto family = families_.find(family_name);
  if (family == families_.end()) return matches;
  for (const auto& [target, cells] : family->second) {
    if (target != key.target() && !any_target) continue;
    FindIn(cells, place, reach, target == key.target() ? 0 : kOtherTarget, matches);
  }
  std::ranges::sort(matches, [](const Match& a, const Match& b) {
    return std::tie(a.distance, b.rank) < std::tie(b.distance, a.rank);
  });
  return matches;
}

}  // namespace tiletune
