#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/arithmetic.h"

namespace tiletune::cpu {

// The most cores that a target may have. The limit sizes the affinity mask that HostTarget reads.
constexpr int kMaxCores = 4096;

// Instructions beyond those of an instruction set, as bits.
enum Extension : uint8_t {
  kByteDots = 1,      // VNNI, or Arm's dot products.
  kBf16Dots = 2,      // AVX512_BF16, or Arm's bf16 instructions, which have matrix products too.
  kByteMatrices = 4,  // Arm's i8mm.
  // Intel's AMX. No name shows it, so only this host's is known. Hosts of one name then share their
  // records, whether or not their operating systems offer the tiles.
  kAmx = 8,
};

struct InstructionSet {
  // The name with the extensions, such as "avx512+vnni+bf16".
  std::string FullName() const;

  absl::string_view name;
  int lanes = 1;       // The f32 values in one vector.
  int registers = 16;  // The number of vector registers.
  int extensions = 0;
};

// The best instruction set that this host's CPU has.
InstructionSet HostInstructionSet();

// The version of the CPU kernels, as keys have it.
std::string KernelVersion();

// A kind of CPU. Whether a tiling is legal depends only on the fields in the target's name. The
// cache sizes steer the candidates and the prior; for another host's CPU they are unknown, and keep
// their typical default values.
struct Target {
  // The target's name, such as "cpu/amd-epyc-7b13-25-1/avx2/2c".
  std::string Name() const;

  std::string model;
  InstructionSet isa;
  int cores = 1;
  int64_t l1_bytes = 32 * kKiB;
  int64_t l2_bytes = 512 * kKiB;
  int64_t l3_bytes = 32 * kMiB;
};

absl::StatusOr<Target> ParseTarget(absl::string_view name);

// This host's CPU, with the cores that affinity and the cgroup quota leave to this process.
Target HostTarget();

// The target that the /proc and /sys under `root` describe, for a process that is allowed on
// `allowed_cpus` CPUs, the first being `first_cpu`.
Target ReadTarget(const std::filesystem::path& root, int first_cpu, int allowed_cpus);

// The folders of this process's CPU cgroup and its ancestors, under cgroups version 1 or 2.
std::vector<std::filesystem::path> CpuCgroups(const std::filesystem::path& root);

}  // namespace tiletune::cpu
