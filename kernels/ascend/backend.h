#pragma once

#include <memory>

#include "kernels/backend.h"

namespace tiletune::ascend {

std::unique_ptr<Backend> MakeBackend(const BackendOptions& options);

}  // namespace tiletune::ascend
