#pragma once

#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "kernels/space.h"
#include "server/search/guide.h"

namespace tiletune {

// What earlier jobs have found out about a kernel on a target.
struct Experience {
  // Adds one job's search trials on a key. `space` is that key's, and the trials are legal in it.
  void Add(const v1::Query& key, const Space& space, const std::vector<v1::Trial>& trials);
  void Add(const Experience& other);

  std::vector<std::shared_ptr<const Lesson>> lessons;
  // The best few tilings of each lesson, with its problem, in the lessons' order.
  std::vector<std::pair<v1::Problem, v1::Tiling>> leaders;
  std::set<std::string> compiled_variants;
};

SearchShape SearchShapeOf(const v1::Query& key);

}  // namespace tiletune
