// The flags that set fields of requests, whatever the operator. Each operator has its own as well.
#pragma once

#include <span>

#include "api/field_flag.h"

namespace tiletune::cli {

std::span<const FieldFlag> QueryFlags();
std::span<const FieldFlag> CommonConstraintFlags();
std::span<const FieldFlag> FilterFlags();

}  // namespace tiletune::cli
