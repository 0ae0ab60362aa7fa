// How commands print their results, and how they follow a job's progress.
#pragma once

#include <iostream>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "api/json.h"
#include "client/cli/commands.h"
#include "client/cli/record_notes.h"
#include "client/cli/views.h"

namespace tiletune::cli {

// Prints a list of items: with --json each as it arrives, and otherwise as one table at the end.
template <typename Item>
class Listing {
 public:
  Listing(const Invocation& invocation, ListView<Item> view)
      : json_(invocation.json), view_(std::move(view)) {
    table_.Add(view_.heading);
  }

  void Add(const Item& item) {
    empty_ = false;
    if constexpr (std::is_same_v<Item, v1::Answer>) provisional_.Add(item);
    if (json_) {
      std::cout << ToJson(item) << '\n';
    } else {
      table_.Add(view_.row(item));
    }
  }

  Verdict Finish() const {
    if (!json_ && empty_) std::cerr << view_.when_empty << '\n';
    if (!json_ && !empty_) table_.Print(std::cout);
    provisional_.Warn();
    return Verdict::kDone;
  }

 private:
  bool json_;
  ListView<Item> view_;
  Table table_;
  bool empty_ = true;
  ProvisionalCount provisional_;
};

// Prints one line on standard error. Control characters become spaces, so that text from a file
// cannot drive the terminal.
void Warn(const std::string& text);

// Writes a command's result to the file of --out, whole or not at all, or else to standard output.
absl::Status Deliver(const Invocation& invocation, const std::string& text);

// Shows the progress of the job that `start` starts. Ctrl-C cancels the job, unless other callers
// are waiting for it too.
absl::Status FollowJob(const Client& client,
                       absl::FunctionRef<absl::Status(const Client::OnProgress&)> start,
                       v1::Job* last_state = nullptr);

}  // namespace tiletune::cli
