// The limits that client and daemon must agree on. service.proto states them.
#pragma once

#include <cstdint>

namespace tiletune {

constexpr int kMaxRequestBytes = 32 << 20;
constexpr int kMaxBatch = 10000;
constexpr int kMaxWorkloadProblems = 100000;

// The format of an exported record. A later release reads every earlier one.
constexpr int32_t kBundleVersion = 1;

}  // namespace tiletune
