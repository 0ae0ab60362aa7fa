#include "kernels/ascend/backend.h"
#include "kernels/catalog.h"
#include "kernels/cpu/backend.h"
#include "kernels/user/backend.h"

namespace tiletune {

std::vector<std::unique_ptr<Backend>> BuiltInBackends(const BackendOptions& options) {
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(ascend::MakeBackend(options));
  backends.push_back(cpu::MakeBackend());
  backends.push_back(user::MakeBackend(options));
  return backends;
}

}  // namespace tiletune
