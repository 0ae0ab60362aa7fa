#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/child_process.h"
#include "base/mutex.h"
#include "base/unique_fd.h"
#include "library.pb.h"

namespace tiletune::user {

// The users' Python kernels that a daemon was started with. Their code runs only in child
// processes, of which one stays to answer questions about their rules. Thread-safe.
class Library {
 public:
  // `sources` are files, modules or records. INVALID_ARGUMENT, with Python's message, if one does
  // not load. Every Python process has `environment` added to the daemon's own.
  static absl::StatusOr<std::shared_ptr<const Library>> Load(std::string python,
                                                             std::vector<std::string> sources,
                                                             const Environment& environment = {});

  const Inventory& inventory() const { return inventory_; }

  // Null if no kernel has this name.
  const Kernel* Find(absl::string_view name) const;
  // The query's kernel by its name, or else the one that stands for recorded kernels.
  const Kernel* Find(const v1::Query& query) const;

  // The command that starts a Python process in a role: "library", or the id of a device to work
  // on.
  std::vector<std::string> Command(const std::string& role) const;

  // A process that has died or hangs is replaced at the next question.
  absl::StatusOr<Reply> Ask(const Question& question) const;

 private:
  struct Process {
    UniqueFd channel;
    ChildProcess child;
  };

  Library(std::string python, std::vector<std::string> sources, Environment environment)
      : python_(std::move(python)),
        sources_(std::move(sources)),
        environment_(std::move(environment)) {}

  absl::StatusOr<Inventory> Start() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Receive(double seconds, google::protobuf::Message& message) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::string python_;
  std::vector<std::string> sources_;
  Environment environment_;
  Inventory inventory_;
  mutable Mutex mutex_;
  mutable std::optional<Process> process_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune::user
