#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "kernels/cpu/cost_model.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/micro_kernels.h"
#include "kernels/cpu/matmul/strip_proposals.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/spaces.h"
#include "ops/constraints.h"
#include "ops/features.h"
#include "ops/matmul/adaptation.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/core_grids.h"
#include "ops/matmul/features.h"
#include "ops/matmul/shape.h"
#include "ops/sizes.h"

namespace tiletune::cpu {
namespace {

// The limit on one core's panel in L3. A larger panel saves few rereads, and costs TLB entries.
constexpr int64_t kLargestPanelBytes = 4 * kMiB;

class MatmulSpace final : public Space {
 public:
  MatmulSpace(const v1::Query& key, Target target)
      : target_(std::move(target)),
        shape_(key.problem().matmul()),
        constraints_(key.constraints()),
        cold_(key.cache_mode() == v1::CACHE_MODE_COLD) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return MatmulCost(target_, shape_, cold_, tiling.matmul());
  }

  std::vector<double> Features(const v1::Tiling& tiling) const override {
    const v1::CpuMatmulTiling& cpu = tiling.matmul().cpu();
    std::vector<double> features = CommonFeatures(tiling.matmul());
    features.insert(features.end(),
                    {Size(cpu.register_m()), Size(cpu.register_n()),
                     Flag(cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT),
                     Flag(cpu.micro_kernel() == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT),
                     Flag(cpu.pack_a()), Flag(cpu.pack_b()), Flag(UsesStrips(cpu.micro_kernel())),
                     Flag(ArithmeticOf(cpu.micro_kernel()) == kDotProducts),
                     Flag(ArithmeticOf(cpu.micro_kernel()) == kMatrixProducts),
                     Flag(UsesAmx(cpu.micro_kernel())), Flag(cpu.stream_b()),
                     Size(std::max(cpu.streams(), 1))});
    return features;
  }

  // How the micro-kernels compare differs too much between processors for the prior to know.
  int AlgorithmOf(const v1::Tiling& tiling) const override {
    const v1::CpuMicroKernel kind = tiling.matmul().cpu().micro_kernel();
    return kind;
  }

  // The prior of AMX has never been compared with a measurement.
  bool NeedsProof(const v1::Tiling& tiling) const override {
    return UsesAmx(tiling.matmul().cpu().micro_kernel());
  }

  int64_t WorkspaceBytes(const v1::Tiling& tiling) const override {
    return WorkspaceBytesFor(MatmulLayout({shape_, tiling.matmul()}).total());
  }

 private:
  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    if (!CheckRules(shape_, tiling, target_.isa, target_.cores, violations)) return;
    CheckConstraints(constraints_, shape_, tiling.matmul(), violations);
    if (constraints_.has_max_l1_bytes() || constraints_.has_max_l0c_bytes() ||
        constraints_.has_max_workspace_bytes()) {
      CheckBudgets(constraints_, MatmulLayout({shape_, tiling.matmul()}).Use(), violations);
    }
  }

  // NOLINTNEXTLINE(readability-function-cognitive-complexity): one loop for each choice.
  void Propose(Breadth breadth, Visitor visit) const override {
    const bool all = breadth == Breadth::kAll;
    const std::vector<CoreGrid> grids = Grids(all);
    v1::Tiling tiling;
    v1::MatmulTiling& t = *tiling.mutable_matmul();
    for (const v1::CpuMatmulTiling& micro_kernel : ProposeMicroKernels(shape_, target_.isa, all)) {
      *t.mutable_cpu() = micro_kernel;
      const BlockUnits units = UnitsOf(micro_kernel);
      for (const CoreGrid& grid : grids) {
        ApplyGrid(shape_, constraints_, grid, units, t);
        for (const v1::Traversal traversal : {v1::TRAVERSAL_N_FIRST, v1::TRAVERSAL_M_FIRST}) {
          t.set_traversal(traversal);
          for (const bool double_buffer : {false, true}) {
            t.set_double_buffer(double_buffer);
            const auto offer = [&](int64_t m, int64_t n, int64_t k) {
              Offer(m, n, k, tiling, visit);
            };
            if (UsesStrips(micro_kernel.micro_kernel())) {
              ProposeStripBaseTiles(shape_, target_, t, all, offer);
            } else if (UsesStreams(micro_kernel.micro_kernel())) {
              ProposeStreamBaseTiles(t, offer);
            } else {
              ProposeBaseTiles(all, t, offer);
            }
          }
        }
      }
    }
  }

  void ProposeAdapted(const v1::Problem& from, const v1::Tiling& tiling,
                      Visitor visit) const override {
    v1::MatmulTiling t = tiling.matmul();
    v1::CpuMatmulTiling& cpu = *t.mutable_cpu();
    FitRegisterTile(shape_, target_.isa, cpu);
    AdaptTiling(MatmulShape(from.matmul()), t,
                {.shape = shape_,
                 .constraints = constraints_,
                 .cores = target_.cores,
                 .units = UnitsOf(cpu)},
                visit);
  }

