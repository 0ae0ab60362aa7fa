// Intel's AMX: eight tile registers of up to 16 rows of 64 bytes, and products of whole tiles.
//
// Sixteen steps of a strip are exactly one tile of B, so AMX reads the same strips and the same
// rows of A as the dot-product instructions do.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/simd/strip_ops.h"

namespace tiletune::cpu {

constexpr int kAmxTiles = 8;
// The rows of a tile, and the 32-bit words in each row.
constexpr int kAmxSide = 16;
// The largest sides of a register tile, in AMX tiles. Both cannot be largest at once.
constexpr int kMaxAmxHeight = 2;
constexpr int kMaxAmxStrips = 3;

// The elements of K that one product of tiles takes.
constexpr int64_t AmxDepth(Element element) { return kAmxSide * StepDepth(element); }

// Beside its sums, a register tile needs a tile of A for each 16 rows, and one of B for each strip.
constexpr bool AmxTileFits(int64_t height, int64_t strips) {
  return height * strips + height + strips <= kAmxTiles;
}

// The operand of LDTILECFG and STTILECFG. Palette 0 means that the tiles are not in use.
struct alignas(kLineBytes) AmxConfig {
  bool operator==(const AmxConfig&) const = default;

  uint8_t palette = 0;
  uint8_t start_row = 0;
  std::array<uint8_t, 14> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};
static_assert(sizeof(AmxConfig) == 64);

// A column of register tiles over the same strips. The last register tile may be lower.
struct AmxArgs {
  StripArgs strips;  // The number of tiles is not read.
  Element element = kBf16;
  int64_t rows = 0;
  int64_t columns = 0;  // At most those of one register tile.
  int64_t register_m = 0;
  bool stream_b = false;
};

struct AmxOps {
  // Asks the operating system to let this process use the tiles. Nothing below may be called until
  // it has agreed.
  bool (*ask_permission)();
  // The calling thread's configuration.
  AmxConfig (*read_config)();
  // Loads a configuration, or releases the tiles if its palette is 0.
  void (*restore_config)(const AmxConfig& config);
  // `loaded` is the calling thread's configuration, and is kept up to date.
  void (*multiply)(const AmxArgs& args, AmxConfig& loaded);
};

// Null unless both the processor and the operating system have AMX. Asks for no permission.
const AmxOps* AmxOpsForHost();

// Whether this process may use AMX. Permission is for all threads, passes to a forked child, and
// cannot be given back. It also makes Linux refuse small alternate signal stacks, so call this only
// with an AMX tiling in hand.
bool AskForAmx();

// Makes AmxOpsForHost return `ops`, or the host's own again if `ops` is null.
void UseAmxOpsForTest(const AmxOps* ops);

// One thread's use of the tiles. Other libraries share them, and some configure a thread only once,
// so the thread gets its configuration back. Tiles that were not in use are released, since live
// tiles add 8 KiB to every context switch and signal frame.
class AmxScope {
 public:
  explicit AmxScope(const AmxOps& ops) : found_(ops.read_config()), loaded_(found_), ops_(ops) {}
  AmxScope(const AmxScope&) = delete;
  AmxScope& operator=(const AmxScope&) = delete;
  ~AmxScope() { ops_.restore_config(found_); }

  void Multiply(const AmxArgs& args) { ops_.multiply(args, loaded_); }

 private:
  const AmxConfig found_;
  AmxConfig loaded_;
  const AmxOps& ops_;
};

}  // namespace tiletune::cpu
