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
// Two keys are comparable if their problems are of one family (see Operator::PlaceOf), and they
// have the same kernel, constraints and cache mode. Their distance is the number of doublings
// between their sizes, plus a little for other details, another kernel version or another target.
class Neighbours {
 public:
  // Decides between records that are equally near, so that the order of adding them does not.
  using Rank = std::pair<int64_t, uint64_t>;

  struct Match {
    double distance;
    Rank rank;
    size_t record;
  };

  // Of records within 9% of each other in every size, only the one of the highest `rank` is kept.
  void Add(const v1::Query& key, size_t record, Rank rank);

  // Takes a record out. Returns the records that Add had left out in its favour, which the caller
  // adds again if they still exist.
  std::vector<size_t> Remove(const v1::Query& key, size_t record);

  // The records within `reach` of a key, nearest first.
  std::vector<Match> Find(const v1::Query& key, double reach, bool any_target) const;

 private:
  struct Place {
    std::array<float, 4> sizes;  // The problem's sizes, as ProblemPlace gives them.
    uint32_t details;
    uint32_t version;
  };

  struct Entry {
    Place place;
    size_t record;
    Rank rank;
    std::vector<size_t> hidden;  // The records of lower rank that this entry's record stands for.
  };

  using Octaves = std::array<int, 3>;
  using Cells = absl::flat_hash_map<Octaves, std::vector<Entry>>;

  // The identity of the keys that are comparable with this one, and its place among them.
  static std::pair<std::string, Place> Locate(const v1::Query& key);
  std::vector<Entry>& CellOf(const std::string& family, const std::string& target,
                             const Place& place);
  static void FindIn(const Cells& cells, const Place& place, double reach, double penalty,
                     std::vector<Match>& matches);

  // The records of each set of comparable keys, by target.
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, Cells>> families_;
};

}  // namespace tiletune