  BlockUnits UnitsOf(const v1::CpuMatmulTiling& cpu) const {
    return {.m = cpu.register_m(),
            .n = cpu.register_n(),
            .k = DepthUnit(cpu.micro_kernel(), shape_.a.dtype)};
  }

  std::vector<CoreGrid> Grids(bool all) const {
    const int most = AllowedCores(constraints_, target_.cores);
    std::vector<CoreGrid> grids;
    for (const int64_t cores : CoreCounts(most)) {
      // Using every core is usually fastest, so smaller core counts get only their best grid.
      const int keep = cores != most ? 1 : all ? 3 : 2;
      for (const CoreGrid& grid : SingleWaveGrids(shape_, cores, keep)) grids.push_back(grid);
    }
    if (!all) return grids;
    if (most > 1) {
      for (const CoreGrid& grid : MultiWaveGrids(shape_, grids.front())) grids.push_back(grid);
    }
    if (constraints_.ByteSizeLong() > 0) {
      // Grids that are seldom fastest, but may be the only ones that the constraints allow.
      grids.push_back({.cores = most});
      grids.push_back({.cores = most, .k = 2});
      grids.push_back({.cores = most, .stream_k = true});
    }
    return grids;
  }

  // The values of base_k to try. A deeper base tile revisits its sums less often, and a shallower
  // one keeps more of its operands in L1. Dot products go deepest, as each ends by adding lanes.
  Sizes Depths(bool all, const v1::MatmulTiling& t) const {
    // The usual base_k is the depth at which a strip of B that is 16 floats wide takes half of L1.
    const int64_t usual = target_.l1_bytes / 128;
    Sizes wanted;
    if (t.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_DOT_PRODUCT) {
      wanted =
          all ? Sizes{2 * usual, 4 * usual, 8 * usual, 32 * usual} : Sizes{4 * usual, 32 * usual};
    } else if (t.cpu().micro_kernel() == v1::CPU_MICRO_KERNEL_COLUMN_PRODUCT) {
      wanted = all ? Sizes{usual, 2 * usual, 4 * usual, 16 * usual} : Sizes{2 * usual, 8 * usual};
    } else if (t.cpu().pack_b()) {
      wanted = all ? Sizes{usual / 2, usual, 2 * usual, 4 * usual} : Sizes{usual, 2 * usual};
    } else {
      // When B is read in place, each step of K is a stream for the hardware prefetcher. The
      // prefetcher follows 32 streams, but the sums and the core's other thread need some too.
      wanted = all ? Sizes{8, 16, 24, usual / 4, usual} : Sizes{8, 16, usual};
    }
    const int64_t k = t.schedule() == v1::SCHEDULE_SPLIT_K ? t.single_core_k() : shape_.k;
    Sizes depths;
    for (int64_t depth : wanted) {
      // A vector holds up to a cache line of i8, and a ragged end of K costs a copy.
      const bool in_integers = MultipliesIntegers(t.cpu().micro_kernel(), shape_.a.dtype);
      const int64_t unit = in_integers ? kLineBytes : depth < 2 * kLineFloats ? 4 : kLineFloats;
      if (shape_.a.dtype == v1::DTYPE_I8 && !in_integers) depth = std::min(depth, kMaxIntegerBaseK);
      AddOnce(depths, Clamp(Balanced(k, depth, unit), constraints_.base_k()));
    }
    return depths;
  }

  // The panel on the fast axis is reread for every register tile of the slow axis, so it must fit
  // L2. The panel on the slow axis is reread only once for each fast panel, and may live in L3.
  void ProposeBaseTiles(bool all, const v1::MatmulTiling& t,
                        absl::FunctionRef<void(int64_t, int64_t, int64_t)> offer) const {
    const int64_t l2 = target_.l2_bytes;
    const int64_t l3 = std::clamp(target_.l3_bytes / 2 / t.used_cores(),
                                  std::min(l2, kLargestPanelBytes), kLargestPanelBytes);
    Sizes fast_panel_bytes = all ? Sizes{l2 / 8, l2 / 4, l2 / 2} : Sizes{l2 / 4, l2 / 2};
    // Double buffering needs smaller panels: L2 also holds the next panel, both as stored and as
    // packed, and no arithmetic hides the load of the first panel.
    if (t.double_buffer()) {
      fast_panel_bytes = all ? Sizes{l2 / 32, l2 / 12, l2 / 5} : Sizes{l2 / 12};
    }
    const Sizes slow_panel_bytes = {l2 / 4, l3};
    const bool m_first = t.traversal() == v1::TRAVERSAL_M_FIRST;
    for (const int64_t k : Depths(all, t)) {
      Sizes heights;
      Sizes widths;
      for (const int64_t bytes : m_first ? fast_panel_bytes : slow_panel_bytes) {
        AddOnce(heights,
                Balanced(t.single_core_m(), bytes / (k * kFloatBytes), t.cpu().register_m()));
      }
      for (const int64_t bytes : m_first ? slow_panel_bytes : fast_panel_bytes) {
        AddOnce(widths,
                Balanced(t.single_core_n(), bytes / (k * kFloatBytes), t.cpu().register_n()));
      }
      for (const int64_t m : heights) {
        for (const int64_t n : widths) offer(m, n, k);
      }
    }
  }

