#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune::ascend {

// The vendor's NpuArch. The 910_93 has the 910B's.
constexpr int kArch910B = 2201;
constexpr int kArch950 = 3510;

// A kind of NPU. Buffers are those of one core.
struct Soc {
  // The 910B's library keeps the top of UB for itself.
  int64_t UsableUbBytes() const;

  std::string name;
  int arch = 0;
  int cube_cores = 0;
  int vector_cores = 0;
  int mhz = 0;
  int64_t l0a_bytes = 0, l0b_bytes = 0, l0c_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t ub_bytes = 0;
  int64_t bias_table_bytes = 0;
  int64_t l2_bytes = 0;  // Of the whole chip.
  // Bytes in a cycle for each cube core: from memory, from L2, and from L1 to each L0.
  int memory_rate = 0, l2_rate = 0, l0a_rate = 0, l0b_rate = 0;
};

// By name, in any letter case.
absl::StatusOr<Soc> FindSoc(absl::string_view name);

// For a real device, whose runtime then corrects the figures: a part that is newer than the table
// starts from another of its family.
absl::StatusOr<Soc> FindSocOrSibling(absl::string_view name);

}  // namespace tiletune::ascend
