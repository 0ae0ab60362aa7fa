#include "kernels/cpu/target.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {
namespace {

namespace fs = std::filesystem;

constexpr auto kInstructionSets = std::to_array<InstructionSet>({
    {.name = "avx512", .lanes = 16, .registers = 32},
    {.name = "avx2", .lanes = 8, .registers = 16},
    {.name = "sse4", .lanes = 4, .registers = 16},
    {.name = "neon", .lanes = 4, .registers = 32},
    {.name = "portable", .lanes = 4, .registers = 16},
    {.name = "scalar", .lanes = 1, .registers = 16},
});

struct ExtensionName {
  absl::string_view instruction_set, name;
  Extension extension;
};

// NOLINTBEGIN(modernize-use-designated-initializers): the names read best as a table.
constexpr auto kExtensionNames = std::to_array<ExtensionName>({
    {"avx512", "vnni", kByteDots},
    {"avx512", "bf16", kBf16Dots},
    {"avx2", "vnni", kByteDots},
    {"neon", "dot", kByteDots},
    {"neon", "bf16", kBf16Dots},
    {"neon", "i8mm", kByteMatrices},
});
// NOLINTEND(modernize-use-designated-initializers)

// The first part of the CPU kernel version. Raise it with any change to the kernels that can change
// which tiling is fastest.
constexpr int kKernelRevision = 3;

std::optional<InstructionSet> ParseInstructionSet(absl::string_view full_name) {
  const std::vector<absl::string_view> words = absl::StrSplit(full_name, '+');
  const auto* found = std::ranges::find(kInstructionSets, words.front(), &InstructionSet::name);
  if (found == kInstructionSets.end()) return std::nullopt;
  InstructionSet isa = *found;
  for (const absl::string_view word : std::span(words).subspan(1)) {
    const auto* known = std::ranges::find_if(kExtensionNames, [&](const ExtensionName& entry) {
      return entry.instruction_set == isa.name && entry.name == word;
    });
    if (known == kExtensionNames.end()) return std::nullopt;
    isa.extensions |= known->extension;
  }
  return isa;
}

int HostExtensions(absl::string_view instruction_set) {
  const auto bit = [](bool present, Extension extension) { return present ? extension : 0; };
#ifdef __x86_64__
  if (instruction_set == "avx2") return bit(__builtin_cpu_supports("avxvnni"), kByteDots);
  if (instruction_set != "avx512") return 0;
  return bit(__builtin_cpu_supports("avx512vnni"), kByteDots) |
         bit(__builtin_cpu_supports("avx512bf16"), kBf16Dots);
#elif defined(__aarch64__)
  if (instruction_set != "neon") return 0;
  // HWCAP2_I8MM and HWCAP2_BF16, which the headers of glibc 2.28 lack.
  constexpr uint64_t kHasI8mm = 1 << 13;
  constexpr uint64_t kHasBf16 = 1 << 14;
  return bit((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, kByteDots) |
         bit((getauxval(AT_HWCAP2) & kHasBf16) != 0, kBf16Dots) |
         bit((getauxval(AT_HWCAP2) & kHasI8mm) != 0, kByteMatrices);
#else
  return 0;
#endif
}

// The fields of one CPU in /proc/cpuinfo, since an Arm host may have cores of several kinds. A
// container's file may number its CPUs anew, and then the first stands for all.
std::map<std::string, std::string> ReadCpuFields(const fs::path& root, int cpu) {
  std::ifstream file(root / "proc/cpuinfo");
  std::map<std::string, std::string> first;
  while (file) {
    std::map<std::string, std::string> fields;
    for (std::string line; std::getline(file, line) && !line.empty();) {
      const std::pair<std::string, std::string> field =
          absl::StrSplit(line, absl::MaxSplits(':', 1));
      fields.emplace(absl::StripAsciiWhitespace(field.first),
                     absl::StripAsciiWhitespace(field.second));
    }
    if (fields["processor"] == absl::StrCat(cpu)) return fields;
    if (first.empty()) first = std::move(fields);
  }
  return first;
}

// The processor's name. On x86 it includes the family and model numbers, because a hypervisor may
// report several generations under one name. On Arm it has only numbers, because only some kernels
// print a name, and one chip must be one target under all of them.
std::string ReadModel(const fs::path& root, int cpu) {
  std::map<std::string, std::string> fields = ReadCpuFields(root, cpu);
  std::string text;
  for (const char* key : fields.contains("CPU part")
                             ? std::vector{"CPU implementer", "CPU part"}
                             : std::vector{"model name", "cpu family", "model"}) {
    absl::StrAppend(&text, " ", absl::AsciiStrToLower(fields[key]));
  }
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  std::vector<std::string> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  std::erase_if(words, [](const std::string& word) { return word == "r" || word == "tm"; });
  return words.empty() ? "unknown" : absl::StrJoin(words, "-");
}

void ReadCaches(const fs::path& root, int cpu, Target& target) {
  for (int index = 0;; ++index) {
    const fs::path cache =
        root / absl::StrCat("sys/devices/system/cpu/cpu", cpu, "/cache/index", index);
    int level = 0;
    std::string type;
    int64_t kib = 0;
    if (!(std::ifstream(cache / "level") >> level)) return;
    std::ifstream(cache / "type") >> type;
    std::ifstream(cache / "size") >> kib;
    if (type == "Instruction" || kib <= 0) continue;
    if (level == 1) target.l1_bytes = kib * kKiB;
    if (level == 2) target.l2_bytes = kib * kKiB;
    if (level == 3) target.l3_bytes = kib * kKiB;
  }
}

// A cgroup's CPU quota, rounded down to whole cores, because a thread that is throttled half-way
// through a launch ruins the launch's time.
int64_t QuotaOf(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::max<int64_t>(quota / period, 1) : kMaxCores;
}

int64_t ReadQuota(const fs::path& root) {
  int64_t cores = kMaxCores;
  for (const fs::path& group : CpuCgroups(root)) cores = std::min(cores, QuotaOf(group));
  return cores;
}

}  // namespace

std::vector<fs::path> CpuCgroups(const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(parts[1], ',');
    if (!parts[1].empty() && !absl::c_linear_search(controllers, "cpu")) continue;
    groups.push_back(root / "sys/fs/cgroup" / (parts[1].empty() ? "" : "cpu"));
    for (const fs::path& name : fs::path(parts[2]).relative_path())
      groups.push_back(groups.back() / name);
  }
  return groups;
}