  // The stream product reads the longest runs if a base tile spans N, but its sums should fit a
  // cache.
  void ProposeStreamBaseTiles(const v1::MatmulTiling& t,
                              absl::FunctionRef<void(int64_t, int64_t, int64_t)> offer) const {
    if (t.traversal() == v1::TRAVERSAL_M_FIRST && !constraints_.has_traversal()) return;
    const int64_t m = t.single_core_m();
    const int64_t k = t.schedule() == v1::SCHEDULE_SPLIT_K ? t.single_core_k() : shape_.k;
    const int64_t depth =
        Balanced(k, kLargestPanelBytes / 4 / (m * kFloatBytes), t.cpu().streams());
    Sizes widths;
    for (const int64_t bytes : {target_.l1_bytes / 2, target_.l2_bytes / 4, target_.l2_bytes})
      AddOnce(widths, Balanced(t.single_core_n(), bytes / (m * kFloatBytes), t.cpu().register_n()));
    for (const int64_t n : widths) offer(m, n, depth);
  }

  // Visits the tiling with the base tile that is nearest to this one within the constraints.
  void Offer(int64_t m, int64_t n, int64_t k, v1::Tiling& tiling, Visitor visit) const {
    v1::MatmulTiling& t = *tiling.mutable_matmul();
    t.set_base_m(static_cast<int32_t>(Clamp(m, constraints_.base_m())));
    t.set_base_n(static_cast<int32_t>(Clamp(n, constraints_.base_n())));
    t.set_base_k(static_cast<int32_t>(Clamp(k, constraints_.base_k())));
    ShrinkToBudgets(t);
    // A base tile that spans M and K leaves a strip micro-kernel no choice of order.
    const bool has_order = t.base_m() < t.single_core_m() || t.base_k() < t.single_core_k();
    if (UsesStrips(t.cpu().micro_kernel()) && t.traversal() == v1::TRAVERSAL_M_FIRST &&
        !has_order && !constraints_.has_traversal()) {
      return;
    }
    visit(tiling);
  }

  // Shrinks the base tile until the buffers meet the constraints' budgets or no side can shrink.
  // Each step halves the longest side that an oversized buffer depends on.
  void ShrinkToBudgets(v1::MatmulTiling& t) const {
    const auto half = [](int64_t size, int64_t unit, const v1::SizeRange& range) {
      const int64_t halved = size / 2 >= unit ? RoundDown(size / 2, unit) : size / 2;
      return static_cast<int32_t>(Clamp(halved, range));
    };
    while (constraints_.has_max_l1_bytes() || constraints_.has_max_l0c_bytes()) {
      const BufferUse use = MatmulLayout({shape_, t}).Use();
      const bool panels_too_large =
          constraints_.has_max_l1_bytes() && use.l1 > constraints_.max_l1_bytes();
      const bool sums_too_large =
          constraints_.has_max_l0c_bytes() && use.l0c > constraints_.max_l0c_bytes();
      const int32_t m = half(t.base_m(), t.cpu().register_m(), constraints_.base_m());
      const int32_t n = half(t.base_n(), t.cpu().register_n(), constraints_.base_n());
      const int32_t k = half(t.base_k(), kLineFloats, constraints_.base_k());
      const int32_t m_cut =
          sums_too_large || (panels_too_large && t.cpu().pack_a()) ? t.base_m() - m : 0;
      const int32_t n_cut =
          sums_too_large || (panels_too_large && t.cpu().pack_b()) ? t.base_n() - n : 0;
      const int32_t k_cut = panels_too_large ? t.base_k() - k : 0;
      const int32_t longest = std::max({m_cut, n_cut, k_cut});
      if (longest == 0) return;
      if (longest == m_cut) {
        t.set_base_m(m);
      } else if (longest == n_cut) {
        t.set_base_n(n);
      } else {
        t.set_base_k(k);
      }
    }
  }

  Target target_;
  MatmulShape shape_;
  v1::Constraints constraints_;
  bool cold_;
};

}  // namespace

std::unique_ptr<Space> MakeMatmulSpace(const v1::Query& key, const Target& target) {
  return std::make_unique<MatmulSpace>(key, target);
}

}  // namespace tiletune::cpu
