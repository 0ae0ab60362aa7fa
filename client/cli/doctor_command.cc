#include <iostream>
#include <sstream>

#include "absl/strings/str_format.h"
#include "api/json.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "client/cli/output.h"
#include "client/cli/table.h"
#include "tiletune/words.h"

namespace tiletune::cli {
namespace {

void Print(const v1::Finding& finding, std::ostream& out) {
  Table table;
  table.Add({absl::StrFormat("%-6s", Word(finding.result())),
             absl::StrFormat("%-46s", finding.step()), finding.detail()});
  if (!finding.advice().empty()) table.Add({"", "what to do:", finding.advice()});
  table.Print(out);
}

}  // namespace

absl::StatusOr<Verdict> Doctor(const Invocation& invocation, const Client& client) {
  v1::DiagnoseRequest request;
  request.set_target(invocation.query.target());
  request.set_thorough(!invocation.out.empty());
  if (invocation.budget_seconds) request.set_budget_seconds(*invocation.budget_seconds);
  std::ostringstream report;
  report << "tiletune " << TunerVersion() << ", doctor --report\n";
  int failures = 0;
  // A diagnosis compiles kernels, which is slow, so each step is printed as soon as it ends.
  const absl::Status ended = client.Examine(request, [&](const v1::Finding& finding) {
    if (finding.result() == v1::STEP_RESULT_FAILED) ++failures;
    Print(finding, report);
    if (invocation.out == "-") return;
    if (invocation.json) {
      std::cout << ToJson(finding) << '\n';
    } else {
      Print(finding, std::cout);
    }
    std::cout.flush();
  });
  // Even a diagnosis that broke off has found something worth sharing.
  if (request.thorough()) {
    if (!ended.ok()) report << "The diagnosis broke off here.\n";
    TT_RETURN_IF_ERROR(Deliver(invocation, report.str()));
  }
  TT_RETURN_IF_ERROR(ended);
  if (failures == 0) return Verdict::kDone;
  return absl::AbortedError(absl::StrFormat("%d of the steps failed", failures));
}

}  // namespace tiletune::cli
