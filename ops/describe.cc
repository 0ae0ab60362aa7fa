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
  if (OperatorOf(query.problem()).facts().weights_input &&
      query.cache_mode() == v1::CACHE_MODE_WARM)
    text += " warm";
  const std::string constraints = Describe(query.constraints());
  if (!constraints.empty()) absl::StrAppend(&text, " [", constraints, "]");
  return text;
}

std::string Describe(const v1::Tiling& tiling) { return OperatorOf(tiling).Describe(tiling); }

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
