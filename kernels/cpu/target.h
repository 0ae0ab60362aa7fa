#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/arithmetic.h"

namespace tiletune::cpu {

constexpr int kMaxCores = 4096;

struct InstructionSet {
  absl::string_view name;
  int lanes = 1;  // Of f32.
  int registers = 16;
};

// The best one that this CPU has.
InstructionSet HostInstructionSet();

// A kind of CPU. Legality depends only on what the name holds; the caches steer the heuristics,
// and keep these typical sizes for another host's CPU.
struct Target {
  // "cpu/amd-epyc-7b13-25-1/avx2/2c".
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

// The same, for a process allowed on `allowed_cpus` CPUs, the first being `first_cpu`, from the
// /proc and /sys under `root`.
Target ReadTarget(const std::filesystem::path& root, int first_cpu, int allowed_cpus);

}  // namespace tiletune::cpu
