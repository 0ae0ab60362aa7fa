#include <cstdlib>

#include "kernels/ascend/runtime/survey.h"

int main(int argc, char** argv) {
  namespace ascend = tiletune::ascend;
  const auto options = tiletune::BackendOptions::FromArguments({argv + 1, argv + argc});
  // The vendor's libraries are not asked to shut down: the driver does that when a process ends.
  std::_Exit(
      ascend::SurveyInThisProcess(options).SerializeToFileDescriptor(ascend::kInventoryFd) ? 0 : 1);
}
