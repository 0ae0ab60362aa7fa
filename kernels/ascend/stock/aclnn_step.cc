#include "kernels/ascend/stock/aclnn_step.h"

namespace tiletune::ascend {

AclnnStep::~AclnnStep() {
  if (repeatable_) aclnn_.aclDestroyAclOpExecutor(executors_.front());
}

absl::Status AclnnStep::Plan(int launches) {
  while (!repeatable_ && std::ssize(executors_) < launches) {
    void* executor = nullptr;
    const absl::Status planned =
        npu_.acl().Check(plan_(&workspace_bytes_, &executor), name_.c_str());
    if (!planned.ok()) return absl::FailedPreconditionError(planned.message());
    // Some operators refuse to make their executor repeatable, which leaves it good for one launch.
    repeatable_ = executors_.empty() && aclnn_.aclSetAclOpExecutorRepeatable != nullptr &&
                  aclnn_.aclSetAclOpExecutorRepeatable(executor) == 0;
    executors_.push_back(executor);
  }
  const auto size = static_cast<int64_t>(workspace_bytes_);
  if (size <= workspace_.size()) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(workspace_, DeviceBuffer::Allocate(npu_.acl(), size));
  return workspace_.Poison(size);
}

absl::Status AclnnStep::Enqueue() {
  if (executors_.empty()) return absl::InternalError(name_ + " was not planned");
  void* executor = executors_.front();
  if (!repeatable_) executors_.pop_front();
  return npu_.acl().Check(launch_(workspace_.data(), workspace_bytes_, executor, npu_.stream()),
                          name_.c_str());
}

absl::Status AclnnStep::RequireGuardsIntact() const {
  if (workspace_.data() == nullptr) return absl::OkStatus();
  return workspace_.RequireGuardsIntact(workspace_.size(), "workspace");
}

}  // namespace tiletune::ascend
