#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/aclnn.h"

namespace tiletune::ascend {

// One aclnn function with its arguments. aclnn first plans a launch on the host, into an
// "executor", and then launches that. Planning takes longer than many kernels, so it is done before
// any timing.
class AclnnStep {
 public:
  // The function `name`, whose planning half takes `arguments`. NOT_FOUND if the toolkit lacks it.
  // `aclnn` and `npu` must outlive the step.
  template <typename... Arguments>
  static absl::StatusOr<std::unique_ptr<AclnnStep>> Make(const Aclnn& aclnn, const Npu& npu,
                                                         const std::string& name,
                                                         Arguments... arguments) {
    int (*plan)(Arguments..., uint64_t*, void**) = nullptr;
    std::unique_ptr<AclnnStep> step(new AclnnStep(aclnn, npu, name));
    if (!aclnn.operators.Find((name + "GetWorkspaceSize").c_str(), plan).ok() ||
        !aclnn.operators.Find(name.c_str(), step->launch_).ok()) {
      return absl::NotFoundError(absl::StrCat("this toolkit has no function ", name));
    }
    step->plan_ = [=](uint64_t* bytes, void** executor) {
      return plan(arguments..., bytes, executor);
    };
    return step;
  }

  AclnnStep(const AclnnStep&) = delete;
  AclnnStep& operator=(const AclnnStep&) = delete;
  ~AclnnStep();

  // Gets ready for this many calls of Enqueue. FAILED_PRECONDITION if the operator refuses.
  absl::Status Plan(int launches);
  // Puts one planned launch on the device's stream.
  absl::Status Enqueue();
  // DATA_LOSS if the operator wrote outside the workspace that it asked for.
  absl::Status RequireGuardsIntact() const;

 private:
  AclnnStep(const Aclnn& aclnn, const Npu& npu, std::string name)
      : aclnn_(aclnn), npu_(npu), name_(std::move(name)) {}

  const Aclnn& aclnn_;
  const Npu& npu_;
  std::string name_;
  std::function<int(uint64_t*, void**)> plan_;
  int (*launch_)(void* workspace, uint64_t bytes, void* executor, void* stream) = nullptr;
  std::deque<void*> executors_;  // One for each launch, or a single one if `repeatable_`.
  bool repeatable_ = false;
  uint64_t workspace_bytes_ = 0;
  DeviceBuffer workspace_;
};

}  // namespace tiletune::ascend
