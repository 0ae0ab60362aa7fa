// The bank entries of QuantBatchMatmulV3 and MatMulV2.
#include <random>

#include "absl/strings/str_replace.h"
#include "kernels/ascend/stock/gemm/description.h"
#include "kernels/ascend/stock/gemm/entry.h"
#include "tests/support/ascend_spaces.h"

namespace tiletune::test {
namespace {

using ascend::GemmEntry;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kQuantised = "QuantBatchMatmulV3";
constexpr const char* kStatic = " dtype: DTYPE_I8 out_dtype: DTYPE_F16 scales: SCALES_CHANNEL";

SpaceFor StockGemm(const char* kernel, const std::string& matmul) {
  v1::Query query = QueryFor("matmul {" + matmul + "}");
  query.set_kernel(kernel);
  return SpaceFor(query);
}

std::vector<std::string> Judge(const SpaceFor& space, const std::string& line) {
  v1::CheckTilingRequest request;
  request.mutable_ascend()->set_bank_entry(line);
  const v1::CheckTilingResponse verdict = space->Judge(request);
  return {verdict.violations().begin(), verdict.violations().end()};
}

std::string LineOf(const SpaceFor& space, const GemmEntry& entry) {
  return ascend::FormatBankLine(space.key.kernel(), BankKey::Of(space.key.problem().matmul()),
                                entry.Fields());
}

// The id is that of a line in the bank that CANN ships.
TEST(GemmTest, TheIdIsTheVendors) {
  const SpaceFor space = StockGemm(
      kQuantised, std::string("m: 1024 k: 11264 n: 1664 trans_b: true bias: true") + kStatic);
  EXPECT_THAT(space.AnswerWith(Must(space->Default())).ascend().bank_entry(),
              testing::StartsWith(R"({"id":1611581776,)"));
}

TEST(GemmTest, ProblemsShareKeysAsInTheVendorsLookup) {
  const auto id = [](const std::string& rest) {
    return ascend::QuantBatchMatmulV3().EntryId(
        StockGemm(kQuantised, "m: 8 n: 64 dtype: DTYPE_I8 " + rest).key.problem());
  };
  const uint32_t plain = id("k: 3696 scales: SCALES_CHANNEL");
  EXPECT_EQ(id("k: 3700 scales: SCALES_CHANNEL_TOKEN out_dtype: DTYPE_F16"), plain);
  EXPECT_EQ(id("k: 3696 scales: SCALES_CHANNEL bias: true bias_dtype: DTYPE_F32"), plain);
  EXPECT_NE(id("k: 3696 scales: SCALES_CHANNEL bias: true"), plain);
  EXPECT_NE(id("k: 3696 scales: SCALES_CHANNEL b_format: WEIGHT_FORMAT_NZ"), plain);
}

TEST(GemmTest, EachRuleIsNamed) {
  const SpaceFor space =
      StockGemm(kQuantised, std::string("m: 256 n: 7168 k: 4096 bias: true") + kStatic);
  const GemmEntry legal = {.m_dim = 2,
                           .n_dim = 10,
                           .m_l0 = 8,
                           .n_l0 = 12,
                           .k_l0 = 4,
                           .k_al1 = 16,
                           .k_bl1 = 16,
                           .db_al1 = 2,
                           .db_bl1 = 2};
  EXPECT_THAT(Judge(space, LineOf(space, legal)), IsEmpty());
  for (const auto& [field, value, message] :
       {std::tuple(&GemmEntry::n_dim, 20, "above the target's cores"),
        {&GemmEntry::k_dim, 2, "k_dim 1"},
        {&GemmEntry::n_l0, 11, "not a multiple of 32"},
        {&GemmEntry::n_l0, 18, "bias table"},
        {&GemmEntry::db_l0c, 2, "L0C overflows"},
        {&GemmEntry::k_al1, 128, "L1 overflows"},
        {&GemmEntry::k_al1, 24, "to divide the other"},
        {&GemmEntry::m_l0, 0, "m_l0 must be from 1"},
        {&GemmEntry::k_l0, INT32_MAX, "k_l0 must be from 1"}}) {
    GemmEntry broken = legal;
    broken.*field = value;
    EXPECT_THAT(Judge(space, LineOf(space, broken)), Contains(HasSubstr(message)));
  }
  EXPECT_THAT(Judge(space, absl::StrReplaceAll(LineOf(space, legal), {{"n_cub", "other"}})),
              Contains(HasSubstr("n_cub is missing")));
}

TEST(GemmTest, EveryEntryGivesItsTilingBackAndSuitsAllThatShareItsKey) {
  std::mt19937 random(3);
  const auto fractals = [&] { return 1 + random() % (1U << (random() % 10)); };
  for (int i = 0; i < 60; ++i) {
    const bool quantised = i % 3 != 0;
    const auto m = 16 * fractals();
    const auto n = 16 * fractals();
    const auto k = 32 * fractals();
    const std::string rest = absl::StrCat(
        " trans_a: ", i % 7 == 1 ? 1 : 0, " trans_b: ", i % 2, " bias: ", i % 4 == 1 ? 1 : 0,
        i % 5 < 2 ? " b_format: WEIGHT_FORMAT_NZ" : "",
        quantised ? " dtype: DTYPE_I8 scales: SCALES_CHANNEL_TOKEN" : " dtype: DTYPE_BF16");
    const auto sharer = [&](int short_by) {
      return StockGemm(
          quantised ? kQuantised : "MatMulV2",
          absl::StrCat("m: ", m - short_by, " n: ", n - short_by, " k: ", k - short_by, rest));
    };
    const SpaceFor small = sharer(15);
    const SpaceFor large = sharer(1);
    SCOPED_TRACE(small.key.ShortDebugString());
    const std::vector<v1::Tiling> candidates = Must(small->Candidates());
    for (const v1::Tiling& tiling : {candidates.front(), candidates[random() % candidates.size()],
                                     candidates.back(), small->Control().value_or(v1::Tiling())}) {
      v1::CheckTilingRequest whole;
      *whole.mutable_tiling() = tiling;
      *whole.mutable_ascend() = small.AnswerWith(tiling).ascend();
      EXPECT_THAT(small->Judge(whole).violations(), IsEmpty());
      EXPECT_THAT(Judge(large, whole.ascend().bank_entry()), IsEmpty());
      EXPECT_EQ(
          whole.ascend().has_twin_bank_entry(),
          quantised || whole.ascend().bank_entry().find(R"("b_format":29)") != std::string::npos);
      const GemmEntry read =
          Must(GemmEntry::Read(Must(ascend::ParsedBankLine::Parse(whole.ascend().bank_entry()))));
      const v1::MatmulTiling back = read.TilingFor(large.key.problem().matmul());
      EXPECT_EQ(back.used_cores(), tiling.matmul().used_cores());
      EXPECT_THAT(back.ascend(), SameAs(tiling.matmul().ascend()));
    }
  }
}

TEST(GemmTest, ASeedMayHaveAnyIdAndCarriesOverToANearProblem) {
  const SpaceFor space = StockGemm(kQuantised, std::string("m: 64 n: 4096 k: 2048") + kStatic);
  const v1::Tiling tiling = Must(space->Candidates())[3];
  std::string line = space.AnswerWith(tiling).ascend().bank_entry();
  line.replace(0, line.find(','), R"({"id":98765432109)");
  const BankSeed seed = Must(ascend::QuantBatchMatmulV3().ReadSeed(line)).value_or(BankSeed());
  EXPECT_EQ(seed.id, ascend::QuantBatchMatmulV3().EntryId(space.key.problem()));
  EXPECT_THAT(seed.tiling, SameAs(tiling));
  EXPECT_FALSE(Must(ascend::MatMulV2().ReadSeed(line)).has_value());
  EXPECT_TRUE(StockGemm(kQuantised, std::string("m: 33 n: 5120 k: 3000") + kStatic)
                  ->Adapt(seed.problem, seed.tiling)
                  .has_value());
}

}  // namespace
}  // namespace tiletune::test
