#include "server/jobs/sweep_plan.h"

#include <algorithm>

#include "kernels/job_kind.h"

namespace tiletune {

SweepPlan::SweepPlan(std::vector<Task> tasks) : left_(tasks.size()) {
  std::ranges::stable_sort(tasks, std::greater(), &Task::weight);
  for (Task& task : tasks) {
    weight_left_ += task.weight;
    by_target_[task.key.target()].push_back(std::move(task));
  }
}

std::vector<std::string> SweepPlan::Targets() const {
  std::vector<std::string> targets;
  targets.reserve(by_target_.size());
  for (const auto& [target, tasks] : by_target_) targets.push_back(target);
  return targets;
}

std::optional<std::pair<v1::Query, double>> SweepPlan::Take(const std::string& target,
                                                            double seconds) {
  std::deque<Task>& tasks = by_target_[target];
  if (tasks.empty()) return std::nullopt;
  const Task task = std::move(tasks.front());
  tasks.pop_front();
  // Even the lightest problem needs time for its set-up and a playoff, so up to half of the time is
  // shared equally and not by weight.
  const double wanted = JobKindOf(task.key)->least_seconds();
  const auto count = static_cast<double>(left_--);
  const double basic = std::min(wanted, 0.5 * seconds / count);
  const double part =
      task.weight > 0 ? task.weight / std::max(weight_left_, task.weight) : 1 / count;
  weight_left_ -= task.weight;
  return std::pair(task.key, basic + (seconds - basic * count) * part);
}

}  // namespace tiletune
