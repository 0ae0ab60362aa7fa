#include "runtime/calls.h"

#include <pthread.h>

#include <exception>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "tiletune/runtime.h"

namespace tiletune::runtime {
namespace {

thread_local std::string last_error;

std::shared_mutex fork_mutex;
// A child cannot unlock what its parent's thread locked, so it makes the mutex anew.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): nothing here throws.
[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); }, [] { std::construct_at(&fork_mutex); });

}  // namespace

int32_t Report(absl::FunctionRef<absl::Status()> body) {
  absl::Status status;
  try {
    status = body();
  } catch (const std::exception& error) {
    status = absl::ResourceExhaustedError(error.what());
  }
  if (!status.ok()) last_error = std::string(status.message());
  return static_cast<int32_t>(status.code());
}

int32_t ReportBetweenForks(absl::FunctionRef<absl::Status()> body) {
  const std::shared_lock lock(fork_mutex);
  return Report(body);
}

absl::Status RequireGiven(const char* name, const void* pointer) {
  return pointer != nullptr ? absl::OkStatus()
                            : absl::InvalidArgumentError(absl::StrCat(name, " is null"));
}

const Catalog& HostCatalog() {
  static const auto* const catalog = new Catalog(BuiltInBackends());
  return *catalog;
}

}  // namespace tiletune::runtime

const char* tiletune_last_error() { return tiletune::runtime::last_error.c_str(); }
