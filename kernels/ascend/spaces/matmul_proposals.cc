// Proposes matmul tilings from the outside in: how C is cut among cores, then the base tile, then
// how L1 is filled.
#include "kernels/ascend/spaces/matmul_proposals.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "ops/constraints.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/core_grids.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/tiling_rules.h"
#include "ops/sizes.h"

namespace tiletune::ascend {
namespace {

// Bytes of L1 that the default leaves free. A kernel that runs Matmul from the vector cores keeps
// the top of L1 for their messages, and the default is served untested, so it must suit such a
// kernel too. On the 910B the vendor's tiler also leaves 256 bytes.
constexpr int64_t kL1Reserve = 256;

struct BaseTile {
  int64_t m, n;
};

// The multiple of `unit` in `range` that is next to `size`, rounding down where possible. If the
// range has no multiple, `size` is only clamped.
int64_t FitBase(int64_t size, int64_t unit, const v1::SizeRange& range) {
  const int64_t clamped = Clamp(size, range);
  for (const int64_t fitted : {RoundDown(clamped, unit), RoundUp(clamped, unit)}) {
    if (Clamp(fitted, range) == fitted) return fitted;
  }
  return clamped;
}

class Proposer {
 public:
  Proposer(const MatmulFacts& facts, const Soc& soc, const v1::Constraints& constraints,
           const KernelSupport& support, bool all, absl::FunctionRef<void(const v1::Tiling&)> visit)
      : facts_(facts),
        shape_(facts.shape),
        soc_(soc),
        support_(support),
        propose_all_(all),
        visit_(visit),
        constraints_(constraints),
        constrained_(constraints.ByteSizeLong() > 0 || !support.built_in),
        cores_(AllowedCores(constraints, soc.cube_cores)),
        l0c_bytes_(constraints.has_max_l0c_bytes() ? constraints.max_l0c_bytes() : soc.l0c_bytes),
        l1_bytes_(constraints.has_max_l1_bytes() ? constraints.max_l1_bytes() : soc.l1_bytes),
        matmul_(*tiling_.mutable_matmul()),
        ascend_(*matmul_.mutable_ascend()) {
    if (!all) l1_bytes_ = std::min(l1_bytes_, soc.l1_bytes - kL1Reserve);
    AddKernelConstraints();
  }

  void Run() {
    // Under constraints or with a registered kernel, the best base tile is proposed as a block even
    // if it seems too small: constraints may leave only small tiles, and the kernel may be able to
    // run no other kind of block.
    for (bool must_propose = constrained_; const BaseTile& base : BaseTiles(shape_.m, shape_.n)) {
      if (std::exchange(must_propose, false) || WorthABlock(base)) ProposeOneTileBlocks(base);
    }
    for (const CoreGrid& grid : LargeBlockGrids()) {
      ApplyGrid(shape_, constraints_, grid, Units(), matmul_);
      std::vector<BaseTile> tiles = BaseTiles(matmul_.single_core_m(), matmul_.single_core_n());
      // Each grid gets only its best base tiles, which trades breadth against the time to list the
      // candidates. A lookup waits for the default, so the default chooses among fewer.
      tiles.resize(std::min<size_t>(tiles.size(), propose_all_ ? 12 : 4));
      for (const BaseTile& base : tiles) ProposeBaseTile(base);
    }
  }

 private:
  // Adds what the hardware and the kernel require to the user's constraints, so that ApplyGrid
  // honours both.
  void AddKernelConstraints() {
    const auto common_multiple = [](int64_t alignment, int64_t unit) {
      return static_cast<int32_t>(
          std::min<int64_t>(std::lcm(std::max<int64_t>(alignment, 1), unit), INT32_MAX));
    };
    constraints_.set_align_k(
        common_multiple(constraints_.align_k(), facts_.nz ? facts_.unit_k : facts_.c0));
    if (facts_.nz) constraints_.set_align_n(common_multiple(constraints_.align_n(), facts_.unit_n));
    if (!support_.Has(v1::SCHEDULE_ONE_BLOCK_PER_CORE)) {
      constraints_.clear_schedules();
      constraints_.add_schedules(v1::SCHEDULE_ROUND_ROBIN);
    }
  }

