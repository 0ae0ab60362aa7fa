// tiletune-npu-survey, which looks for NPUs in a process of its own, so that no fault of the
// vendor's runtime reaches the daemon.
#include <cstdlib>

#include "kernels/ascend/host/survey.h"

int main(int argc, char** argv) {
  namespace ascend = tiletune::ascend;
  const auto options = tiletune::BackendOptions::FromArguments({argv + 1, argv + argc});
  // _Exit skips the shutdown of the vendor's libraries: the driver cleans up when a process ends.
  std::_Exit(
      ascend::SurveyInThisProcess(options).SerializeToFileDescriptor(ascend::kInventoryFd) ? 0 : 1);
}
