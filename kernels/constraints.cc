#include "kernels/constraints.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/tiling_rules.h"
#include "proto/field_rules.h"
#include "proto/words.h"

namespace tiletune {
namespace {

using google::protobuf::FieldDescriptor;

constexpr int64_t kUnbounded = std::numeric_limits<int32_t>::max();

int64_t Low(const v1::SizeRange& range) { return range.has_min() ? range.min() : 1; }
int64_t High(const v1::SizeRange& range) { return range.has_max() ? range.max() : kUnbounded; }

absl::Status ValidateRange(const std::string& name, const v1::SizeRange& range) {
  TT_RETURN_IF_ERROR(RequireKnownFields(name, range));
  TT_RETURN_IF_ERROR(RequireAtLeast(name + ".min", Low(range), 1));
  return RequireAtLeast(name + ".max", High(range), Low(range));
}

// Counts and sizes start at 1; byte budgets, the only int64 fields, at 0.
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

// Copies the ends of `range` that exclude a size from 1 to `largest`.
void KeepRange(const v1::SizeRange& range, int64_t largest,
               v1::SizeRange* (v1::Constraints::*field)(), v1::Constraints& kept) {
  if (Low(range) > 1) (kept.*field)()->set_min(range.min());
  if (High(range) < largest) (kept.*field)()->set_max(range.max());
}

absl::Status KeepSchedules(const v1::Constraints& given, v1::Constraints& kept) {
  for (int value = 1; value <= v1::Schedule_MAX; ++value) {
    const auto schedule = static_cast<v1::Schedule>(value);
    if (Allows(given, schedule) && (!given.has_split_k() || given.split_k() == SplitsK(schedule))) {
      kept.add_schedules(schedule);
    }
  }
  if (kept.schedules().empty()) {
    return absl::InvalidArgumentError("constraints.split_k excludes all of constraints.schedules");
  }
  if (kept.schedules_size() == v1::Schedule_MAX) kept.clear_schedules();
  return absl::OkStatus();
}

absl::Status KeepForMatmul(const v1::Constraints& given, const v1::Matmul& matmul,
                           v1::Constraints& kept) {
  using C = v1::Constraints;
  KeepRange(given.base_m(), kUnbounded, &C::mutable_base_m, kept);
  KeepRange(given.base_n(), kUnbounded, &C::mutable_base_n, kept);
  KeepRange(given.base_k(), kUnbounded, &C::mutable_base_k, kept);
  KeepRange(given.single_core_m(), matmul.m(), &C::mutable_single_core_m, kept);
  KeepRange(given.single_core_n(), matmul.n(), &C::mutable_single_core_n, kept);
  KeepRange(given.single_core_k(), matmul.k(), &C::mutable_single_core_k, kept);
  TT_RETURN_IF_ERROR(KeepSchedules(given, kept));
  const bool may_split_k =
      Allows(kept, v1::SCHEDULE_SPLIT_K) || Allows(kept, v1::SCHEDULE_STREAM_K);
  if (given.align_m() > 1 && matmul.m() > 1) kept.set_align_m(given.align_m());
  if (given.align_n() > 1 && matmul.n() > 1) kept.set_align_n(given.align_n());
  if (given.align_k() > 1 && matmul.k() > 1 && may_split_k) kept.set_align_k(given.align_k());
  if (given.has_max_l1_bytes()) kept.set_max_l1_bytes(given.max_l1_bytes());
  if (given.has_max_l0c_bytes()) kept.set_max_l0c_bytes(given.max_l0c_bytes());
  if (given.traversal() != v1::TRAVERSAL_UNSPECIFIED) kept.set_traversal(given.traversal());
  return absl::OkStatus();
}

absl::Status KeepForSoftmax(const v1::Constraints& given, const SoftmaxShape& shape,
                            v1::Constraints& kept) {
  if (given.has_max_ub_bytes()) kept.set_max_ub_bytes(given.max_ub_bytes());
  if (given.softmax_templates().empty()) return absl::OkStatus();
  int suitable = 0;
  for (int value = 1; value <= v1::SoftmaxTemplate_MAX; ++value) {
    const auto algorithm = static_cast<v1::SoftmaxTemplate>(value);
    if (WorksOnColumns(algorithm) != (shape.a0 > 1)) continue;
    ++suitable;
    if (absl::c_linear_search(given.softmax_templates(), value)) {
      kept.add_softmax_templates(algorithm);
    }
  }
  if (kept.softmax_templates().empty()) {
    return absl::InvalidArgumentError(absl::StrCat("constraints.softmax_templates needs an ",
                                                   shape.a0 > 1 ? "ARA" : "AR",
                                                   " template for this shape and axis"));
  }
  if (kept.softmax_templates_size() == suitable) kept.clear_softmax_templates();
  return absl::OkStatus();
}

void CheckRange(const char* name, int64_t size, const v1::SizeRange& range,
                Violations& violations) {
  violations.Require(size >= Low(range), "%s %d is below constraints.%s.min, %d", name, size, name,
                     Low(range));
  violations.Require(size <= High(range), "%s %d is above constraints.%s.max, %d", name, size, name,
                     High(range));
}

void CheckAlignment(char axis, int64_t size, int64_t extent, int64_t alignment,
                    Violations& violations) {
  violations.Require(alignment == 0 || size >= extent || size % alignment == 0,
                     "single_core_%c %d is no multiple of constraints.align_%c, %d", axis, size,
                     axis, alignment);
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
  TT_RETURN_IF_ERROR(problem.has_matmul()
                         ? KeepForMatmul(constraints, problem.matmul(), kept)
                         : KeepForSoftmax(constraints, SoftmaxShape(problem.softmax()), kept));
  return kept;
}

void CheckConstraints(const v1::Constraints& constraints, const MatmulShape& shape,
                      const v1::MatmulTiling& tiling, Violations& violations) {
  CheckCoresAndBuffering(constraints, tiling.used_cores(), tiling.double_buffer(), violations);
  CheckRange("base_m", tiling.base_m(), constraints.base_m(), violations);
  CheckRange("base_n", tiling.base_n(), constraints.base_n(), violations);
  CheckRange("base_k", tiling.base_k(), constraints.base_k(), violations);
  CheckRange("single_core_m", tiling.single_core_m(), constraints.single_core_m(), violations);
  CheckRange("single_core_n", tiling.single_core_n(), constraints.single_core_n(), violations);
  CheckRange("single_core_k", tiling.single_core_k(), constraints.single_core_k(), violations);
  CheckAlignment('m', tiling.single_core_m(), shape.m, constraints.align_m(), violations);
  CheckAlignment('n', tiling.single_core_n(), shape.n, constraints.align_n(), violations);
  CheckAlignment('k', tiling.single_core_k(), shape.k, constraints.align_k(), violations);
  violations.Require(Allows(constraints, tiling.schedule()),
                     "%s is excluded by constraints.schedules or constraints.split_k",
                     v1::Schedule_Name(tiling.schedule()));
  violations.Require(!constraints.has_traversal() || tiling.traversal() == constraints.traversal(),
                     "%s is not constraints.traversal", v1::Traversal_Name(tiling.traversal()));
}

void CheckConstraints(const v1::Constraints& constraints, const v1::SoftmaxTiling& tiling,
                      Violations& violations) {
  CheckCoresAndBuffering(constraints, tiling.used_cores(), tiling.double_buffer(), violations);
  violations.Require(constraints.softmax_templates().empty() ||
                         absl::c_linear_search(constraints.softmax_templates(), tiling.template_()),
                     "%s is not among constraints.softmax_templates",
                     v1::SoftmaxTemplate_Name(tiling.template_()));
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

bool Allows(const v1::Constraints& constraints, v1::Schedule schedule) {
  return constraints.schedules().empty() ||
         absl::c_linear_search(constraints.schedules(), schedule);
}

int AllowedCores(const v1::Constraints& constraints, int cores) {
  return constraints.has_max_cores() ? std::min(constraints.max_cores(), cores) : cores;
}

int64_t Clamp(int64_t size, const v1::SizeRange& range) {
  return std::clamp(size, Low(range), High(range));
}

int64_t FitBlockSize(int64_t size, int64_t extent, const v1::SizeRange& range, int64_t alignment) {
  const int64_t unit = std::max<int64_t>(alignment, 1);
  int64_t fitted = RoundUp(Clamp(size, range), unit);
  // Rounding up must neither pass the range nor undo a split.
  if (std::min(fitted, extent) > High(range) || (size < extent && fitted >= extent)) {
    const int64_t below = RoundDown(std::min(High(range), extent - 1), unit);
    if (below >= Low(range)) fitted = below;
  }
  return std::min(fitted, extent);
}

}  // namespace tiletune
