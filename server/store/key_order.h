#pragma once

#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune {

// A text by which keys sort as their JSON forms do. Making it takes a few microseconds, where
// Protobuf's JSON printer takes hundreds.
std::string SortTextOf(const v1::Query& key);

}  // namespace tiletune
