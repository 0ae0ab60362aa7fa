#include "ops/custom/operator.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "api/field_rules.h"
#include "base/fingerprint.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/custom/knobs.h"
#include "ops/packing.h"

namespace tiletune {
namespace {

// These limits keep a record within the size that an import accepts.
constexpr int kMostSizes = 16;
constexpr size_t kLongestTraits = 512;

std::string JoinSizes(const v1::CustomProblem& custom, absl::string_view separator) {
  return absl::StrJoin(custom.sizes(), separator, [](std::string* out, const auto& size) {
    absl::StrAppend(out, Excerpt(size.name()), "=", size.value());
  });
}

absl::Status ParseSizes(absl::string_view text, v1::CustomProblem& custom) {
  custom.clear_sizes();
  if (text == "none") return absl::OkStatus();
  for (const absl::string_view item :
       absl::StrSplit(text, absl::ByAnyChar(",;"), absl::SkipWhitespace())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    int64_t value = 0;
    if (!absl::SimpleAtoi(parts.second, &value)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "expected sizes such as tokens=32,hidden=4096, but found \"", Excerpt(item), "\""));
    }
    v1::CustomSize& size = *custom.add_sizes();
    size.set_name(std::string(absl::StripAsciiWhitespace(parts.first)));
    size.set_value(value);
  }
  return absl::OkStatus();
}

// NOLINTBEGIN(modernize-use-designated-initializers): the flags read best as a table.
OperatorFacts CustomFacts() {
  return {.name = "custom",
          .summary = "A problem that only your own kernel defines; needs --kernel",
          .size_fields = "custom.sizes",
          // Only the kernel knows which of its inputs are weights.
          .weights_input = 0,
          .fields = {{"sizes", "LIST", "Such as tokens=32,hidden=4096; or none", true},
                     {"traits", "TEXT", "What else tells the kernel's problems apart"}}};
}
// NOLINTEND(modernize-use-designated-initializers)

class Custom final : public Operator {
 public:
  Custom() : Operator(CustomFacts()) {}

  // Sizes are sorted by name, so that a daemon without the kernel's code makes the same key.
  absl::Status Canonicalise(v1::Problem& problem) const override {
    v1::CustomProblem& custom = *problem.mutable_custom();
    TT_RETURN_IF_ERROR(RequireKnownFields("custom", custom));
    if (custom.sizes_size() > kMostSizes)
      return absl::InvalidArgumentError(absl::StrCat("custom.sizes has over ", kMostSizes));
    auto& sizes = *custom.mutable_sizes();
    std::sort(sizes.pointer_begin(), sizes.pointer_end(),
              [](const auto* a, const auto* b) { return a->name() < b->name(); });
    for (int i = 0; i < sizes.size(); ++i) {
      TT_RETURN_IF_ERROR(RequireKnownFields("custom.sizes", sizes[i]));
      const std::string& name = sizes[i].name();
      if (!IsIdentifier(name) || (i > 0 && name == sizes[i - 1].name())) {
        return absl::InvalidArgumentError(
            absl::StrCat("custom.sizes: \"", Excerpt(name), "\" is no name, or is given twice"));
      }
      TT_RETURN_IF_ERROR(RequireAtLeast("custom.sizes: " + name, sizes[i].value(), 1));
    }
    if (custom.traits().size() > kLongestTraits ||
        !std::ranges::all_of(custom.traits(), absl::ascii_isprint)) {
      return absl::InvalidArgumentError(
          absl::StrCat("custom.traits must be at most ", kLongestTraits, " printable characters"));
    }
    if (custom.traits().empty()) custom.clear_traits();
    return absl::OkStatus();
  }

  // The first three sizes enter whole, and all else as hashes.
  PackedProblem Pack(const v1::Problem& problem) const override {
    constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
    const auto& sizes = problem.custom().sizes();
    PackedProblem words = {Fingerprint(problem.custom().traits())};
    for (int i = 0; i < sizes.size(); ++i) {
      words[0] = words[0] * kOddMultiplier + Fingerprint(sizes[i].name());
      words[1 + i % 3] = words[1 + i % 3] * kOddMultiplier + sizes[i].value();
    }
    words.back() = PackOperator(v1::Problem::kCustom) | PackPair(sizes.size(), 0);
    return words;
  }

  // Nothing is known of the work but that it grows with the sizes.
  Work WorkOf(const v1::Problem& problem) const override {
    Work work = {.cost = 1};
    for (const v1::CustomSize& size : problem.custom().sizes())
      work.cost *= static_cast<double>(size.value());
    return work;
  }

  std::string Describe(const v1::Problem& problem) const override {
    std::string text = "custom";
    for (const std::string& part : {JoinSizes(problem.custom(), " "), problem.custom().traits()}) {
      if (!part.empty()) absl::StrAppend(&text, " ", part);
    }
    return text;
  }

  absl::Status SetField(v1::Problem& problem, const std::string& field,
                        absl::string_view text) const override {
    if (field == "sizes") return ParseSizes(text, *problem.mutable_custom());
    problem.mutable_custom()->set_traits(std::string(text));
    return absl::OkStatus();
  }

  FieldTexts CellsOf(const v1::Problem& problem) const override {
    const v1::CustomProblem& custom = problem.custom();
    FieldTexts cells = {{"sizes", custom.sizes().empty() ? "none" : JoinSizes(custom, ",")}};
    if (custom.has_traits()) cells["traits"] = custom.traits();
    return cells;
  }

  absl::Status KeepConstraints(const v1::Constraints& /*given*/, const v1::Problem& /*problem*/,
                               v1::Constraints& /*kept*/) const override {
    return absl::OkStatus();
  }

  // The kernel makes its own inputs and reference, in its worker.
  int64_t OperandBytes(const v1::Problem& /*problem*/) const override { return 0; }
  std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& /*problem*/, uint64_t /*seed*/,
                                                double /*function_error*/) const override {
    return nullptr;
  }

  // A place has room for four sizes. Any further ones must be equal for two problems to be near.
  ProblemPlace PlaceOf(const v1::Problem& problem) const override {
    ProblemPlace place = {.family = problem};
    auto& sizes = *place.family.mutable_custom()->mutable_sizes();
    for (int i = 0; i < sizes.size() && i < std::ssize(place.sizes); ++i) {
      place.sizes[i] = std::log2(static_cast<float>(sizes[i].value()));
      sizes[i].clear_value();
    }
    return place;
  }

  std::vector<TableSize> TableSizesOf(const v1::Problem& problem) const override {
    std::vector<TableSize> sizes;
    for (const v1::CustomSize& size : problem.custom().sizes())
      sizes.push_back({.name = size.name(), .value = size.value()});
    return sizes;
  }

  void SetTableSize(v1::Problem& problem, size_t index, int64_t value) const override {
    problem.mutable_custom()->mutable_sizes(static_cast<int>(index))->set_value(value);
  }

  std::string Describe(const v1::Tiling& tiling) const override {
    const FieldTexts texts = SettingsOf(tiling);
    return texts.empty() ? "the kernel's own defaults"
                         : absl::StrJoin(texts, ", ", absl::PairFormatter("="));
  }

  FieldTexts SettingsOf(const v1::Tiling& tiling) const override {
    return TextsOfKnobs(tiling.knobs());
  }

  SplitPicture PictureOf(const v1::Problem& /*problem*/,
                         const v1::Tiling& /*tiling*/) const override {
    return {.caption = "Only the kernel knows how its knobs split the problem."};
  }
};

}  // namespace

const Operator& CustomOperator() {
  static const auto* const op = new Custom();
  return *op;
}

}  // namespace tiletune