std::string InstructionSet::FullName() const {
  std::string text(name);
  for (const ExtensionName& entry : kExtensionNames) {
    if (entry.instruction_set == name && (extensions & entry.extension) != 0)
      absl::StrAppend(&text, "+", entry.name);
  }
  return text;
}

InstructionSet HostInstructionSet() {
  InstructionSet isa =
      *std::ranges::find(kInstructionSets, CopyOpsForHost().isa_name, &InstructionSet::name);
  isa.extensions = HostExtensions(isa.name);
  if (AmxOpsForHost() != nullptr) isa.extensions |= kAmx;
  return isa;
}

std::string KernelVersion() {
#ifdef __clang__
  const std::string compiler = absl::StrCat("clang", __clang_major__);
#else
  const std::string compiler = absl::StrCat("gcc", __GNUC__);
#endif
  return absl::StrCat(kKernelRevision, "-hwy", HighwayVersion(), "-", compiler);
}

std::string Target::Name() const {
  return absl::StrCat("cpu/", model, "/", isa.FullName(), "/", cores, "c");
}

absl::StatusOr<Target> ParseTarget(absl::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  std::vector<absl::string_view> parts = absl::StrSplit(lower, '/');
  Target target;
  const std::optional<InstructionSet> isa =
      parts.size() == 4 ? ParseInstructionSet(parts[2]) : std::nullopt;
  if (!isa || parts[0] != "cpu" || parts[1].empty() || !absl::ConsumeSuffix(&parts[3], "c") ||
      !absl::SimpleAtoi(parts[3], &target.cores) || target.cores < 1 || target.cores > kMaxCores) {
    return absl::InvalidArgumentError(
        absl::StrCat("target \"", name, R"(" must be "cpu" or look like "cpu/MODEL/avx2/8c")"));
  }
  target.model = std::string(parts[1]);
  target.isa = *isa;
  return target;
}

Target HostTarget() {
  std::array<cpu_set_t, kMaxCores / CPU_SETSIZE> sets{};
  sched_getaffinity(0, sizeof(sets), sets.data());
  const int allowed = CPU_COUNT_S(sizeof(sets), sets.data());
  int first = 0;
  while (allowed > 0 && !CPU_ISSET_S(first, sizeof(sets), sets.data())) ++first;
  return ReadTarget("/", first, std::max(allowed, 1));
}

Target ReadTarget(const fs::path& root, int first_cpu, int allowed_cpus) {
  Target target = {.model = ReadModel(root, first_cpu),
                   .isa = HostInstructionSet(),
                   .cores = static_cast<int>(std::min<int64_t>(allowed_cpus, ReadQuota(root)))};
  ReadCaches(root, first_cpu, target);
  return target;
}

}  // namespace tiletune::cpu
