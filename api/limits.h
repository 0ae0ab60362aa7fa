// The limits that client and daemon must agree on. service.proto states them.
#pragma once

#include <cstdint>

namespace tiletune {

// The largest request, which has room for a sweep of kMaxWorkloadProblems.
constexpr int kMaxRequestBytes = 32 << 20;
// The largest item of a request, such as one query or record. It has room for the longest line that
// a file may have.
constexpr int kMaxItemBytes = 2 << 20;
// The most items in one BatchLookup or Import, which bounds how long one call can take.
constexpr int kMaxBatch = 10000;
// The most distinct problems in a workload or a sweep: over two days of tuning at the default
// budget.
constexpr int kMaxWorkloadProblems = 100000;

// The version of the bundle format. A later release reads every earlier version.
constexpr int32_t kBundleVersion = 2;

}  // namespace tiletune
