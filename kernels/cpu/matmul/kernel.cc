#include "kernels/cpu/matmul/kernel.h"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.h"
#include "kernels/cpu/matmul/block_product.h"
#include "kernels/cpu/matmul/stream_product.h"
#include "kernels/cpu/matmul/strip_product.h"

namespace tiletune::cpu {
namespace {

// One core adds up the partial sums when there are fewer than this many, because waking the other
// cores again would cost more than it saves.
constexpr int64_t kSerialReductionFloats = 16384;

template <typename Product>
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const v1::Problem& problem, const MatmulPlan& plan)
      : Kernel(problem, plan.layout.total()), plan_(plan) {}

 private:
  void Launch(const Operands& given, float* workspace, ThreadPool& pool) const override {
    const Operands operands = plan_.Oriented(given);
    const BlockSchedule& schedule = plan_.schedule;
    const int cores = plan_.tiling.used_cores();
    // Whichever core is free takes the next item. Items write to separate memory, so the result
    // does not depend on which core computes an item.
    std::atomic<int64_t> next_item = cores;
    pool.Run(cores, [&](int core) {
      Product product(plan_, operands,
                      workspace + plan_.layout.partials + core * plan_.layout.per_core());
      for (int64_t item = core; item < schedule.items();
           item = next_item.fetch_add(1, std::memory_order_relaxed)) {
        if (item < schedule.whole_tiles()) {
          product.ComputeWhole(schedule.Item(item));
        } else {
          product.ComputeSlice(schedule.Item(item), Slot(workspace, item));
        }
      }
    });
    if (schedule.split_tiles() == 0) return;
    const int reducers = plan_.layout.partials < kSerialReductionFloats ? 1 : cores;
    pool.Run(reducers, [&](int core) { Reduce(operands, workspace, core, reducers); });
  }

  float* Slot(float* workspace, int64_t item) const {
    return workspace + (item - plan_.schedule.whole_tiles()) * plan_.layout.slot;
  }

  // Each core takes a run of the split tiles' rows, and adds their slices in order.
  void Reduce(const Operands& operands, float* workspace, int core, int cores) const {
    const BlockSchedule& schedule = plan_.schedule;
    const int64_t height = plan_.tiling.single_core_m();
    const int64_t stride = plan_.tiling.single_core_n();
    const int64_t rows = schedule.split_tiles() * height;
    const int64_t end = rows * (core + 1) / cores;
    for (int64_t row = rows * core / cores; row < end; row = RoundUp(row + 1, height)) {
      const int64_t tile = schedule.whole_tiles() + row / height;
      const int64_t skipped = row % height;
      Block box = schedule.Tile(tile);
      box.m0 += skipped;
      box.m = std::min(box.m - skipped, end - row);
      if (box.m <= 0) continue;
      plan_.WriteOutput(operands, box,
                        Slot(workspace, schedule.SliceItem(tile, 0)) + skipped * stride, stride,
                        schedule.slices());
    }
  }

  MatmulPlan plan_;
};

}  // namespace

std::unique_ptr<Kernel> MakeMatmulKernel(const v1::Problem& problem,
                                         const v1::MatmulTiling& tiling) {
  const MatmulPlan plan(problem.matmul(), tiling);
  if (UsesStrips(tiling.cpu().micro_kernel()))
    return std::make_unique<MatmulKernel<StripProduct>>(problem, plan);
  if (UsesStreams(tiling.cpu().micro_kernel()))
    return std::make_unique<MatmulKernel<StreamProduct>>(problem, plan);
  return std::make_unique<MatmulKernel<BlockProduct>>(problem, plan);
}

}  // namespace tiletune::cpu
