#include "kernels/ascend/model/soc.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"

namespace tiletune::ascend {
namespace {

struct Part {
  const char* name;
  int arch;
  int cube_cores;
  int mhz;
  int l2_mib;
  int memory_rate;
};

// The supported parts, with their figures from the platform files of the CANN 9.1 runtime.
// NOLINTBEGIN(modernize-use-designated-initializers): this reads best as a table.
constexpr auto kParts = std::to_array<Part>({
    {"Ascend910B1", 2201, 24, 1850, 192, 32},       {"Ascend910B2", 2201, 24, 1800, 192, 32},
    {"Ascend910B2C", 2201, 24, 1800, 192, 32},      {"Ascend910B3", 2201, 20, 1800, 192, 32},
    {"Ascend910B4", 2201, 20, 1500, 96, 32},        {"Ascend910B4-1", 2201, 20, 1500, 168, 32},
    {"Ascend910_9362", 2201, 20, 1500, 168, 32},    {"Ascend910_9363", 2201, 20, 1500, 168, 32},
    {"Ascend910_9372", 2201, 20, 1800, 192, 32},    {"Ascend910_9381", 2201, 24, 1800, 192, 32},
    {"Ascend910_9382", 2201, 24, 1800, 192, 32},    {"Ascend910_9391", 2201, 24, 1850, 192, 32},
    {"Ascend910_9392", 2201, 24, 1850, 192, 32},    {"Ascend950DT_950x", 3510, 8, 1650, 32, 19},
    {"Ascend950DT_950y", 3510, 8, 1650, 32, 14},    {"Ascend950DT_9571", 3510, 28, 1650, 128, 80},
    {"Ascend950DT_9572", 3510, 28, 1650, 128, 80},  {"Ascend950DT_9573", 3510, 28, 1650, 112, 70},
    {"Ascend950DT_9574", 3510, 28, 1650, 112, 70},  {"Ascend950DT_9575", 3510, 28, 1650, 128, 61},
    {"Ascend950DT_9576", 3510, 28, 1650, 128, 61},  {"Ascend950DT_9577", 3510, 28, 1650, 112, 54},
    {"Ascend950DT_9578", 3510, 28, 1650, 112, 54},  {"Ascend950DT_9581", 3510, 32, 1650, 128, 80},
    {"Ascend950DT_9581x", 3510, 32, 1650, 128, 80}, {"Ascend950DT_9582", 3510, 32, 1650, 128, 80},
    {"Ascend950DT_9582x", 3510, 32, 1650, 128, 80}, {"Ascend950DT_9583", 3510, 32, 1650, 112, 70},
    {"Ascend950DT_9584", 3510, 32, 1650, 112, 70},  {"Ascend950DT_9585", 3510, 32, 1650, 128, 61},
    {"Ascend950DT_9586", 3510, 32, 1650, 128, 61},  {"Ascend950DT_9587", 3510, 32, 1650, 112, 54},
    {"Ascend950DT_9588", 3510, 32, 1650, 112, 54},  {"Ascend950DT_9591", 3510, 36, 1800, 128, 80},
    {"Ascend950DT_9592", 3510, 36, 1800, 128, 80},  {"Ascend950DT_9595", 3510, 36, 1800, 128, 61},
    {"Ascend950DT_9596", 3510, 36, 1800, 128, 61},  {"Ascend950DT_95A1", 3510, 36, 1800, 128, 80},
    {"Ascend950DT_95A2", 3510, 36, 1800, 128, 80},  {"Ascend950PR_950z", 3510, 4, 1650, 16, 4},
    {"Ascend950PR_9579", 3510, 28, 1650, 128, 31},  {"Ascend950PR_957b", 3510, 28, 1650, 112, 27},
    {"Ascend950PR_957bx", 3510, 28, 1650, 112, 27}, {"Ascend950PR_957c", 3510, 28, 1650, 112, 27},
    {"Ascend950PR_957d", 3510, 28, 1650, 96, 23},   {"Ascend950PR_9589", 3510, 32, 1650, 128, 31},
    {"Ascend950PR_958b", 3510, 32, 1650, 112, 27},  {"Ascend950PR_9599", 3510, 36, 1800, 128, 31},
});
// NOLINTEND(modernize-use-designated-initializers)

// Completes a part with the figures that the platform files give for its whole architecture.
Soc Describe(const Part& part) {
  const bool is_910b = part.arch == kArch910B;
  return {.name = part.name,
          .arch = part.arch,
          .cube_cores = part.cube_cores,
          .vector_cores = 2 * part.cube_cores,
          .mhz = part.mhz,
          .l0a_bytes = 64 * kKiB,
          .l0b_bytes = 64 * kKiB,
          .l0c_bytes = (is_910b ? 128 : 256) * kKiB,
          .l1_bytes = 512 * kKiB,
          .ub_bytes = (is_910b ? 192 : 248) * kKiB,
          .bias_table_bytes = (is_910b ? 1 : 4) * kKiB,
          .l2_bytes = part.l2_mib * kMiB,
          .memory_rate = part.memory_rate,
          .l2_rate = is_910b ? 110 : 100,
          .l0a_rate = is_910b ? 512 : 256,
          .l0b_rate = 256};
}

}  // namespace

int64_t Soc::UsableUbBytes() const { return ub_bytes - (arch == kArch910B ? 8 * kKiB : 0); }

Soc Soc::Slice(int cores) const {
  Soc slice = *this;
  slice.name = absl::StrCat(ChipName(), "/", cores, "c");
  slice.cube_cores = cores;
  slice.vector_cores = vector_cores * cores / cube_cores;
  slice.l2_bytes = l2_bytes * cores / cube_cores;
  return slice;
}

absl::StatusOr<Soc> FindSoc(absl::string_view name) {
  const absl::string_view chip = name.substr(0, name.find('/'));
  for (const Part& part : kParts) {
    if (!absl::EqualsIgnoreCase(chip, part.name)) continue;
    if (chip == name) return Describe(part);
    for (int cores = 1; cores <= part.cube_cores; ++cores) {
      if (Soc slice = Describe(part).Slice(cores); absl::EqualsIgnoreCase(name, slice.name))
        return slice;
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "target \"", name,
      "\" is not a supported SoC. Give the full name of a 910B, 910_93 or 950 part, such as "
      "Ascend910B1, Ascend910_9382 or Ascend950PR_9589, or of a slice, such as Ascend910B1/5c"));
}

absl::StatusOr<Soc> FindSocOrSibling(absl::string_view name) {
  absl::StatusOr<Soc> soc = FindSoc(name);
  for (const char* family : {"Ascend910B", "Ascend910_93", "Ascend950"}) {
    // A family's bare name is no part of the family: plain Ascend910B is an older generation.
    if (!absl::StartsWith(name, family) || name == family) continue;
    for (const Part& part : kParts) {
      if (soc.ok() || !absl::StartsWith(part.name, family)) continue;
      soc = Describe(part);
      soc->name = std::string(name);
    }
  }
  return soc;
}

}  // namespace tiletune::ascend
