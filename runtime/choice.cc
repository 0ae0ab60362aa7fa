#include "runtime/choice.h"

#include "base/status_macros.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/spaces.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "ops/table.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::cpu {
namespace {

// An adapted tiling is taken unless the prior thinks it this much slower than the default, as it
// does when the lender is far away.
constexpr double kPriorTolerance = 1.25;

// Adapting and refitting divide by a tiling's sizes, so they take only tilings that can run.
absl::Status RequireRunnable(const v1::Problem& problem, const v1::Tiling& tiling) {
  return Kernel::Create(problem, tiling).status();
}

absl::Status RequireRunnableRows(const v1::Answer& holder) {
  const std::optional<Layer> layer = Layer::Of(holder);
  if (!layer) return absl::InvalidArgumentError("table.size is no size of the answer's problem");
  for (const v1::TableRow& row : holder.table().rows())
    TT_RETURN_IF_ERROR(RequireRunnable(layer->KeyAt(row.written_for()).problem(), row.tiling()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Answer> ChooseTiling(const v1::Problem& problem, const v1::Answer& known,
                                        const Target& target) {
  v1::Query key;
  TT_ASSIGN_OR_RETURN(*key.mutable_problem(), CanonicalProblem(problem));
  TT_RETURN_IF_ERROR(RequireSupported(key.problem()));
  const bool is_matmul = key.problem().has_matmul();
  key.set_target(target.Name());
  key.set_kernel(is_matmul ? "cpu_matmul" : "cpu_softmax");
  key.set_kernel_version(KernelVersion());
  key.set_cache_mode(is_matmul && known.cache_mode() != v1::CACHE_MODE_WARM ? v1::CACHE_MODE_COLD
                                                                            : v1::CACHE_MODE_WARM);
  const std::unique_ptr<Space> space =
      is_matmul ? MakeMatmulSpace(key, target) : MakeSoftmaxSpace(key, target);
  std::optional<v1::Tiling> adapted;
  if (known.has_tiling()) {
    v1::Answer lender = known;
    TT_ASSIGN_OR_RETURN(*lender.mutable_problem(),
                        CanonicalProblem(known.has_problem() ? known.problem() : problem));
    TT_RETURN_IF_ERROR(RequireRunnable(lender.problem(), lender.tiling()));
    if (StableBytesOf(lender.problem()) == StableBytesOf(key.problem()))
      return MakeAnswer(key, known.source(), known.tiling());
    if (lender.has_table()) {
      TT_RETURN_IF_ERROR(RequireRunnableRows(lender));
      if (const std::optional<v1::Tiling> covered = TilingFromTable(lender, key.problem()))
        return MakeAnswer(key, v1::SOURCE_COVERED, *covered);
    }
    if (lender.problem().op_case() != key.problem().op_case())
      return absl::InvalidArgumentError("the answer is for another operator than the problem");
    adapted = space->Adapt(lender.problem(), lender.tiling());
  }
  TT_ASSIGN_OR_RETURN(const v1::Tiling default_tiling, space->Default());
  if (adapted && space->PriorCost(*adapted) <= kPriorTolerance * space->PriorCost(default_tiling))
    return MakeAnswer(key, v1::SOURCE_BORROWED, *adapted);
  return MakeAnswer(key, v1::SOURCE_DEFAULT, default_tiling);
}

}  // namespace tiletune::cpu
