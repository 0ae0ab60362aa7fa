#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tiletune::ascend {

// The vendor's NpuArch numbers. The 910_93 has the architecture of the 910B.
constexpr int kArch910B = 2201;
constexpr int kArch950 = 3510;

// The figures of one kind of NPU. Buffer sizes are for one core, except L2.
struct Soc {
  // The bytes of UB that a kernel may use. On the 910B the vendor's library keeps the top 8 KiB.
  int64_t UsableUbBytes() const;

  // The vendor's name of the chip, which is `name` unless this is a slice of one.
  std::string ChipName() const { return name.substr(0, name.find('/')); }

  // A virtual device with this many of the chip's cube cores, and their share of its other parts.
  // Its name is the chip's with "/Nc" after it, so that the two never share records.
  Soc Slice(int cores) const;

  std::string name;
  int arch = 0;
  int cube_cores = 0;
  int vector_cores = 0;
  int mhz = 0;
  int64_t l0a_bytes = 0, l0b_bytes = 0, l0c_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t ub_bytes = 0;
  int64_t bias_table_bytes = 0;
  int64_t l2_bytes = 0;  // L2 is shared by the whole chip.
  // Bytes that each cube core moves in a cycle: from memory, from L2, and from L1 to L0A and L0B.
  int memory_rate = 0, l2_rate = 0, l0a_rate = 0, l0b_rate = 0;
};

// Finds a SoC in the built-in table by its full name, in any letter case. The name may be that of a
// slice, such as "Ascend910B1/5c".
absl::StatusOr<Soc> FindSoc(absl::string_view name);

// Finds a SoC by name, and gives a part that is newer than the built-in table the figures of
// another part of its family. Use only for a real device, whose runtime then corrects the figures.
absl::StatusOr<Soc> FindSocOrSibling(absl::string_view name);

}  // namespace tiletune::ascend
