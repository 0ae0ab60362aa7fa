#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/child_process.h"

namespace tiletune {

// A tiletuned of one's own, on a temporary socket. It stops with this object, or with the thread
// that started it. Its errors go to standard error.
class PrivateDaemon {
 public:
  // Returns once it serves. Without a `db` it has a temporary one, and one that cannot be
  // written is served read-only. If the daemon refuses its input
  // the error is INVALID_ARGUMENT.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(const std::filesystem::path& program,
                                                              const std::string& db);

  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  std::string address() const { return "unix:" + (folder_ / "socket").string(); }
  pid_t pid() const { return process_ ? process_->pid() : 0; }

 private:
  explicit PrivateDaemon(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
  std::optional<ChildProcess> process_;
};

}  // namespace tiletune
