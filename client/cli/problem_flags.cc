#include "client/cli/problem_flags.h"

#include <array>

namespace tiletune::cli {

// NOLINTBEGIN(modernize-use-designated-initializers): these read best as tables.

std::span<const FieldFlag> QueryFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"target", "NAME", "A kind of device, such as Ascend910B1 or cpu (default: the daemon's)"},
      {"kernel", "NAME", "The kernel (default: the target's own)"},
      {"kernel_version", "VERSION", "Results of this version (default: the device's)"},
      {"cache_mode", "MODE", "cold (default) or warm weights"},
  });
  return kFlags;
}

std::span<const FieldFlag> CommonConstraintFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"max_cores", "N", "The most cores to use"},
      {"double_buffer", "on|off", "Require or forbid double buffering"},
      {"max_workspace_bytes", "SIZE", "The most memory for shared partial results"},
      {"deterministic", "", "Require the same bits on every run"},
  });
  return kFlags;
}

std::span<const FieldFlag> FilterFlags() {
  static constexpr auto kFlags = std::to_array<FieldFlag>({
      {"target", "NAME", "Only this target"},
      {"kernel", "NAME", "Only this kernel"},
      {"kernel_version", "VERSION", "Only this version"},
      {"op", "OP", "Only this operator, such as matmul"},
  });
  return kFlags;
}

// NOLINTEND(modernize-use-designated-initializers)

}  // namespace tiletune::cli
