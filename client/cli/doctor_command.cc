#include <iostream>

#include "absl/strings/str_format.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "client/cli/commands.h"
#include "client/cli/table.h"
#include "tiletune/words.h"

namespace tiletune::cli {

absl::StatusOr<Verdict> Doctor(const Invocation& invocation, const Client& client) {
  int failures = 0;
  // A diagnosis compiles kernels, which is slow, so each step is printed as soon as it ends.
  TT_RETURN_IF_ERROR(client.Diagnose(invocation.query.target(), [&](const v1::Finding& finding) {
    if (finding.result() == v1::STEP_RESULT_FAILED) ++failures;
    if (invocation.json) {
      std::cout << ToJson(finding) << '\n';
    } else {
      Table table;
      table.Add({absl::StrFormat("%-6s", Word(finding.result())),
                 absl::StrFormat("%-46s", finding.step()), finding.detail()});
      if (!finding.advice().empty()) table.Add({"", "what to do:", finding.advice()});
      table.Print(std::cout);
    }
    std::cout.flush();
  }));
  if (failures == 0) return Verdict::kDone;
  return absl::AbortedError(absl::StrFormat("%d of the steps failed", failures));
}

}  // namespace tiletune::cli