  BlockUnits Units() const { return {.m = kFractalRows, .n = facts_.unit_n, .k = facts_.unit_k}; }

  // The base sizes to try along one axis: powers of two from one fractal upward, each also evened
  // out over `extent`, and for a full search some sizes between the powers.
  Sizes BaseSizes(int64_t extent, int64_t unit, const v1::SizeRange& range) const {
    const int64_t padded = RoundUp(extent, unit);
    Sizes sizes;
    for (const int64_t wanted : {16, 32, 64, 128, 256, 512}) {
      AddOnce(sizes, FitBase(std::min(wanted, padded), unit, range));
      AddOnce(sizes, FitBase(RoundUp(Balanced(extent, wanted, unit), unit), unit, range));
    }
    for (const int64_t wanted : {48, 96, 192, 320}) {
      if (propose_all_ && wanted < padded) AddOnce(sizes, FitBase(wanted, unit, range));
    }
    return sizes;
  }

  // The base tiles for a block of `m` by `n` that fit the core's buffers, from the most arithmetic
  // for each byte loaded to the least. If none fits, the smallest is returned, so the list is never
  // empty.
  std::vector<BaseTile> BaseTiles(int64_t m, int64_t n) const {
    const Sizes heights = BaseSizes(m, facts_.unit_m, constraints_.base_m());
    const Sizes widths = BaseSizes(n, facts_.unit_n, constraints_.base_n());
    const int64_t least_k = FitBase(1, facts_.unit_k, constraints_.base_k());
    std::vector<BaseTile> tiles;
    for (const int64_t height : heights) {
      for (const int64_t width : widths) {
        const BaseTile base = {.m = height, .n = width};
        if (height * width <= l0c_bytes_ / kSumBytes && DeepestBase(base, 1) >= least_k &&
            (shape_.bias.count == 0 || width * kSumBytes <= soc_.bias_table_bytes)) {
          tiles.push_back(base);
        }
      }
    }
    if (tiles.empty()) tiles.push_back({.m = heights.front(), .n = widths.front()});
    std::ranges::stable_sort(tiles, {}, [](const BaseTile& base) {
      return 1.0 / static_cast<double>(base.m) + 1.0 / static_cast<double>(base.n);
    });
    return tiles;
  }

  int64_t BlockCount(const BaseTile& base) const {
    return shape_.batch * CeilDiv(shape_.m, base.m) * CeilDiv(shape_.n, base.n);
  }

  // Whether a base tile is worth trying as a whole block. A tile under a quarter of L0C loads much
  // for little arithmetic, so it is kept only if it gives work to cores that would have none (at
  // most four waves), or spans a thin C and is at least 128 long. The thresholds are judgements
  // that trade breadth against the number of candidates.
  bool WorthABlock(const BaseTile& base) const {
    const int64_t area = RoundUp(shape_.m, facts_.unit_m) * RoundUp(shape_.n, facts_.unit_n);
    return 4 * base.m * base.n >= std::min(area, l0c_bytes_ / kSumBytes) ||
           BlockCount(base) <= 4 * cores_ || (shape_.m <= base.m && base.n >= 128) ||
           (shape_.n <= base.n && base.m >= 128);
  }

