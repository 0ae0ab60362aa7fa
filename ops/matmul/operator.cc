#include "ops/matmul/operator.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/status_macros.h"
#include "ops/matmul/constraints.h"
#include "ops/matmul/picture.h"
#include "ops/matmul/reference.h"
#include "ops/matmul/refit.h"
#include "ops/matmul/shape.h"
#include "ops/matmul/text.h"
#include "ops/packing.h"
#include "ops/sizes.h"

namespace tiletune {
namespace {

// NOLINTBEGIN(modernize-use-designated-initializers): the flags read best as tables.
OperatorFacts MatmulFacts() {
  return {
      .name = "matmul",
      .summary = "C[M,N] = activation(A[M,K] * B[K,N] + bias)",
      .alias = "gemm",
      .size_fields = kMatmulSizeFields,
      .weights_input = 1,
      .fields =
          {
              {"m", "M", "Rows of C", /*required=*/true},
              {"n", "N", "Columns of C", /*required=*/true},
              {"k", "K", "Length of each dot product", /*required=*/true},
              {"batch", "B", "Number of products (default: 1)"},
              {"dtype", "TYPE", "f32 (default), f16, bf16 or i8"},
              {"out_dtype", "TYPE",
               "Type of C (default: --dtype; for i8, i32, or bf16 with --scales)"},
              {"trans_a", "", "A is stored [K,M]"},
              {"trans_b", "", "B is stored [N,K], as in linear layers"},
              {"bias", "", "Add a vector of N to every row"},
              {"bias_dtype", "TYPE", "Its type (default: --out-dtype; i32 for i8)"},
              {"activation", "NAME", "none (default), relu, leaky_relu, gelu, gelu_tanh or silu"},
              {"shared_b", "", "One B serves the whole batch"},
              {"lda", "N", "Elements between stored rows of A"},
              {"ldb", "N", "The same for B"},
              {"ldc", "N", "The same for C"},
              {"b_format", "FORMAT", "nd (default); nz on an NPU; packed on a CPU"},
              {"scales", "LIST", "For W8A8, with --dtype i8: channel or channel,token"},
          },
      .list_fields = {"m", "n", "k", "batch"},
      .constraints = {
          {"base_m", "RANGE", "Such as 64, 32..128 or ..128"},
          {"base_n", "RANGE", "Likewise"},
          {"base_k", "RANGE", "Likewise"},
          {"single_core_m", "RANGE", "Likewise, for a block"},
          {"single_core_n", "RANGE", "Likewise"},
          {"single_core_k", "RANGE", "Likewise"},
          {"align_m", "N", "Split M only at multiples of this"},
          {"align_n", "N", "The same for N"},
          {"align_k", "N", "The same for K"},
          {"max_l1_bytes", "SIZE", "The most for a core's panels of A and B"},
          {"max_l0c_bytes", "SIZE", "The most for a base tile's accumulators"},
          {"traversal", "ORDER", "m_first or n_first"},
          {"split_k", "on|off", "Require or forbid splitting K"},
          {"schedules", "LIST", "Of one_block_per_core, round_robin, split_k, stream_k"},
      }};
}
// NOLINTEND(modernize-use-designated-initializers)

class Matmul final : public Operator {
 public:
  Matmul() : Operator(MatmulFacts()) {}

  absl::Status Canonicalise(v1::Problem& problem) const override {
    return CanonicaliseMatmul(*problem.mutable_matmul());
  }

  PackedProblem Pack(const v1::Problem& problem) const override {
    const v1::Matmul& p = problem.matmul();
    return {PackPair(p.m(), p.n()), PackPair(p.k(), p.has_batch() ? p.batch() : 1),
            PackPair(p.has_lda() ? p.lda() : -1, p.has_ldb() ? p.ldb() : -1),
            PackPair(p.has_ldc() ? p.ldc() : -1, p.scales()),
            PackOperator(v1::Problem::kMatmul) |
                PackBytes(p.dtype(), p.out_dtype(), p.bias_dtype(), p.activation(), p.b_format(),
                          PackBits(p.trans_a(), p.trans_b(), p.bias(), p.shared_b()))};
  }

  Work WorkOf(const v1::Problem& problem) const override {
    // With fewer rows than this, reading the weights takes longer than multiplying by them.
    constexpr double kFewestRows = 16;
    const v1::Matmul& matmul = problem.matmul();
    const double per_row = 1.0 * matmul.n() * matmul.k() * std::max(matmul.batch(), 1);
    return {.amount = 2 * per_row * matmul.m(),
            .rate_unit = matmul.dtype() == v1::DTYPE_I8 ? "GOP/s" : "GFLOP/s",
            .cost = per_row * std::max<double>(matmul.m(), kFewestRows)};
  }

  std::string Describe(const v1::Problem& problem) const override {
    return DescribeMatmul(problem.matmul());
  }

  absl::Status SetField(v1::Problem& problem, const std::string& field,
                        absl::string_view text) const override {
    if (field != "scales") return SetNamedField(*problem.mutable_matmul(), field, text);
    TT_ASSIGN_OR_RETURN(const v1::Scales scales, ParseScales(text));
    problem.mutable_matmul()->set_scales(scales);
    return absl::OkStatus();
  }

