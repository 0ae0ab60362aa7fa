#include "answers/held_tables.h"

#include <vector>

#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/ascend/model/softmax_layout.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/table.h"

namespace tiletune {
namespace {

std::vector<Layer> LayersOf(const v1::Problem& canonical) {
  v1::Query key;
  *key.mutable_problem() = canonical;
  return Layer::AllOf(key);
}

// False for a chip that only its daemon knows.
bool AddAscendLaunch(v1::Answer& answer) {
  const absl::StatusOr<ascend::Soc> soc = ascend::FindSoc(answer.target());
  if (!soc.ok()) return false;
  const v1::Problem& problem = answer.problem();
  *answer.mutable_ascend() =
      problem.has_matmul()
          ? ascend::LaunchOf(ascend::MatmulFacts(problem.matmul(), *soc), *soc,
                             answer.tiling().matmul())
          : ascend::LaunchOf(SoftmaxShape(problem.softmax()), answer.tiling().softmax());
  return true;
}

std::optional<v1::Answer> AnswerFrom(const v1::Answer& held, const Layer& layer,
                                     const v1::Problem& problem) {
  const v1::TableRow* row = RowOf(held.table(), layer.size());
  if (row == nullptr) return std::nullopt;
  v1::Answer answer =
      MakeAnswer(KeyOf(held), v1::SOURCE_COVERED, layer.TilingAt(*row, layer.size()));
  *answer.mutable_problem() = problem;
  // The table may have come with a record, whose own search says nothing of the table.
  if (held.source() == v1::SOURCE_COVERED && held.has_search())
    *answer.mutable_search() = held.search();
  if (RowOf(held.overridden(), layer.size()) != nullptr) answer.mutable_overridden();
  return !held.has_ascend() || AddAscendLaunch(answer) ? std::optional(answer) : std::nullopt;
}

}  // namespace

void HeldTables::Take(v1::Answer& answer) {
  const bool is_served =
      answer.source() == v1::SOURCE_MEASURED || answer.source() == v1::SOURCE_COVERED;
  if (is_served && !answer.has_table()) return;
  const WriterLock lock(mutex_);
  for (const Layer& layer : LayersOf(answer.problem())) {
    if (const auto found = layers_.find(layer.Identity()); found != layers_.end()) {
      std::erase_if(found->second, [&](const v1::Answer& held) {
        return RowOf(held.table(), layer.size()) != nullptr;
      });
    }
    // Only the daemon can write a stock operator's bank line.
    if (layer.size_name() != answer.table().size() || IsStock(KeyOf(answer))) continue;
    std::vector<v1::Answer>& held = layers_[layer.Identity()];
    held.insert(held.begin(), answer);
  }
  answer.clear_table();
  answer.clear_overridden();
}

std::optional<v1::Answer> HeldTables::AnswerFor(const v1::Problem& problem) const {
  const ReaderLock lock(mutex_);
  if (layers_.empty()) return std::nullopt;
  const absl::StatusOr<v1::Problem> canonical = CanonicalProblem(problem);
  if (!canonical.ok()) return std::nullopt;
  std::optional<v1::Answer> overridden;
  for (const Layer& layer : LayersOf(*canonical)) {
    const auto found = layers_.find(layer.Identity());
    if (found == layers_.end()) continue;
    for (const v1::Answer& held : found->second) {
      std::optional<v1::Answer> answer = AnswerFrom(held, layer, *canonical);
      if (answer && !answer->has_overridden()) return answer;
      if (!overridden) overridden = std::move(answer);
    }
  }
  return overridden;
}

}  // namespace tiletune
