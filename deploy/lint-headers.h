// Parsing these headers is half of clang-tidy's time, so deploy/lint.sh precompiles them.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <random>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tiletune/v1/service.pb.h"

#ifdef FOR_TESTS
#include "gmock/gmock.h"
#endif
