#include "ops/constraints.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "api/field_rules.h"
#include "base/status_macros.h"
#include "ops/operator.h"

namespace tiletune {
namespace {

using google::protobuf::FieldDescriptor;

absl::Status ValidateRange(const std::string& name, const v1::SizeRange& range) {
  TT_RETURN_IF_ERROR(RequireKnownFields(name, range));
  TT_RETURN_IF_ERROR(RequireAtLeast(name + ".min", LeastOf(range), 1));
  return RequireAtLeast(name + ".max", GreatestOf(range), LeastOf(range));
}

// A count or a size must be at least 1. A byte budget, which is any int64 field, may be 0.
absl::Status ValidateField(const v1::Constraints& constraints, const FieldDescriptor* field) {
  const auto& reflection = *v1::Constraints::GetReflection();
  const std::string name = absl::StrCat("constraints.", field->name());
  if (field->is_repeated()) {
    for (int i = 0; i < reflection.FieldSize(constraints, field); ++i) {
      const int value = reflection.GetRepeatedEnumValue(constraints, field, i);
      if (value == 0 || field->enum_type()->FindValueByNumber(value) == nullptr) {
        return absl::InvalidArgumentError(absl::StrCat(name, " has the unknown value ", value));
      }
    }
    return absl::OkStatus();
  }
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return RequireAtLeast(name, reflection.GetInt32(constraints, field), 1);
    case FieldDescriptor::CPPTYPE_INT64:
      return RequireAtLeast(name, reflection.GetInt64(constraints, field), 0);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ValidateRange(
          name, static_cast<const v1::SizeRange&>(reflection.GetMessage(constraints, field)));
    default:
      return absl::OkStatus();
  }
}

absl::Status Validate(const v1::Constraints& constraints) {
  TT_RETURN_IF_ERROR(RequireKnownFields("constraints", constraints));
  TT_RETURN_IF_ERROR(RequireKnownValue("constraints.traversal", constraints.traversal()));
  std::vector<const FieldDescriptor*> fields;
  v1::Constraints::GetReflection()->ListFields(constraints, &fields);
  for (const FieldDescriptor* field : fields) TT_RETURN_IF_ERROR(ValidateField(constraints, field));
  return absl::OkStatus();
}

void CheckBudget(const char* buffer, bool limited, int64_t limit, int64_t used,
                 Violations& violations) {
  violations.Require(!limited || used <= limit,
                     "the tiling takes %d bytes, above constraints.max_%s_bytes, %d", used, buffer,
                     limit);
}

}  // namespace

absl::StatusOr<v1::Constraints> CanonicalConstraints(const v1::Constraints& constraints,
                                                     const v1::Problem& problem, int cores) {
  v1::Constraints kept;
  if (constraints.ByteSizeLong() == 0) return kept;
  TT_RETURN_IF_ERROR(Validate(constraints));
  if (AllowedCores(constraints, cores) < cores) kept.set_max_cores(constraints.max_cores());
  if (constraints.has_double_buffer()) kept.set_double_buffer(constraints.double_buffer());
  if (constraints.deterministic()) kept.set_deterministic(true);
  if (constraints.has_max_workspace_bytes()) {
    kept.set_max_workspace_bytes(constraints.max_workspace_bytes());
  }
  TT_RETURN_IF_ERROR(OperatorOf(problem).KeepConstraints(constraints, problem, kept));
  return kept;
}

void CheckCoresAndBuffering(const v1::Constraints& constraints, int used_cores, bool double_buffer,
                            Violations& violations) {
  violations.Require(!constraints.has_max_cores() || used_cores <= constraints.max_cores(),
                     "used_cores %d is above constraints.max_cores, %d", used_cores,
                     constraints.max_cores());
  violations.Require(
      !constraints.has_double_buffer() || double_buffer == constraints.double_buffer(),
      "double_buffer is %s, against constraints.double_buffer", double_buffer ? "on" : "off");
}

void CheckBudgets(const v1::Constraints& constraints, const BufferUse& use,
                  Violations& violations) {
  CheckBudget("l1", constraints.has_max_l1_bytes(), constraints.max_l1_bytes(), use.l1, violations);
  CheckBudget("l0c", constraints.has_max_l0c_bytes(), constraints.max_l0c_bytes(), use.l0c,
              violations);
  CheckBudget("ub", constraints.has_max_ub_bytes(), constraints.max_ub_bytes(), use.ub, violations);
  CheckBudget("workspace", constraints.has_max_workspace_bytes(), constraints.max_workspace_bytes(),
              use.workspace, violations);
}

int AllowedCores(const v1::Constraints& constraints, int cores) {
  return constraints.has_max_cores() ? std::min(constraints.max_cores(), cores) : cores;
}

int64_t Clamp(int64_t size, const v1::SizeRange& range) {
  return std::clamp(size, LeastOf(range), GreatestOf(range));
}

}  // namespace tiletune
