#include "kernels/ascend/stock/gemm/proposals.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/constraints.h"
#include "ops/sizes.h"

namespace tiletune::ascend {
namespace {

// The widest base tile that is tried. L0B holds none wider at a useful depth.
constexpr int64_t kWidestBase = 512;
// The tallest base tile that is tried, and the height of the vendor's usual one.
constexpr int64_t kTallestBase = 256;

class GemmProposer {
 public:
  GemmProposer(const MatmulFacts& facts, const Soc& soc, const v1::Constraints& constraints,
               bool all, absl::FunctionRef<void(const GemmEntry&)> visit)
      : facts_(facts),
        shape_(facts.shape),
        soc_(soc),
        constraints_(constraints),
        all_(all),
        visit_(visit),
        l1_bytes_((constraints.has_max_l1_bytes() ? constraints.max_l1_bytes() : soc.l1_bytes) -
                  kWidestBase * 2 * kSumBytes),
        l0c_sums_((constraints.has_max_l0c_bytes() ? constraints.max_l0c_bytes() : soc.l0c_bytes) /
                  kSumBytes) {}

  // Each cut of M gets the finest cut of N that leaves every block a core. A decode is bound by
  // memory, which fewer cores may saturate too, so coarser cuts are tried as well.
  void Run() {
    const int64_t cores = AllowedCores(constraints_, soc_.cube_cores);
    for (int64_t m_dim = 1; m_dim <= std::min(cores, CeilDiv(shape_.m, kFractalRows)); ++m_dim) {
      const int64_t finest = cores / m_dim;
      if (m_dim > 2 && cores / (m_dim + 1) == finest && shape_.m > (m_dim + 1) * kFractalRows)
        continue;
      Sizes cuts = {finest};
      if (all_) AddOnce(cuts, CeilDiv(2 * finest, 3));
      for (const int64_t n_dim : cuts) ProposeGrid(m_dim, n_dim);
    }
  }

 private:
  void ProposeGrid(int64_t m_dim, int64_t n_dim) {
    entry_.m_dim = static_cast<int32_t>(m_dim);
    entry_.n_dim = static_cast<int32_t>(n_dim);
    const int64_t block_n = RoundUp(CeilDiv(shape_.n, n_dim), facts_.unit_n);
    for (const int64_t height : Heights(RoundUp(CeilDiv(shape_.m, m_dim), facts_.unit_m))) {
      for (const int64_t width : Widths(height, block_n)) ProposeBase(height, width, block_n);
    }
  }

  static int64_t Fit(int64_t size, int64_t unit, const v1::SizeRange& range) {
    const int64_t clamped = Clamp(std::max(size, unit), range);
    const int64_t below = RoundDown(clamped, unit);
    return below >= LeastOf(range) ? below : RoundUp(std::min(clamped, kWidestBase), unit);
  }

  // The vendor's entries keep their usual heights even for a shorter block, and so do these.
  Sizes Heights(int64_t block_m) const {
    Sizes heights;
    const auto add = [&](int64_t size) {
      AddOnce(heights, Fit(size, facts_.unit_m, constraints_.base_m()));
    };
    for (const int64_t most : {kTallestBase, kTallestBase / 2})
      add(Balanced(block_m, most, facts_.unit_m));
    for (const int64_t usual : {128, 144, 160, 192, 256}) {
      if (all_ && 2 * block_m > usual) add(usual);
    }
    return heights;
  }

  // Widths that fill L0C once or twice, and widths that cut the block evenly.
  Sizes Widths(int64_t height, int64_t block_n) const {
    const int64_t bias_room =
        shape_.bias.count > 0 ? soc_.bias_table_bytes / kSumBytes : kWidestBase;
    const int64_t widest =
        RoundDown(std::min({l0c_sums_ / height, bias_room, kWidestBase}), facts_.unit_n);
    Sizes widths;
    const auto add = [&](int64_t size) {
      AddOnce(widths, Fit(std::min(size, widest), facts_.unit_n, constraints_.base_n()));
    };
    for (const int64_t most : {widest, int64_t{256}, int64_t{128}})
      add(Balanced(block_n, most, facts_.unit_n));
    if (!all_) return widths;
    for (const int64_t usual : {widest, widest / 2, int64_t{128}, int64_t{64}}) {
      if (usual < 2 * block_n) add(usual);
    }
    return widths;
  }

  void ProposeBase(int64_t height, int64_t width, int64_t block_n) {
    entry_.m_l0 = static_cast<int32_t>(height / kFractalRows);
    entry_.n_l0 = static_cast<int32_t>(width / kFractalRows);
    // A second L0C buffer helps only a block of several base tiles, but costs nothing where it
    // fits.
    entry_.db_l0c = 2 * height * width <= l0c_sums_ ? 2 : 1;
    const int64_t fitting =
        std::min(soc_.l0a_bytes / height, soc_.l0b_bytes / width) / 2 / facts_.element_bytes;
    const int64_t deepest = std::min(FloorPowerOfTwo(std::max(fitting, facts_.unit_k)),
                                     RoundUp(shape_.k, facts_.unit_k));
    for (const int64_t divisor : {1, 2}) {
      const int64_t depth = Fit(deepest / divisor, facts_.unit_k, constraints_.base_k());
      entry_.k_l0 = static_cast<int32_t>(depth / facts_.c0);
      ProposeSteps(facts_.TileBytesOfA(height, depth), facts_.TileBytesOfB(width, depth),
                   CeilDiv(shape_.k, depth), block_n > width);
      if (!all_) return;
    }
  }

  void ProposeSteps(int64_t tile_a, int64_t tile_b, int64_t tiles_k, bool reuses_a) {
    const auto visit = [&](int64_t step_a, int32_t held_a, int64_t step_b) {
      entry_.k_al1 = static_cast<int32_t>(step_a * entry_.k_l0);
      entry_.k_bl1 = static_cast<int32_t>(step_b * entry_.k_l0);
      entry_.db_al1 = held_a;
      entry_.db_bl1 = 2;
      visit_(entry_);
    };
    const int64_t even = FloorPowerOfTwo(
        std::clamp<int64_t>(l1_bytes_ / (2 * (tile_a + tile_b)), 1, CeilDiv(tiles_k, 2)));
    visit(even, 2, even);
    if (!all_) return;
    if (even > 1) visit(even / 2, 2, even / 2);
    if (2 * even <= tiles_k)
      visit(tile_a <= tile_b ? 2 * even : even, 2, tile_a <= tile_b ? even : 2 * even);
    // A stays in L1 over all of K, while the block's base tiles of B stream past.
    int64_t step_b = std::min((l1_bytes_ - tiles_k * tile_a) / (2 * tile_b), 2 * even);
    if (!reuses_a || step_b < 1) return;
    while (tiles_k % step_b != 0) --step_b;
    visit(tiles_k, 1, step_b);
  }

  const MatmulFacts& facts_;
  const MatmulShape& shape_;
  const Soc& soc_;
  const v1::Constraints& constraints_;
  bool all_;
  absl::FunctionRef<void(const GemmEntry&)> visit_;
  int64_t l1_bytes_;  // The room for A and B: L1, less a base tile's bias and 64-bit scales.
  int64_t l0c_sums_;
  GemmEntry entry_;
};

}  // namespace

void ProposeGemmEntries(const MatmulFacts& facts, const Soc& soc,
                        const v1::Constraints& constraints, bool all,
                        absl::FunctionRef<void(const GemmEntry&)> visit) {
  GemmProposer(facts, soc, constraints, all, visit).Run();
}

}  // namespace tiletune::ascend
