#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "ops/table.h"

namespace tiletune {

// The value of SweepRequest.cover that lets each operator choose the size.
inline constexpr const char* kAutomaticCover = "auto";

// Keys that get one table, or a single key that no other shares a layer with.
struct KeyGroup {
  std::optional<Layer> layer;  // Nothing for a single key.
  int64_t least = 0, greatest = 0;
  std::vector<size_t> members;  // The places of the keys.
};

// Groups distinct canonical keys into layers along the named size, or with kAutomaticCover along
// each operator's varying sizes in turn.
absl::StatusOr<std::vector<KeyGroup>> GroupIntoLayers(const std::vector<v1::Query>& keys,
                                                      absl::string_view cover);

}  // namespace tiletune
