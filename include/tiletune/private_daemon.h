// Starts a tiletuned for one program alone, as `tiletune --db` does. Link tiletune::client.
//
// The daemon listens on a temporary socket, and writes its errors to the program's standard error.
// It stops when the object is destroyed, or when the thread that started it ends.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tiletune {

class ChildProcess;

class PrivateDaemon {
 public:
  // Returns once the daemon serves. An empty `db` gives it a temporary database, and a database
  // that cannot be written is served read-only. INVALID_ARGUMENT if the daemon refuses the
  // database.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(const std::filesystem::path& program,
                                                              const std::string& db);

  // Starts a daemon that only reads, and logs misses. Any number of these can share `db`, with each
  // other and with one daemon that writes it. Each serves the records as they were at its start.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> StartReader(
      const std::filesystem::path& program, const std::string& db);

  // Start or StartReader, with further flags of the daemon, such as {"--load=kernels.py"}.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> StartWith(
      const std::filesystem::path& program, const std::string& db, bool only_reads,
      const std::vector<std::string>& flags);

  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  std::string address() const { return "unix:" + (folder_ / "socket").string(); }
  pid_t pid() const;

 private:
  explicit PrivateDaemon(std::filesystem::path folder);

  std::filesystem::path folder_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace tiletune
