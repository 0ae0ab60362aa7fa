#include "server/lookup/neighbours.h"

#include <algorithm>
#include <cmath>

#include "base/fingerprint.h"
#include "ops/key.h"
#include "ops/softmax/shape.h"

namespace tiletune {
namespace {

constexpr double kOtherEpilogue = 0.1;
constexpr double kOtherVersion = 0.2;
constexpr double kOtherTarget = 0.5;

constexpr float kCellsInAnOctave = 8;

std::string FamilyOf(const v1::Query& key) {
  v1::Query family;
  *family.mutable_constraints() = key.constraints();
  family.set_cache_mode(key.cache_mode());
  family.set_kernel(key.kernel());
  if (key.problem().has_matmul()) {
    const v1::Matmul& matmul = key.problem().matmul();
    v1::Matmul& kind = *family.mutable_problem()->mutable_matmul();
    kind.set_dtype(matmul.dtype());
    kind.set_trans_a(matmul.trans_a());
    kind.set_trans_b(matmul.trans_b());
    kind.set_shared_b(matmul.shared_b());
    kind.set_b_format(matmul.b_format());
  } else {
    v1::Softmax& kind = *family.mutable_problem()->mutable_softmax();
    kind.set_dtype(key.problem().softmax().dtype());
    kind.set_axis(key.problem().softmax().shape_size());  // Rows and columns have other templates.
  }
  return IdentityOf(family);
}

float Doublings(int64_t size) { return std::log2(static_cast<float>(size)); }

}  // namespace

Neighbours::Place Neighbours::PlaceOf(const v1::Query& key) {
  const auto version = static_cast<uint32_t>(Fingerprint(key.kernel_version()));
  if (key.problem().has_softmax()) {
    const SoftmaxShape shape(key.problem().softmax());
    return {.sizes = {Doublings(shape.a1) / 2, Doublings(shape.r), Doublings(shape.a0), 0},
            .epilogue = static_cast<uint32_t>(shape.out_dtype),
            .version = version};
  }
  const v1::Matmul& matmul = key.problem().matmul();
  const int strided = matmul.has_lda() || matmul.has_ldb() || matmul.has_ldc() ? 1 : 0;
  return {.sizes = {Doublings(matmul.m()), Doublings(matmul.n()), Doublings(matmul.k()),
                    Doublings(matmul.batch()) / 2},
          .epilogue = static_cast<uint32_t>(matmul.out_dtype() << 12 | matmul.bias_dtype() << 8 |
                                            matmul.activation() << 4 | strided),
          .version = version};
}

void Neighbours::Add(const v1::Query& key, size_t record, std::pair<int64_t, uint64_t> rank) {
  const Entry entry = {.place = PlaceOf(key), .record = record, .rank = rank};
  const auto& sizes = entry.place.sizes;
  std::vector<Entry>& cell = families_[FamilyOf(key)][key.target()][{
      static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2])}];
  const auto twin = std::ranges::find_if(cell, [&](const Entry& other) {
    return other.place.epilogue == entry.place.epilogue &&
           other.place.version == entry.place.version &&
           std::ranges::equal(other.place.sizes, sizes, [](float a, float b) {
             return static_cast<int>(a * kCellsInAnOctave) ==
                    static_cast<int>(b * kCellsInAnOctave);
           });
  });
  if (twin == cell.end()) {
    cell.push_back(entry);
  } else if (twin->rank < rank) {
    *twin = entry;
  }
}

void Neighbours::FindIn(const Cells& cells, const Place& place, double reach, double penalty,
                        std::vector<Match>& matches) {
  const auto low = [&](int axis) { return static_cast<int>(place.sizes[axis] - reach); };
  const auto high = [&](int axis) { return static_cast<int>(place.sizes[axis] + reach); };
  const auto search = [&](const Octaves& octaves) {
    const auto cell = cells.find(octaves);
    if (cell == cells.end()) return;
    for (const Entry& entry : cell->second) {
      double distance = penalty + (entry.place.epilogue == place.epilogue ? 0 : kOtherEpilogue) +
                        (entry.place.version == place.version ? 0 : kOtherVersion);
      for (size_t axis = 0; axis < place.sizes.size(); ++axis) {
        distance += std::abs(entry.place.sizes[axis] - place.sizes[axis]);
      }
      if (distance <= reach) matches.push_back({.distance = distance, .record = entry.record});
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
  const auto family = families_.find(FamilyOf(key));
  if (family == families_.end()) return matches;
  const Place place = PlaceOf(key);
  for (const auto& [target, cells] : family->second) {
    if (target != key.target() && !any_target) continue;
    FindIn(cells, place, reach, target == key.target() ? 0 : kOtherTarget, matches);
  }
  std::ranges::sort(matches, {},
                    [](const Match& match) { return std::pair(match.distance, match.record); });
  return matches;
}

}  // namespace tiletune
