// Chooses the candidates among a kernel's points, of which there may be far too many to list.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "absl/functional/function_ref.h"
#include "library.pb.h"

namespace tiletune::user {

// One choice for each of a kernel's knobs, as an index into the knob's values.
using Point = std::vector<int32_t>;

// Returns the valid ones among some points.
using KeepValid = absl::FunctionRef<std::vector<Point>(std::vector<Point>)>;

// Cuts a list of indices into points.
std::vector<Point> SplitPoints(const Kernel& kernel,
                               const google::protobuf::RepeatedField<int32_t>& indices);

// Whether the kernel has too many points for all to be candidates.
bool IsSampled(const Kernel& kernel);

// All the valid points, or a sample of a few thousand. `start` is valid.
std::vector<Point> ChoosePoints(const Kernel& kernel, const Point& start, KeepValid keep_valid);

// Points that differ from this one in one knob, and some that differ in two. They may be invalid.
std::vector<Point> NeighboursOf(const Kernel& kernel, const Point& point);

}  // namespace tiletune::user
