#include <iostream>

#include "absl/strings/str_cat.h"
#include "api/json.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/commands.h"
#include "ops/key.h"

namespace tiletune::cli {

absl::StatusOr<Verdict> Check(const Invocation& invocation, const Client& client) {
  int64_t lines = 0;
  int64_t illegal = 0;
  int64_t first_illegal = 0;
  const auto check_line = [&](absl::string_view line, int64_t number) {
    v1::Answer answer;
    TT_RETURN_IF_ERROR(WithContext("each line must be one answer", ParseJson(line, answer)));
    if (answer.target().empty()) answer.set_target(invocation.query.target());
    if (answer.kernel().empty()) answer.set_kernel(invocation.query.kernel());
    TT_ASSIGN_OR_RETURN(const v1::CheckTilingResponse verdict, client.Check(answer));
    std::cout << ToShortJson(verdict) << '\n';
    ++lines;
    if (!verdict.legal() && illegal++ == 0) first_illegal = number;
    return absl::OkStatus();
  };
  TT_RETURN_IF_ERROR(ForEachLine(invocation.file, check_line));
  if (lines == 0) return absl::InvalidArgumentError(invocation.file + " has no tilings");
  if (illegal == 0) return Verdict::kDone;
  std::cerr << "tiletune: " << illegal << " of " << lines << " tilings illegal, the first on line "
            << first_illegal << '\n';
  return Verdict::kGateNotMet;
}

}  // namespace tiletune::cli
