// The flags that set fields of requests. Field max_cores is flag --max-cores.
#pragma once

#include <span>

namespace tiletune::cli {

struct FieldFlag {
  const char* field;
  const char* placeholder;  // Empty for a flag without a value.
  const char* help;
  bool required = false;
};

std::span<const FieldFlag> QueryFlags();
std::span<const FieldFlag> MatmulFlags();
std::span<const FieldFlag> SoftmaxFlags();
std::span<const FieldFlag> CommonConstraintFlags();
std::span<const FieldFlag> MatmulConstraintFlags();
std::span<const FieldFlag> SoftmaxConstraintFlags();
std::span<const FieldFlag> FilterFlags();

}  // namespace tiletune::cli
