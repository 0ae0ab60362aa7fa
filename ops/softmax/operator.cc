#include "ops/softmax/operator.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ops/operands.h"
#include "ops/packing.h"
#include "ops/phrases.h"
#include "ops/sizes.h"
#include "ops/softmax/adaptation.h"
#include "ops/softmax/constraints.h"
#include "ops/softmax/picture.h"
#include "ops/softmax/reference.h"
#include "ops/softmax/shape.h"

namespace tiletune {
namespace {

// NOLINTBEGIN(modernize-use-designated-initializers): the flags read best as tables.
OperatorFacts SoftmaxFacts() {
  return {.name = "softmax",
          .summary = "A softmax along one axis",
          .size_fields = kSoftmaxSizeFields,
          .fields =
              {
                  {"shape", "SIZES", "Such as 8,151936 or 8x151936", /*required=*/true},
                  {"axis", "N", "Negative counts from the end (default: -1)"},
                  {"dtype", "TYPE", "f32 (default), f16 or bf16"},
                  {"out_dtype", "TYPE", "Type of the result (default: --dtype)"},
              },
          .constraints = {
              {"max_ub_bytes", "SIZE", "The most for a core's buffers"},
              {"softmax_templates", "LIST", "Such as ar_full_load,ar_recompute"},
          }};
}
// NOLINTEND(modernize-use-designated-initializers)

class Softmax final : public Operator {
 public:
  Softmax() : Operator(SoftmaxFacts()) {}

  absl::Status Canonicalise(v1::Problem& problem) const override {
    return CanonicaliseSoftmax(*problem.mutable_softmax());
  }

  PackedProblem Pack(const v1::Problem& problem) const override {
    const v1::Softmax& p = problem.softmax();
    PackedProblem words{};
    for (int i = 0; i < std::min(p.shape_size(), kMaxSoftmaxRank); ++i) {
      words[i / 2] |= i % 2 == 0 ? PackPair(p.shape(i), 0) : PackPair(0, p.shape(i));
    }
    const int rank = std::min(p.shape_size(), kMaxSoftmaxRank + 1);
    words.back() = PackOperator(v1::Problem::kSoftmax) |
                   PackBytes(p.dtype(), p.out_dtype(), rank) << 32 |
                   PackPair(p.has_axis() ? p.axis() : -1, 0);
    return words;
  }

  Work WorkOf(const v1::Problem& problem) const override {
    // About how many of a matmul's multiply-adds take as long as one element of a softmax.
    constexpr double kCostOfAnElement = 64;
    double elements = 1;
    for (const int32_t size : problem.softmax().shape()) elements *= size;
    return {.amount = elements,
            .rate_unit = "G elements/s",
            .rate_decimals = 2,
            .cost = kCostOfAnElement * elements};
  }

  std::string Describe(const v1::Problem& problem) const override {
    const v1::Softmax& softmax = problem.softmax();
    std::string text = absl::StrCat("softmax ", absl::StrJoin(softmax.shape(), "x"), " ",
                                    DescribeTypes(softmax.dtype(), softmax.out_dtype()));
    if (softmax.has_axis() && softmax.axis() != -1 && softmax.axis() != softmax.shape_size() - 1) {
      absl::StrAppend(&text, " axis=", softmax.axis());
    }
    return text;
  }

  absl::Status SetField(v1::Problem& problem, const std::string& field,
                        absl::string_view text) const override {
    return SetNamedField(*problem.mutable_softmax(), field, text);
  }

  FieldTexts CellsOf(const v1::Problem& problem) const override {
    return DescribeSetFields(problem.softmax());
  }

  // An int8 model still runs its softmaxes in a float type, so i8 leaves them as they are.
  void ReplaceType(v1::Dtype dtype, v1::Problem& problem) const override {
    if (dtype == v1::DTYPE_I8) return;
    problem.mutable_softmax()->set_dtype(dtype);
    problem.mutable_softmax()->clear_out_dtype();
  }