  // Proposes the tilings in which each block is one base tile, and the cores take the blocks in
  // turn.
  void ProposeOneTileBlocks(const BaseTile& base) {
    const int64_t tiles = BlockCount(base);
    CoreGrid grid = {
        .cores = cores_, .m = CeilDiv(shape_.m, base.m), .n = CeilDiv(shape_.n, base.n)};
    const auto propose = [&](const CoreGrid& variant) {
      ApplyGrid(shape_, constraints_, variant, {.m = base.m, .n = base.n, .k = facts_.unit_k},
                matmul_);
      ProposeBaseTile(base);
    };
    for (const int64_t rows : BandRows(base, grid)) {
      grid.group_m = static_cast<int>(rows);
      propose(grid);
    }
    // Also try the fewest cores that need no extra wave, since fewer cores contend less for memory.
    if (CoreGrid fewer = grid; propose_all_ && tiles > cores_) {
      fewer.cores = CeilDiv(tiles, CeilDiv(tiles, cores_));
      if (fewer.cores < cores_) propose(fewer);
    }
    // Stream-K needs a last wave that leaves half the cores idle, so that each block of the wave
    // can be cut into two slices or more.
    const int64_t last_wave = tiles % cores_;
    if (tiles > cores_ && last_wave > 0 && 2 * last_wave <= cores_) {
      CoreGrid streamed = grid;
      streamed.stream_k = true;
      propose(streamed);
    }
    // Split K into as many slices as fill the cores, and into half as many, which leave less to
    // reduce. Slices stay about four units deep or more, so that a slice's arithmetic can repay its
    // reduction.
    const int64_t most_slices = std::min(cores_ / tiles, CeilDiv(shape_.k, 4 * facts_.unit_k));
    for (const int64_t slices : {most_slices, propose_all_ ? most_slices / 2 : 0}) {
      grid.k = slices;
      if (slices > 1) propose(grid);
    }
  }

  // The band heights to try, in block rows: 0 for a single band and, once the operands exceed half
  // of L2, heights whose part of A takes a third or an eighth of L2, which leaves the rest for B
  // and C. Four rows is the least height aimed at, so that each block of B is still reused.
  Sizes BandRows(const BaseTile& base, const CoreGrid& grid) const {
    const int64_t bytes_of_a_row = shape_.k * facts_.element_bytes;
    if ((shape_.m + shape_.n) * bytes_of_a_row <= soc_.l2_bytes / 2) return {0};
    Sizes rows = {0};
    for (const int64_t share : {propose_all_ ? 8 : 3, 3}) {
      const int64_t fitting =
          std::max<int64_t>(soc_.l2_bytes / share / (base.m * bytes_of_a_row), 4);
      if (fitting < grid.m) AddOnce(rows, Balanced(grid.m, fitting, 1));
    }
    return rows;
  }

  // Grids with one block to a core, as the vendor's tiler makes them. Only the few that move the
  // least data are kept, to bound the number of candidates.
  std::vector<CoreGrid> LargeBlockGrids() const {
    std::vector<CoreGrid> grids = SingleWaveGrids(shape_, cores_, propose_all_ ? 4 : 2);
    for (const int64_t cores : CoreCounts(static_cast<int>(cores_))) {
      if (cores == cores_) continue;
      for (const CoreGrid& grid : SingleWaveGrids(shape_, cores, 1)) grids.push_back(grid);
    }
    if (propose_all_ && constrained_) {
      // Uncut, split-K and stream-K grids, for constraints that rule out every single-wave grid.
      grids.push_back({.cores = cores_});
      grids.push_back({.cores = cores_, .k = 2});
      grids.push_back({.cores = cores_, .stream_k = true});
    }
    return grids;
  }

  // The largest baseK for which a base tile fits L1 once and L0 `copies` times.
  int64_t DeepestBase(const BaseTile& base, int64_t copies) const {
    const int64_t in_l0 = std::min(soc_.l0a_bytes / base.m, soc_.l0b_bytes / base.n) / copies;
    const int64_t bias = shape_.bias.count * base.n * kSumBytes;
    return std::min(in_l0, (l1_bytes_ - bias) / (base.m + base.n)) / facts_.element_bytes;
  }

  int64_t BlockDepth() const {
    return matmul_.schedule() == v1::SCHEDULE_SPLIT_K ? matmul_.single_core_k() : shape_.k;
  }

