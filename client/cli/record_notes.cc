#include "client/cli/record_notes.h"

#include "absl/strings/str_cat.h"
#include "client/cli/output.h"
#include "ops/key.h"
#include "ops/provisional.h"
#include "tiletune/describe.h"

namespace tiletune::cli {

void ProvisionalCount::Add(const v1::Answer& answer) {
  records_ +=
      answer.source() == v1::SOURCE_MEASURED || answer.source() == v1::SOURCE_COVERED ? 1 : 0;
  provisional_ += IsProvisional(answer) ? 1 : 0;
}

void ProvisionalCount::Warn() const {
  if (provisional_ == 0) return;
  cli::Warn(absl::StrCat(provisional_, " of ", records_,
                         " records provisional: measured on a busy device; sweep, warmup or "
                         "--refine measures them again"));
}

std::string DescribeMeasuredFor(const v1::Answer& answer) {
  if (!answer.has_measured_for()) return "";
  const v1::Query& other = answer.measured_for();
  const bool versions_differ =
      !answer.kernel_version().empty() && other.kernel_version() != answer.kernel_version();
  const auto name = [&](const std::string& target, const std::string& version) {
    if (other.target() == answer.target()) return "kernel version " + version;
    return absl::StrCat("target ", target,
                        versions_differ ? " with kernel version " + version : "");
  };
  return absl::StrCat("a record is stored for ", name(other.target(), other.kernel_version()),
                      ", but this is ", name(answer.target(), answer.kernel_version()));
}

std::string WhyGateFails(const v1::Answer& answer, Gate gate) {
  const std::string problem = Describe(KeyOf(answer));
  if (answer.source() == v1::SOURCE_COVERED && !gate.takes_covered)
    return "not tuned: " + problem + ": a table covers it, which --require-covered accepts";
  if (answer.source() != v1::SOURCE_MEASURED && answer.source() != v1::SOURCE_COVERED) {
    return absl::StrCat("not tuned: ", problem, answer.has_measured_for() ? ": " : "",
                        DescribeMeasuredFor(answer));
  }
  return gate.needs_quiet && IsProvisional(answer) ? "provisional: " + problem : "";
}

}  // namespace tiletune::cli