  // The size before the last axis counts a model's tokens, as M does.
  void Bucket(v1::Problem& problem) const override {
    v1::Softmax& softmax = *problem.mutable_softmax();
    const int tokens = softmax.shape_size() - 2;
    const bool is_over_last =
        !softmax.has_axis() || softmax.axis() == -1 || softmax.axis() == tokens + 1;
    if (tokens < 0 || !is_over_last || softmax.shape(tokens) < 1 ||
        softmax.shape(tokens) > (1 << 30))
      return;
    softmax.set_shape(
        tokens, static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(softmax.shape(tokens)))));
  }

  void RestoreSpelling(const v1::Problem& given, v1::Problem& canonical) const override {
    *canonical.mutable_softmax()->mutable_shape() = given.softmax().shape();
    canonical.mutable_softmax()->set_axis(given.softmax().has_axis() ? given.softmax().axis() : -1);
  }

  absl::Status KeepConstraints(const v1::Constraints& given, const v1::Problem& problem,
                               v1::Constraints& kept) const override {
    return KeepSoftmaxConstraints(given, SoftmaxShape(problem.softmax()), kept);
  }

  int64_t OperandBytes(const v1::Problem& problem) const override {
    const SoftmaxShape shape(problem.softmax());
    return shape.elements() * (ElementBytes(shape.dtype) + ElementBytes(shape.out_dtype));
  }

  ProblemPlace PlaceOf(const v1::Problem& problem) const override {
    const SoftmaxShape shape(problem.softmax());
    // More rows only repeat the same work, so their number counts half.
    ProblemPlace place = {
        .sizes = {Doublings(shape.a1) / 2, Doublings(shape.r), Doublings(shape.a0), 0},
        .details = static_cast<uint32_t>(shape.out_dtype)};
    v1::Softmax& family = *place.family.mutable_softmax();
    family.set_dtype(shape.dtype);
    // Softmaxes along rows (two sizes) and along columns (three) have no template in common.
    family.set_axis(problem.softmax().shape_size());
    return place;
  }

  std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& problem, uint64_t seed,
                                                double function_error) const override {
    return check::MakeSoftmaxCase(problem.softmax(), seed, function_error);
  }

  std::vector<TableSize> TableSizesOf(const v1::Problem& problem) const override {
    const SoftmaxShape shape(problem.softmax());
    return {{.name = "rows", .value = shape.a1}, {.name = "length", .value = shape.r}};
  }

  void SetTableSize(v1::Problem& problem, size_t index, int64_t value) const override {
    problem.mutable_softmax()->set_shape(static_cast<int>(index), static_cast<int32_t>(value));
  }

  void Refit(const v1::Problem& from, const v1::Problem& to, v1::Tiling& tiling) const override {
    if (!tiling.has_softmax()) return;
    RefitTiling(SoftmaxShape(from.softmax()), SoftmaxShape(to.softmax()),
                *tiling.mutable_softmax());
  }

  std::string Describe(const v1::Tiling& tiling) const override {
    const v1::SoftmaxTiling& t = tiling.softmax();
    return absl::StrFormat("%s, %s, tile %dx%d%s", DescribeCores(t.used_cores()),
                           Word(t.template_()), t.tile_a(), t.tile_r(),
                           t.double_buffer() ? ", double buffer" : "");
  }

  FieldTexts SettingsOf(const v1::Tiling& tiling) const override {
    return DescribeAllFields(tiling.softmax());
  }

  SplitPicture PictureOf(const v1::Problem& problem, const v1::Tiling& tiling) const override {
    return SoftmaxPicture(SoftmaxShape(problem.softmax()), tiling.softmax());
  }
};

}  // namespace

const Operator& SoftmaxOperator() {
  static const auto* const op = new Softmax();
  return *op;
}

}  // namespace tiletune
