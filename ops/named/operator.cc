#include "ops/named/operator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/field_rules.h"
#include "base/fingerprint.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "ops/operands.h"
#include "ops/packing.h"
#include "ops/sizes.h"

namespace tiletune {
namespace {

OperatorFacts FactsOf(std::string name, std::string summary, std::vector<FieldFlag> sizes) {
  OperatorFacts facts = {
      .name = std::move(name), .summary = std::move(summary), .fields = std::move(sizes)};
  for (FieldFlag& size : facts.fields) {
    size.required = true;
    facts.list_fields.emplace_back(size.field);
  }
  facts.size_fields = absl::StrCat(facts.name, ".", absl::StrJoin(facts.list_fields, ", "));
  return facts;
}

// Joins a problem's sizes or a tiling's settings into text such as "a=1, b=2".
template <typename Items>
std::string JoinValues(const Items& items, absl::string_view separator) {
  return absl::StrJoin(items, separator, [](std::string* out, const auto& item) {
    absl::StrAppend(out, item.name(), "=", item.value());
  });
}

template <typename Items>
FieldTexts TextsOf(const Items& items) {
  FieldTexts texts;
  for (const auto& item : items) texts[item.name()] = absl::StrCat(item.value());
  return texts;
}

// No problem of this operator is ever canonical, so none has operands or a reference.
class Unknown final : public NamedOperator {
 public:
  Unknown() : NamedOperator("unknown", "", {}) {}

  absl::Status Canonicalise(v1::Problem& /*problem*/) const override {
    return absl::InvalidArgumentError("problem must hold " + OperatorNames("a "));
  }

  Work WorkOf(const v1::Problem& /*problem*/) const override { return {}; }

  int64_t OperandBytes(const v1::Problem& /*problem*/) const override { return 0; }

  std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& /*problem*/, uint64_t /*seed*/,
                                                double /*function_error*/) const override {
    return nullptr;
  }
};

}  // namespace

NamedOperator::NamedOperator(std::string name, std::string summary, std::vector<FieldFlag> sizes)
    : Operator(FactsOf(std::move(name), std::move(summary), std::move(sizes))) {}

absl::Status NamedOperator::Canonicalise(v1::Problem& problem) const {
  TT_RETURN_IF_ERROR(RequireKnownFields("named", problem.named()));
  v1::NamedProblem canonical;
  canonical.set_op(facts().name);
  double elements = 1;
  for (const FieldFlag& field : facts().fields) {
    v1::NamedSize& size = *canonical.add_sizes();
    size.set_name(field.field);
    size.set_value(SizeNamed(problem, field.field));
    TT_RETURN_IF_ERROR(RequireAtLeast(facts().name + "." + field.field, size.value(), 1));
    elements *= size.value();
  }
  if (problem.named().sizes_size() != canonical.sizes_size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("named.sizes must hold only ", facts().size_fields, ", once each"));
  }
  for (const v1::NamedSize& size : problem.named().sizes()) {
    TT_RETURN_IF_ERROR(RequireKnownFields("named.sizes", size));
  }
  // Bounding the product first keeps a subclass's OperandBytes from overflowing.
  TT_RETURN_IF_ERROR(RequireOperandsFit(facts().size_fields, elements));
  *problem.mutable_named() = std::move(canonical);
  return RequireOperandsFit(facts().size_fields, static_cast<double>(OperandBytes(problem)));
}

// Names enter as hashes, so this also serves a client that lacks the operator.
PackedProblem NamedOperator::Pack(const v1::Problem& problem) const {
  const auto& sizes = problem.named().sizes();
  PackedProblem words = {Fingerprint(problem.named().op())};
  for (int i = 0; i < std::min<int>(sizes.size(), kMostSizes); ++i) {
    words[1] = words[1] * 31 + Fingerprint(sizes[i].name());
    words[2 + i / 2] |= i % 2 == 0 ? PackPair(sizes[i].value(), 0) : PackPair(0, sizes[i].value());
  }
  words.back() = PackOperator(v1::Problem::kNamed) | PackPair(sizes.size(), 0);
  return words;
}

std::string NamedOperator::Describe(const v1::Problem& problem) const {
  if (!problem.has_named()) return "no problem";
  return absl::StrCat(problem.named().op(), " ", JoinValues(problem.named().sizes(), " "));
}

absl::Status NamedOperator::SetField(v1::Problem& problem, const std::string& field,
                                     absl::string_view text) const {
  TT_ASSIGN_OR_RETURN(const int32_t value, ParseInt32(text));
  v1::NamedProblem& named = *problem.mutable_named();
  named.set_op(facts().name);
  const auto held = std::ranges::find(*named.mutable_sizes(), field, &v1::NamedSize::name);
  v1::NamedSize& size = held != named.mutable_sizes()->end() ? *held : *named.add_sizes();
  size.set_name(field);
  size.set_value(value);
  return absl::OkStatus();
}

FieldTexts NamedOperator::CellsOf(const v1::Problem& problem) const {
  FieldTexts cells = TextsOf(problem.named().sizes());
  cells["op"] = problem.named().op();
  return cells;
}

absl::Status NamedOperator::KeepConstraints(const v1::Constraints& /*given*/,
                                            const v1::Problem& /*problem*/,
                                            v1::Constraints& /*kept*/) const {
  return absl::OkStatus();
}

ProblemPlace NamedOperator::PlaceOf(const v1::Problem& problem) const {
  const auto& sizes = problem.named().sizes();
  ProblemPlace place;
  place.family.mutable_named()->set_op(problem.named().op());
  for (int i = 0; i < std::min<int>(sizes.size(), kMostSizes); ++i) {
    place.sizes[i] = Doublings(sizes[i].value());
  }
  return place;
}

std::string NamedOperator::Describe(const v1::Tiling& tiling) const {
  const auto& settings = tiling.named().settings();
  return settings.empty() ? "the kernel's own choice" : JoinValues(settings, ", ");
}

FieldTexts NamedOperator::SettingsOf(const v1::Tiling& tiling) const {
  return TextsOf(tiling.named().settings());
}

SplitPicture NamedOperator::PictureOf(const v1::Problem& /*problem*/,
                                      const v1::Tiling& /*tiling*/) const {
  return {.caption = "This operator has no picture of its split."};
}

int32_t SizeNamed(const v1::Problem& problem, absl::string_view name) {
  for (const v1::NamedSize& size : problem.named().sizes()) {
    if (size.name() == name) return size.value();
  }
  return 0;
}

const Operator& UnknownOperator() {
  static const auto* const op = new Unknown();
  return *op;
}

}  // namespace tiletune
