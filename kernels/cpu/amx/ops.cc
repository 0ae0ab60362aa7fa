#include "kernels/cpu/amx/ops.h"

#include <atomic>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/cpu/amx/micro_kernel.h"
#endif

namespace tiletune::cpu {
namespace {

#ifdef __x86_64__
// GCC's intrinsics take no template argument for a tile's number, and do not tell the compiler
// which memory they read, so it could drop or delay the stores that they depend on.
struct TileInstructions {
  static AmxConfig StoreConfig() {
    AmxConfig config;
    asm volatile("sttilecfg %0" : "=m"(config));
    return config;
  }
  static void LoadConfig(const AmxConfig& config) { asm volatile("ldtilecfg %0" ::"m"(config)); }
  static void Release() { asm volatile("tilerelease" ::); }

  template <int kTile>
  static void Zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
  }
  template <int kTile>
  static void Load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" ::"i"(kTile), "r"(from), "r"(stride) : "memory");
  }
  template <int kTile>
  static void Stream(const void* from, int64_t stride) {
    asm volatile("tileloaddt1 (%1,%2,1), %%tmm%c0" ::"i"(kTile), "r"(from), "r"(stride) : "memory");
  }
  template <int kTile>
  static void Store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" ::"i"(kTile), "r"(to), "r"(stride) : "memory");
  }
  template <int kSums, int kA, int kB>
  static void AddBf16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
  }
  template <int kSums, int kA, int kB>
  static void AddSignedTimesUnsigned() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
  }
};

// Inlining everything gives the code around the tile instructions whole-line vectors.
[[gnu::target("avx512f"), gnu::flatten]] void MultiplyOnTiles(const AmxArgs& args,
                                                              AmxConfig& loaded) {
  AmxMicroKernel<TileInstructions>::Multiply(args, loaded);
}

// ARCH_GET_XCOMP_SUPP and ARCH_REQ_XCOMP_PERM, which headers before Linux 5.16 lack, and the
// numbers of the tiles' two XSAVE components.
constexpr int64_t kGetSupportedState = 0x1021;
constexpr int64_t kRequestState = 0x1023;
constexpr int64_t kTileConfigState = 17;
constexpr int64_t kTileDataState = 18;

// Linux refuses while any thread has an alternate signal stack too small for the tiles. Asking
// again is cheap, so no answer is kept.
bool AskLinuxForTiles() { return syscall(SYS_arch_prctl, kRequestState, kTileDataState) == 0; }

bool HostHasTiles() {
  // A target's name must show these, or other hosts would take its AMX tilings for illegal.
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vnni") ||
      !__builtin_cpu_supports("avx512bf16")) {
    return false;
  }
  // AMX-BF16, AMX-TILE and AMX-INT8, in EDX of CPUID's leaf 7.
  constexpr unsigned kFeatures = 1U << 22 | 1U << 24 | 1U << 25;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0 || (edx & kFeatures) != kFeatures)
    return false;
  constexpr uint64_t kStates = 1U << kTileConfigState | 1U << kTileDataState;
  uint64_t supported = 0;
  return syscall(SYS_arch_prctl, kGetSupportedState, &supported) == 0 &&
         (supported & kStates) == kStates;
}

const AmxOps* NativeAmxOps() {
  static constexpr AmxOps kOps = {.ask_permission = AskLinuxForTiles,
                                  .read_config = TileInstructions::StoreConfig,
                                  .restore_config = AmxMicroKernel<TileInstructions>::Restore,
                                  .multiply = MultiplyOnTiles};
  // In a virtual machine, each CPUID is a trip to the hypervisor.
  static const bool present = HostHasTiles();
  return present ? &kOps : nullptr;
}
#else
const AmxOps* NativeAmxOps() { return nullptr; }
#endif

std::atomic<const AmxOps*> amx_ops_for_test = nullptr;

}  // namespace

const AmxOps* AmxOpsForHost() {
  const AmxOps* const ops = amx_ops_for_test;
  return ops != nullptr ? ops : NativeAmxOps();
}

bool AskForAmx() {
  const AmxOps* const ops = AmxOpsForHost();
  return ops != nullptr && ops->ask_permission();
}

void UseAmxOpsForTest(const AmxOps* ops) { amx_ops_for_test = ops; }

}  // namespace tiletune::cpu
