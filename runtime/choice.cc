#include "runtime/choice.h"

#include "answers/borrowing.h"
#include "base/status_macros.h"
#include "kernels/cpu/rules.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/table.h"
#include "runtime/calls.h"
#include "tiletune/cpu_kernel.h"

namespace tiletune::runtime {
namespace {

// Adapting and refitting divide by a tiling's sizes, so they take only tilings that can run.
absl::Status RequireRunnable(const v1::Problem& problem, const v1::Tiling& tiling) {
  return cpu::Kernel::Create(problem, tiling).status();
}

absl::Status RequireRunnableRows(const v1::Answer& stored) {
  const std::optional<Layer> layer = Layer::Of(stored);
  if (!layer) return absl::InvalidArgumentError("table.size is no size of the answer's problem");
  for (const v1::TableRow& row : stored.table().rows())
    TT_RETURN_IF_ERROR(RequireRunnable(layer->KeyAt(row.written_for()).problem(), row.tiling()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Answer> ChooseTiling(const v1::Problem& problem, const v1::Answer& known,
                                        int most_cores) {
  v1::Query query;
  TT_ASSIGN_OR_RETURN(*query.mutable_problem(), CanonicalProblem(problem));
  TT_RETURN_IF_ERROR(cpu::RequireSupported(query.problem()));
  query.mutable_constraints()->set_max_cores(most_cores);
  query.set_cache_mode(known.cache_mode());
  TT_ASSIGN_OR_RETURN(const v1::Query key, HostCatalog().MakeKey(query));
  RecordIndex near;
  if (known.has_tiling()) {
    v1::Answer record = known;
    CopyKey(key, record);
    TT_ASSIGN_OR_RETURN(*record.mutable_problem(),
                        CanonicalProblem(known.has_problem() ? known.problem() : problem));
    TT_RETURN_IF_ERROR(RequireRunnable(record.problem(), record.tiling()));
    if (StableBytesOf(record.problem()) == StableBytesOf(key.problem()) &&
        cpu::MayLaunch(known.tiling()))
      return MakeAnswer(key, known.source(), known.tiling());
    if (record.has_table()) {
      TT_RETURN_IF_ERROR(RequireRunnableRows(record));
      const std::optional<v1::Tiling> covered = TilingFromTable(record, key.problem());
      if (covered && cpu::MayLaunch(*covered)) return MakeAnswer(key, v1::SOURCE_COVERED, *covered);
    }
    if (record.problem().op_case() != key.problem().op_case())
      return absl::InvalidArgumentError("the answer is for another operator than the problem");
    near.Put(record);
  }
  return BorrowOrDefault(HostCatalog(), near, key);
}

}  // namespace tiletune::runtime
