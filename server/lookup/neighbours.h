#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Finds the records whose keys are near another, in time that does not grow with their number.
//
// Two keys are comparable if they differ only in sizes, epilogue, kernel version or target. Their
// distance is the number of doublings between their sizes, a batch or a count of softmax rows
// counting half, plus a little for each other difference.
class Neighbours {
 public:
  struct Match {
    double distance;
    size_t record;
  };

  // Of records within 9% of each other in every size, only the one of the highest `rank` is kept.
  void Add(const v1::Query& key, size_t record, std::pair<int64_t, uint64_t> rank);

  // Those within `reach`, nearest first.
  std::vector<Match> Find(const v1::Query& key, double reach, bool any_target) const;

 private:
  struct Place {
    std::array<float, 4> sizes;  // As weighted logarithms.
    uint32_t epilogue;
    uint32_t version;
  };

  struct Entry {
    Place place;
    size_t record;
    std::pair<int64_t, uint64_t> rank;
  };

  using Octaves = std::array<int, 3>;
  using Cells = absl::flat_hash_map<Octaves, std::vector<Entry>>;

  static Place PlaceOf(const v1::Query& key);
  static void FindIn(const Cells& cells, const Place& place, double reach, double penalty,
                     std::vector<Match>& matches);

  // By what must be equal, and then by target.
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, Cells>> families_;
};

}  // namespace tiletune
