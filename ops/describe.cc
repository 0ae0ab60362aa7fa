#include "tiletune/describe.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "api/field_text.h"
#include "ops/operator.h"

namespace tiletune {

using google::protobuf::FieldDescriptor;

std::string Describe(const v1::Problem& problem) { return OperatorOf(problem).Describe(problem); }

std::string Describe(const v1::Constraints& constraints) {
  std::vector<const FieldDescriptor*> fields;
  v1::Constraints::GetReflection()->ListFields(constraints, &fields);
  return absl::StrJoin(fields, " ", [&](std::string* out, const FieldDescriptor* field) {
    absl::StrAppend(out, field->name(), "=", DescribeField(constraints, *field));
  });
}

std::string Describe(const v1::Query& query) {
  std::string text = Describe(query.problem());
  // A problem alone does not say which of a user's kernels is meant.
  if (!query.kernel().empty() &&
      (query.problem().has_custom() || query.kernel_version().starts_with("py-")))
    text = absl::StrCat(query.kernel(), ": ", text);
  if (OperatorOf(query.problem()).facts().weights_input &&
      query.cache_mode() == v1::CACHE_MODE_WARM)
    text += " warm";
  const std::string constraints = Describe(query.constraints());
  if (!constraints.empty()) absl::StrAppend(&text, " [", constraints, "]");
  return text;
}

std::string Describe(const v1::Tiling& tiling) { return OperatorOf(tiling).Describe(tiling); }

std::string Describe(const v1::Rival& rival) {
  if (!rival.has_time_us())
    return absl::StrCat(rival.name(), " could not be timed: ", rival.failure());
  const std::string timed =
      absl::StrCat(rival.name(), " at ", DescribeMicroseconds(rival.time_us()));
  if (!rival.has_gain()) return timed + " had too few rounds to compare";
  const v1::Gain& gain = rival.gain();
  if (gain.high() < 1) {
    return absl::StrFormat("%s is %.2fx as fast as this tiling (95%%: %.2f to %.2f)", timed,
                           1 / gain.ratio(), 1 / gain.high(), 1 / gain.low());
  }
  if (gain.low() <= 1)
    return absl::StrCat("this tiling is as fast as ", timed, ", within the noise");
  return absl::StrFormat("this tiling is %.2fx as fast as %s (95%%: %.2f to %.2f)", gain.ratio(),
                         timed, gain.low(), gain.high());
}

std::string DescribeBytes(double bytes) {
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
    if (bytes < 1024) return absl::StrFormat("%.4g %s", bytes, unit);
    bytes /= 1024;
  }
  return absl::StrFormat("%.4g TiB", bytes);
}

std::string DescribeMicroseconds(double time_us) {
  if (time_us < 1e3) return absl::StrFormat("%.*f us", time_us < 10 ? 2 : 1, time_us);
  if (time_us < 1e6) return absl::StrFormat("%.2f ms", time_us / 1e3);
  return absl::StrFormat("%.2f s", time_us / 1e6);
}

}  // namespace tiletune