  FieldTexts CellsOf(const v1::Problem& problem) const override {
    v1::Matmul matmul = problem.matmul();
    if (matmul.b_format() == v1::WEIGHT_FORMAT_ND) matmul.clear_b_format();
    if (matmul.bias_dtype() == DefaultBiasType(matmul)) matmul.clear_bias_dtype();
    FieldTexts cells = DescribeSetFields(matmul);
    if (matmul.has_scales()) cells["scales"] = DescribeScales(matmul.scales());
    for (const char* always_written : {"trans_a", "trans_b", "bias"})
      cells.emplace(always_written, "0");
    return cells;
  }

  void ReplaceType(v1::Dtype dtype, v1::Problem& problem) const override {
    v1::Matmul& matmul = *problem.mutable_matmul();
    if (matmul.has_scales() && dtype == v1::DTYPE_I8) return;
    matmul.set_dtype(dtype);
    matmul.clear_scales();
    matmul.clear_out_dtype();
    matmul.clear_bias_dtype();
  }

  void ReplaceLayoutOfB(std::optional<bool> trans_b, std::optional<v1::WeightFormat> format,
                        v1::Problem& problem) const override {
    v1::Matmul& matmul = *problem.mutable_matmul();
    // A batch with a B for each of its members multiplies activations, which are never repacked.
    if (matmul.batch() > 1 && !matmul.shared_b()) format.reset();
    if (trans_b.value_or(matmul.trans_b()) != matmul.trans_b() ||
        format.value_or(matmul.b_format()) != matmul.b_format()) {
      matmul.clear_ldb();
    }
    if (trans_b) matmul.set_trans_b(*trans_b);
    if (format) matmul.set_b_format(*format);
  }

  void Bucket(v1::Problem& problem) const override {
    v1::Matmul& matmul = *problem.mutable_matmul();
    if (matmul.m() < 1 || matmul.m() > (1 << 30)) return;
    matmul.set_m(static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(matmul.m()))));
    // The stored rows of a transposed A have M elements, so its old stride may now be too short.
    if (matmul.trans_a()) matmul.clear_lda();
  }

  absl::Status KeepConstraints(const v1::Constraints& given, const v1::Problem& problem,
                               v1::Constraints& kept) const override {
    return KeepMatmulConstraints(given, problem.matmul(), kept);
  }

  int64_t OperandBytes(const v1::Problem& problem) const override {
    const MatmulShape shape(problem.matmul());
    return shape.a.Bytes() + shape.b.Bytes() + shape.c.Bytes() + shape.bias.Bytes() +
           shape.channel_scales.Bytes() + shape.token_scales.Bytes();
  }

  ProblemPlace PlaceOf(const v1::Problem& problem) const override {
    const v1::Matmul& matmul = problem.matmul();
    const bool strided = matmul.has_lda() || matmul.has_ldb() || matmul.has_ldc();
    // A batch only repeats the product, so its size counts half.
    ProblemPlace place = {.sizes = {Doublings(matmul.m()), Doublings(matmul.n()),
                                    Doublings(matmul.k()), Doublings(matmul.batch()) / 2},
                          .details = static_cast<uint32_t>(PackBytes(
                              matmul.out_dtype(), matmul.bias_dtype(), matmul.activation(),
                              PackBits(strided, matmul.scales() == v1::SCALES_CHANNEL_TOKEN)))};
    v1::Matmul& family = *place.family.mutable_matmul();
    family.set_dtype(matmul.dtype());
    family.set_trans_a(matmul.trans_a());
    family.set_trans_b(matmul.trans_b());
    family.set_shared_b(matmul.shared_b());
    family.set_b_format(matmul.b_format());
    if (matmul.has_scales()) family.set_scales(v1::SCALES_CHANNEL);
    return place;
  }

  std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& problem, uint64_t seed,
                                                double /*function_error*/) const override {
    return check::MakeMatmulCase(problem.matmul(), seed);
  }

  std::vector<TableSize> TableSizesOf(const v1::Problem& problem) const override {
    const v1::Matmul& matmul = problem.matmul();
    // A product in attention has a B for each head, which grows with the sequence.
    const bool is_attention = matmul.batch() > 1 && !matmul.shared_b();
    return {{.name = "m", .value = matmul.m()},
            {.name = "n", .value = matmul.n(), .varies = is_attention},
            {.name = "k", .value = matmul.k(), .varies = is_attention}};
  }

  void SetTableSize(v1::Problem& problem, size_t index, int64_t value) const override {
    constexpr std::array kSetters = {&v1::Matmul::set_m, &v1::Matmul::set_n, &v1::Matmul::set_k};
    std::invoke(kSetters[index], *problem.mutable_matmul(), static_cast<int32_t>(value));
  }

  void Refit(const v1::Problem& from, const v1::Problem& to, v1::Tiling& tiling) const override {
    if (!tiling.has_matmul() || tiling.matmul().ascend().no_entry()) return;
    RefitTiling(MatmulShape(from.matmul()), MatmulShape(to.matmul()), *tiling.mutable_matmul());
  }

  std::string Describe(const v1::Tiling& tiling) const override {
    return DescribeMatmulTiling(tiling.matmul());
  }

  FieldTexts SettingsOf(const v1::Tiling& tiling) const override {
    return tiling.matmul().ascend().no_entry() ? FieldTexts() : DescribeAllFields(tiling.matmul());
  }

  SplitPicture PictureOf(const v1::Problem& problem, const v1::Tiling& tiling) const override {
    if (tiling.matmul().ascend().no_entry()) return {.caption = "The operator chooses the split."};
    return MatmulPicture(MatmulShape(problem.matmul()), tiling.matmul());
  }
};

}  // namespace

const Operator& MatmulOperator() {
  static const auto* const op = new Matmul();
  return *op;
}

}  // namespace tiletune