  void ProposeBaseTile(const BaseTile& base) {
    matmul_.set_base_m(static_cast<int32_t>(base.m));
    matmul_.set_base_n(static_cast<int32_t>(base.n));
    const auto propose = [&](bool double_buffer, int64_t divisor, bool with_variants) {
      const int64_t deepest = std::max(DeepestBase(base, double_buffer ? 2 : 1), facts_.unit_k);
      const int64_t depth =
          std::min(FloorPowerOfTwo(deepest), RoundUp(BlockDepth(), facts_.unit_k));
      matmul_.set_double_buffer(double_buffer);
      matmul_.set_base_k(
          static_cast<int32_t>(FitBase(depth / divisor, facts_.unit_k, constraints_.base_k())));
      ProposeTraversals(with_variants);
    };
    const bool buffered = !constraints_.has_double_buffer() || constraints_.double_buffer();
    propose(buffered, 1, propose_all_);
    if (!propose_all_) return;
    propose(buffered, 2, true);
    if (!constraints_.has_double_buffer()) propose(false, 1, false);
  }

  void ProposeTraversals(bool with_variants) {
    const bool tall = matmul_.single_core_m() > matmul_.base_m();
    const bool wide = matmul_.single_core_n() > matmul_.base_n();
    if (constraints_.has_traversal()) {
      matmul_.set_traversal(constraints_.traversal());
    } else {
      matmul_.set_traversal(wide ? v1::TRAVERSAL_N_FIRST : v1::TRAVERSAL_M_FIRST);
    }
    ProposeL1Plans(with_variants);
    if (propose_all_ && tall && wide && !constraints_.has_traversal()) {
      matmul_.set_traversal(v1::TRAVERSAL_M_FIRST);
      ProposeL1Plans(with_variants);
    }
  }

  // How one operand fills L1: the base tiles in a step, across (M or N) and along K, and the number
  // of steps that L1 holds at once.
  struct Steps {
    int64_t across, along_k, held;
  };

  void ProposeL1Plans(bool with_variants) {
    const int64_t tile_a = facts_.TileBytesOfA(matmul_.base_m(), matmul_.base_k());
    const int64_t tile_b = facts_.TileBytesOfB(matmul_.base_n(), matmul_.base_k());
    const int64_t room =
        l1_bytes_ - (facts_.CubeAddsBias(matmul_.schedule()) ? matmul_.base_n() * kSumBytes : 0);
    const int64_t steps_k = CeilDiv(BlockDepth(), matmul_.base_k());
    const int64_t held =
        room >= 2 * (tile_a + tile_b) && (steps_k > 1 || BlockHasManyTiles()) ? 2 : 1;
    // A block takes at least two steps along K, so that the second step loads while the first is
    // multiplied.
    const int64_t fitting =
        std::clamp<int64_t>(room / (held * (tile_a + tile_b)), 1, CeilDiv(steps_k, 2));
    const Steps even = {.across = 1, .along_k = FloorPowerOfTwo(fitting), .held = held};
    const bool has_mdl = support_.Has(v1::ASCEND_TEMPLATE_MDL);
    Visit(has_mdl ? v1::ASCEND_TEMPLATE_MDL : v1::ASCEND_TEMPLATE_NORM, even, even);
    if (!with_variants) return;

    Visit(v1::ASCEND_TEMPLATE_NORM, even, even);
    const auto visit_if_fits = [&](const Steps& a, const Steps& b) {
      if (a.along_k > 0 && b.along_k > 0 && a.along_k <= steps_k && b.along_k <= steps_k &&
          a.across * a.along_k * a.held * tile_a + b.across * b.along_k * b.held * tile_b <= room) {
        Visit(v1::ASCEND_TEMPLATE_MDL, a, b);
      }
    };
    const Steps shallow = {.across = 1, .along_k = even.along_k / 2, .held = held};
    const Steps deep = {.across = 1, .along_k = even.along_k * 2, .held = held};
    visit_if_fits(shallow, shallow);
    visit_if_fits(tile_a <= tile_b ? deep : even, tile_a <= tile_b ? even : deep);

    // Keeps one operand in L1 over all of K, and over the whole block if that fits, while the other
    // operand streams past through two buffers.
    const auto keep_in_l1 = [&](int64_t own_steps, int64_t tile, int64_t other_tile, auto visit) {
      const int64_t spare = room - 2 * other_tile;
      const int64_t across = own_steps * steps_k <= spare / tile ? own_steps : 1;
      if (across * steps_k > spare / tile) return;
      int64_t along_k = std::min((room - across * steps_k * tile) / (2 * other_tile), steps_k);
      while (steps_k % along_k != 0) --along_k;
      visit(Steps{.across = across, .along_k = steps_k, .held = 1},
            Steps{.across = 1, .along_k = along_k, .held = 2});
    };
    const int64_t steps_m = CeilDiv(matmul_.single_core_m(), matmul_.base_m());
    const int64_t steps_n = CeilDiv(matmul_.single_core_n(), matmul_.base_n());
    if (steps_n > 1) keep_in_l1(steps_m, tile_a, tile_b, visit_if_fits);
    if (steps_m > 1) {
      keep_in_l1(steps_n, tile_b, tile_a,
                 [&](const Steps& b, const Steps& a) { visit_if_fits(a, b); });
    }
  }

