#include "kernels/user/library.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "api/json.h"
#include "base/clock.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "google/protobuf/util/message_differencer.h"
#include "kernels/stock_operator.h"

namespace tiletune::user {
namespace {

// The descriptor at which a Python process finds its end of the socket.
constexpr int kChannelFd = 3;
// The version of the messages. The Python package has it too, in worker/channel.py.
constexpr int kVersion = 5;

// Importing a framework from a cold network disk can take minutes.
constexpr double kLoadSeconds = 300;
// A question is about a few hundred points, and lookups wait for its answer.
constexpr double kAnswerSeconds = 5;
// How long a process whose socket has closed gets to exit, so that its status can be reported.
constexpr double kExitSeconds = 1;

absl::Status RequireOwnName(const std::string& name) {
  constexpr std::array kBuiltIn = {"cpu_matmul", "cpu_softmax", "ascend_matmul", "ascend_softmax"};
  if (std::ranges::count(kBuiltIn, name) == 0 && FindStockOperator(name) == nullptr)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is a built-in kernel's name; give yours another, with name="));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Library>> Library::Load(std::string python,
                                                             std::vector<std::string> sources,
                                                             const Environment& environment) {
  std::shared_ptr<Library> library(new Library(std::move(python), std::move(sources), environment));
  const MutexLock lock(library->mutex_);
  absl::StatusOr<Inventory> inventory = library->Start();
  if (!inventory.ok()) return absl::InvalidArgumentError(inventory.status().message());
  for (const Kernel& kernel : inventory->kernels())
    TT_RETURN_IF_ERROR(RequireOwnName(kernel.name()));
  library->inventory_ = *std::move(inventory);
  return library;
}

const Kernel* Library::Find(absl::string_view name) const {
  const auto found = std::ranges::find(inventory_.kernels(), name, &Kernel::name);
  return found == inventory_.kernels().end() ? nullptr : &*found;
}

const Kernel* Library::Find(const v1::Query& query) const {
  if (const Kernel* declared = Find(query.kernel())) return declared;
  return inventory_.has_recorded() && query.problem().has_custom() ? &inventory_.recorded()
                                                                   : nullptr;
}

std::vector<std::string> Library::Command(const std::string& role) const {
  std::vector<std::string> command;
  if (!environment_.empty()) command.emplace_back("/usr/bin/env");
  for (const auto& [name, value] : environment_) command.push_back(absl::StrCat(name, "=", value));
  command.insert(command.end(), {python_, "-m", "tiletune.worker", role});
  command.insert(command.end(), sources_.begin(), sources_.end());
  return command;
}

absl::StatusOr<Reply> Library::Ask(const Question& question) const {
  const std::string line = ToShortJson(question) + '\n';
  const MutexLock lock(mutex_);
  if (!process_ || process_->child.Wait(0)) {
    TT_ASSIGN_OR_RETURN(const Inventory now, Start());
    if (!google::protobuf::util::MessageDifferencer::Equals(now, inventory_)) {
      process_.reset();
      return absl::FailedPreconditionError(
          "the loaded kernels have changed since the daemon started; restart it");
    }
  }
  // If the line cannot be sent, Receive finds out why.
  if (process_) send(process_->channel.get(), line.data(), line.size(), MSG_NOSIGNAL);
  Reply reply;
  TT_RETURN_IF_ERROR(WithContext(question.kernel() + "'s rules", Receive(kAnswerSeconds, reply)));
  if (!reply.error().empty()) return absl::InvalidArgumentError(reply.error());
  return reply;
}

absl::StatusOr<Inventory> Library::Start() const {
  process_.reset();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return ErrnoError(absl::StatusCode::kUnavailable, "cannot make a socket for Python");
  UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  // Whatever the users' code prints goes to the log, not among results.
  TT_ASSIGN_OR_RETURN(
      ChildProcess child,
      ChildProcess::Start(Command("library"), {{.ours = theirs.get(), .theirs = kChannelFd},
                                               {.ours = STDERR_FILENO, .theirs = STDOUT_FILENO}}));
  theirs = UniqueFd();
  process_ = Process{.channel = std::move(ours), .child = std::move(child)};

  Inventory inventory;
  if (const absl::Status received = Receive(kLoadSeconds, inventory); !received.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        received.message(), "; see that the tiletune package is installed for it (--python)"));
  }
  if (inventory.version() == kVersion && inventory.error().empty()) return inventory;
  process_.reset();
  return absl::FailedPreconditionError(
      inventory.version() == kVersion
          ? inventory.error()
          : python_ + " has the tiletune package of another release than this daemon");
}

absl::Status Library::Receive(double seconds, google::protobuf::Message& message) const {
  const double deadline = MonotonicSeconds() + seconds;
  std::string line;
  std::string failure = "is not running";
  while (process_ && !line.ends_with('\n')) {
    pollfd entry = {.fd = process_->channel.get(), .events = POLLIN, .revents = 0};
    const int milliseconds = static_cast<int>(std::max(deadline - MonotonicSeconds(), 0.0) * 1000);
    std::array<char, 4096> piece{};
    if (TEMP_FAILURE_RETRY(poll(&entry, 1, milliseconds)) <= 0) {
      failure = absl::StrCat("gave no answer in ", seconds, " s");
      process_.reset();
    } else if (const auto size = read(entry.fd, piece.data(), piece.size()); size > 0) {
      line.append(piece.data(), size);
    } else {
      failure =
          DescribeExit(process_->child.Wait(kExitSeconds).value_or(ChildProcess::kUnknownExit));
      process_.reset();
    }
  }
  if (!process_) return absl::FailedPreconditionError(absl::StrCat(python_, " ", failure));
  return ParseJson(line, message);
}

}  // namespace tiletune::user
