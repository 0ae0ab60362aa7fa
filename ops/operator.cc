#include "ops/operator.h"

#include "absl/strings/str_cat.h"
#include "ops/custom/operator.h"
#include "ops/matmul/operator.h"
#include "ops/named/operator.h"
#include "ops/softmax/operator.h"

namespace tiletune {
namespace {

// Never destroyed, so that a thread may still look an operator up while the process exits.
std::vector<const Operator*>& Registry() {
  static auto* const operators =
      new std::vector{&MatmulOperator(), &SoftmaxOperator(), &CustomOperator()};
  return *operators;
}

}  // namespace

void RegisterOperator(const NamedOperator& op) { Registry().push_back(&op); }

std::span<const Operator* const> Operators() { return Registry(); }

const Operator* FindOperator(absl::string_view name) {
  for (const Operator* op : Operators()) {
    if (op->facts().name == name) return op;
  }
  return nullptr;
}

std::string OperatorNames(absl::string_view prefix) {
  std::string text;
  for (const Operator* op : Operators()) {
    const char* separator = text.empty() ? "" : op == Operators().back() ? " or " : ", ";
    absl::StrAppend(&text, separator, prefix, op->facts().name);
  }
  return text;
}

const Operator& OperatorOf(const v1::Problem& problem) {
  switch (problem.op_case()) {
    case v1::Problem::kMatmul:
      return MatmulOperator();
    case v1::Problem::kSoftmax:
      return SoftmaxOperator();
    case v1::Problem::kCustom:
      return CustomOperator();
    default:
      const auto* op = dynamic_cast<const NamedOperator*>(FindOperator(problem.named().op()));
      return op != nullptr ? *op : UnknownOperator();
  }
}

const Operator& OperatorOf(const v1::Tiling& tiling) {
  switch (tiling.op_case()) {
    case v1::Tiling::kMatmul:
      return MatmulOperator();
    case v1::Tiling::kSoftmax:
      return SoftmaxOperator();
    case v1::Tiling::kKnobs:
      return CustomOperator();
    default:
      return UnknownOperator();  // All named operators describe their tilings alike.
  }
}

}  // namespace tiletune