  bool BlockHasManyTiles() const {
    return matmul_.single_core_m() > matmul_.base_m() || matmul_.single_core_n() > matmul_.base_n();
  }

  void Visit(v1::AscendTemplate algorithm, const Steps& a, const Steps& b) {
    ascend_.set_template_(algorithm);
    ascend_.set_step_m(static_cast<int32_t>(a.across));
    ascend_.set_step_n(static_cast<int32_t>(b.across));
    ascend_.set_step_ka(static_cast<int32_t>(a.along_k));
    ascend_.set_step_kb(static_cast<int32_t>(b.along_k));
    ascend_.set_depth_a1(static_cast<int32_t>(a.across * a.along_k * a.held));
    ascend_.set_depth_b1(static_cast<int32_t>(b.across * b.along_k * b.held));
    // A second L0C buffer costs nothing where it fits. It helps only a kernel without the unit
    // flag, such as a user's MDL kernel with the vendor's default configuration.
    ascend_.set_double_buffer_l0c(algorithm == v1::ASCEND_TEMPLATE_MDL && matmul_.double_buffer() &&
                                  int64_t{matmul_.base_m()} * matmul_.base_n() <=
                                      l0c_bytes_ / kSumBytes / 2);
    ascend_.set_ring_depth(0);
    visit_(tiling_);
    // The default is served without having run, so the default is never the fused kernel, which a
    // toolkit may fail to build.
    if (!propose_all_ || !facts_.HasEpilogue() || SplitsK(matmul_.schedule()) ||
        BlockHasManyTiles() || !support_.built_in) {
      return;
    }
    const int64_t turns = CeilDiv(BlockSchedule(shape_, matmul_).tiles(), matmul_.used_cores());
    // A ring needs no more slots than a core has blocks. A single slot overlaps nothing, so it is
    // proposed only where a core has one block.
    for (const int depth : {1, 2, 4}) {
      ascend_.set_ring_depth(depth);
      if (depth <= turns && (depth > 1 || turns == 1)) visit_(tiling_);
    }
  }

  const MatmulFacts& facts_;
  const MatmulShape& shape_;
  const Soc& soc_;
  const KernelSupport& support_;
  bool propose_all_;
  absl::FunctionRef<void(const v1::Tiling&)> visit_;
  v1::Constraints constraints_;
  bool constrained_;
  int64_t cores_;
  int64_t l0c_bytes_, l1_bytes_;
  v1::Tiling tiling_;
  v1::MatmulTiling& matmul_;
  v1::AscendMatmulTiling& ascend_;
};

}  // namespace

void ProposeMatmulTilings(const MatmulFacts& facts, const Soc& soc,
                          const v1::Constraints& constraints, const KernelSupport& support,
                          bool all, absl::FunctionRef<void(const v1::Tiling&)> visit) {
  Proposer(facts, soc, constraints, support, all, visit).Run();
}

}  // namespace tiletune::ascend
