#include "answers/held_tables.h"

#include <vector>

#include "kernels/ascend/model/cube_tiling.h"
#include "kernels/ascend/model/softmax_layout.h"
#include "kernels/stock_operator.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "ops/table.h"

namespace tiletune {
namespace {

std::vector<Layer> LayersOf(const v1::Problem& canonical) {
  v1::Query key;
  *key.mutable_problem() = canonical;
  std::vector<Layer> layers;
  const size_t sizes = OperatorOf(canonical).TableSizesOf(canonical).size();
  layers.reserve(sizes);
  for (size_t index = 0; index < sizes; ++index) layers.emplace_back(key, index);
  return layers;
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

}  // namespace

void HeldTables::Take(v1::Answer& answer) {
  const bool is_served =
      answer.source() == v1::SOURCE_MEASURED || answer.source() == v1::SOURCE_COVERED;
  if (is_served && !answer.has_table()) return;
  const WriterLock lock(mutex_);
  for (const Layer& layer : LayersOf(answer.problem())) {
    const auto held = holders_.find(layer.Identity());
    if (!is_served && held != holders_.end() &&
        RowOf(held->second.table(), layer.size()) != nullptr)
      holders_.erase(held);
    // Only the daemon can write a stock operator's bank line.
    if (answer.has_table() && layer.size_name() == answer.table().size() && !IsStock(KeyOf(answer)))
      holders_[layer.Identity()] = answer;
  }
  answer.clear_table();
}

std::optional<v1::Answer> HeldTables::AnswerFor(const v1::Problem& problem) const {
  const ReaderLock lock(mutex_);
  if (holders_.empty()) return std::nullopt;
  const absl::StatusOr<v1::Problem> canonical = CanonicalProblem(problem);
  if (!canonical.ok()) return std::nullopt;
  for (const Layer& layer : LayersOf(*canonical)) {
    const auto held = holders_.find(layer.Identity());
    const v1::TableRow* row =
        held == holders_.end() ? nullptr : RowOf(held->second.table(), layer.size());
    if (row == nullptr) continue;
    v1::Answer answer =
        MakeAnswer(KeyOf(held->second), v1::SOURCE_COVERED, layer.TilingAt(*row, layer.size()));
    *answer.mutable_problem() = *canonical;
    // The holder may be a record, whose own search says nothing of the table.
    if (held->second.source() == v1::SOURCE_COVERED && held->second.has_search())
      *answer.mutable_search() = held->second.search();
    if (!held->second.has_ascend() || AddAscendLaunch(answer)) return answer;
  }
  return std::nullopt;
}

}  // namespace tiletune
