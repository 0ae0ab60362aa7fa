#include "client/cli/output.h"

#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/cli/progress_display.h"

namespace tiletune::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// The first Ctrl-C asks for a clean stop; a second has its usual effect.
void CatchInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void Warn(const std::string& text) {
  // The longest real message quotes a compiler, in a few thousand bytes.
  constexpr size_t kLongestMessageBytes = 4096;
  std::cerr << "tiletune: " + Printable(Excerpt(text, kLongestMessageBytes)) + '\n';
}

absl::Status Deliver(const Invocation& invocation, const std::string& text) {
  if (invocation.out.empty() || invocation.out == "-") {
    std::cout << text;
    return absl::OkStatus();
  }
  return WriteOutput(invocation.out, text, invocation.output_rules());
}

absl::Status FollowJob(const Client& client,
                       absl::FunctionRef<absl::Status(const Client::OnProgress&)> start,
                       v1::Job* last_state) {
  CatchInterrupt();
  v1::Job job;
  absl::Status status = [&] {
    ProgressDisplay display;
    return start([&](const v1::Job& state) {
      job = state;
      display.Show(job);
      return interrupted == 0;
    });
  }();
  if (last_state != nullptr) *last_state = job;
  if (interrupted == 0 || !absl::IsCancelled(status)) return status;
  if ((job.has_waiting() ? job.waiting() : job.requests()) > 1) {
    return absl::CancelledError(
        absl::StrCat("interrupted; job ", job.id(), " goes on for the others who asked"));
  }
  TT_RETURN_IF_ERROR(client.CancelJob(job.id()).status());
  return absl::CancelledError(absl::StrCat("interrupted; job ", job.id(), " was cancelled"));
}

}  // namespace tiletune::cli
