#include <random>

#include "absl/strings/str_replace.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "kernels/ascend/stock/matmul_v3/description.h"
#include "tests/support/ascend_spaces.h"

namespace tiletune::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

SpaceFor Stock(const std::string& matmul, const std::string& constraints = "") {
  v1::Query query = QueryFor("matmul {" + matmul + "}", constraints);
  query.set_kernel(kStockKernel);
  return SpaceFor(query);
}

BankKey KeyFor(const std::string& matmul) {
  return BankKey::Of(Stock(matmul).key.problem().matmul());
}

std::vector<std::string> Judge(const SpaceFor& space, const BankEntry& entry) {
  v1::CheckTilingRequest request;
  request.mutable_ascend()->set_bank_entry(entry.ToLine());
  const v1::CheckTilingResponse verdict = space->Judge(request);
  return {verdict.violations().begin(), verdict.violations().end()};
}

// The ids are those of the bank that CANN ships for the Ascend910B1.
TEST(StockTest, IdsAreTheVendors) {
  EXPECT_EQ(KeyFor("m: 8192 n: 6272 k: 5120 dtype: DTYPE_F16").Id(), 1836242645U);
  EXPECT_EQ(KeyFor("m: 5120 n: 6272 k: 8192 dtype: DTYPE_BF16 trans_a: true").Id(), 2810961707U);
  EXPECT_EQ(KeyFor("m: 17 n: 256 k: 7168 trans_b: true").Id(), 2166793527U);
  EXPECT_EQ(KeyFor("m: 3584 n: 3584 k: 749 dtype: DTYPE_F16 trans_a: true").Id(), 793821042U);
}

TEST(StockTest, EachRuleOfTheOperatorIsNamed) {
  const std::string problem = "m: 1000 n: 1024 k: 512 dtype: DTYPE_F16";
  const SpaceFor space = Stock(problem);
  const BankEntry legal = {.key = KeyFor(problem),
                           .knowledge = {.used_cores = 24,
                                         .single_core_m = 128,
                                         .single_core_n = 256,
                                         .single_core_k = 512,
                                         .base_m = 128,
                                         .base_n = 256,
                                         .base_k = 64,
                                         .depth_a1 = 8,
                                         .depth_b1 = 8,
                                         .step_m = 1,
                                         .step_n = 1,
                                         .step_ka = 4,
                                         .step_kb = 4,
                                         .db_l0a = 2,
                                         .db_l0b = 2,
                                         .db_l0c = 1,
                                         .groups_m = 2,
                                         .groups_n = 1,
                                         .group_m = 4,
                                         .group_n = 4}};
  EXPECT_THAT(Judge(space, legal), IsEmpty());
  for (const auto& [field, value, message] :
       {std::tuple(&BankKnowledge::used_cores, 25, "above the target's cores"),
        {&BankKnowledge::single_core_m, 144, "one base tile for each block"},
        {&BankKnowledge::single_core_m, 120, "since other M share the key"},
        {&BankKnowledge::single_core_k, 256, "must be K (512)"},
        {&BankKnowledge::base_k, 128, "L0B overflows"},
        {&BankKnowledge::groups_m, 3, "leave none of the 8 blocks"},
        {&BankKnowledge::groups_n, 0, "l2NTileCnt must be at least 1"},
        {&BankKnowledge::group_order, 3, "group_order must be"},
        {&BankKnowledge::db_l0c, 0, "must be 1 or 2"},
        {&BankKnowledge::tiling_enable, 4, "with atomics only in f32"},
        {&BankKnowledge::tiling_enable, 4, "one core for each of the 32 blocks"},
        {&BankKnowledge::tiling_enable, 2, "only tilingEnable 0, 3 and 4"}}) {
    BankEntry broken = legal;
    broken.knowledge.*field = value;
    EXPECT_THAT(Judge(space, broken), Contains(HasSubstr(message)));
  }
  EXPECT_THAT(Judge(Stock("m: 1008 n: 1024 k: 512 dtype: DTYPE_F16"), legal),
              Contains(HasSubstr("key of another problem")));
}

TEST(StockTest, EveryEntryIsLegalForAllThatShareItsKey) {
  std::mt19937 random(8);
  const auto fractals = [&] { return 1 + random() % (1U << (random() % 11)); };
  for (int i = 0; i < 40; ++i) {
    const bool f32 = i % 3 == 0;
    const auto m = 16 * fractals();
    const auto n = 16 * fractals();
    const std::string rest = absl::StrCat(
        " k: ", (f32 ? 8 : 16) * fractals(), " trans_a: ", (i % 5 == 1 ? "true" : "false"),
        " trans_b: ", (i % 2 == 0 ? "true" : "false"), " bias: ", (i % 4 == 1 ? "true" : "false"),
        i % 7 == 2 ? " b_format: WEIGHT_FORMAT_NZ" : "");
    const auto sharer = [&](int short_by, const char* dtype) {
      return Stock(absl::StrCat("m: ", m - short_by, " n: ", n - short_by, rest,
                                " dtype: ", f32 ? "DTYPE_F32" : dtype));
    };
    const SpaceFor small = sharer(15, "DTYPE_F16");
    const SpaceFor large = sharer(1, "DTYPE_BF16");
    SCOPED_TRACE(small.key.ShortDebugString());
    const std::vector<v1::Tiling> candidates = Must(small->Candidates());
    for (const v1::Tiling& tiling : {candidates.front(), candidates[random() % candidates.size()],
                                     candidates.back(), small->Control().value_or(v1::Tiling())}) {
      const v1::Answer answer = small.AnswerWith(tiling);
      EXPECT_THAT(Judge(large, Must(Must(BankLine::Parse(answer.ascend().bank_entry())).entry)),
                  IsEmpty());
      v1::CheckTilingRequest whole;
      *whole.mutable_tiling() = tiling;
      *whole.mutable_ascend() = answer.ascend();
      EXPECT_THAT(small->Judge(whole).violations(), IsEmpty());
    }
  }
}

TEST(StockTest, ALineCountsOnlyIfTheLoaderWouldFindIt) {
  const SpaceFor space = Stock("m: 64 n: 64 k: 256 dtype: DTYPE_F16");
  const std::string line = space.AnswerWith(Must(space->Default())).ascend().bank_entry();
  const auto key = Must(ascend::MatMulV3().KeyOfLine(line));
  EXPECT_THAT(key, testing::Optional(testing::SizeIs(183)));
  for (const auto& [from, to] : {std::pair(R"("id")", R"("name")"),
                                 {R"(,"version":0)", ""},
                                 {R"("l1_fused_num":0.0)", R"("l1_fused_num":0.5)"},
                                 {R"(ub_double_num":1.0)", R"(ub_double_num":0.0)"},
                                 {R"("bub_double_num":1.0)", R"("bub_double_num":2.0)"},
                                 {R"("batch_b4":1,)", ""},
                                 {R"("bias_flag":false)", R"("bias_flag":0)"},
                                 {R"("reserved_params6":0)", R"("reserved_params6":7)"}}) {
    v1::CheckTilingRequest request;
    request.mutable_ascend()->set_bank_entry(absl::StrReplaceAll(line, {{from, to}}));
    const std::string& changed = request.ascend().bank_entry();
    EXPECT_FALSE(space->Judge(request).legal()) << from;
    EXPECT_NE(Must(ascend::MatMulV3().KeyOfLine(changed)), key) << from;
    EXPECT_TRUE(Must(ascend::MatMulV3().ReadSeed(changed)).has_value()) << from;
  }
}

// The shapes are from the logs of a 910B3.
TEST(StockTest, ShapesThatReadTheBankGoToMatMulV3First) {
  const auto reach = [](const std::string& matmul) {
    return ascend::ReachOfMatMulV3(QueryFor("matmul {" + matmul + "}").problem().matmul());
  };
  for (const char* reader :
       {"m: 192 n: 128 k: 16384 dtype: DTYPE_F16", "m: 384 n: 288 k: 15360 dtype: DTYPE_F32",
        "m: 20992 n: 608 k: 144 dtype: DTYPE_BF16 trans_b: true",
        "m: 40960 n: 192 k: 160 dtype: DTYPE_F16"})
    EXPECT_EQ(reach(reader), Reach::kLikely) << reader;
  for (const char* other :
       {"m: 704 n: 512 k: 16385 dtype: DTYPE_F16", "m: 47 n: 3584 k: 12288 dtype: DTYPE_F16",
        "m: 53248 n: 352 k: 384 dtype: DTYPE_F16"})
    EXPECT_EQ(reach(other), Reach::kUnlikely) << other;
}

TEST(StockTest, LargeProblemsAreGroupedAndDeterminismForbidsAtomics) {
  const v1::Tiling large = Must(Stock("m: 16384 n: 16384 k: 8192 dtype: DTYPE_F16")->Default());
  EXPECT_GT(large.matmul().group_m(), 0);
  EXPECT_GT(large.matmul().ascend().group_n(), 0);
  const std::string deep = "m: 32 n: 128 k: 8192 trans_b: true";
  EXPECT_EQ(Must(Stock(deep)->Default()).matmul().schedule(), v1::SCHEDULE_SPLIT_K);
  for (const v1::Tiling& tiling : Must(Stock(deep, "deterministic: true")->Candidates())) {
    EXPECT_EQ(tiling.matmul().schedule() == v1::SCHEDULE_SPLIT_K,
              tiling.matmul().ascend().deterministic_split_k());
  }
}

TEST(StockTest, ConstraintsThatLeaveOnlySmallTilesHaveADefault) {
  EXPECT_OK(
      Stock("m: 999 n: 999 k: 64", "max_cores: 1 base_m {max: 16} base_n {max: 16}")->Default());
}

TEST(StockTest, SplitKLeavesNoCoreWithoutABlock) {
  const SpaceFor space = Stock("m: 16 n: 12 k: 7168 trans_b: true");
  v1::Tiling tiling = Must(space->Default());
  tiling.mutable_matmul()->set_used_cores(24);
  tiling.mutable_matmul()->set_single_core_k(608);
  EXPECT_THAT(space->Explain(tiling), Contains(HasSubstr("one core for each of the 12 blocks")));
  for (const v1::Tiling& candidate : Must(space->Candidates())) {
    EXPECT_EQ(candidate.matmul().single_core_n() % 16, 0) << "N = 8 shares the key";
  }
}

// The verdicts are those of a real 910B3, from the logs of github.com/chiangyueh/profiling.
TEST(StockTest, DeterministicSplitKIsLegalWhereARealChipComputedIt) {
  const auto judge = [](const std::string& problem, int cores, bool holds_a, int streamed) {
    const BankEntry entry = {.key = KeyFor(problem),
                             .knowledge = {.used_cores = cores,
                                           .single_core_m = holds_a ? 384 : streamed,
                                           .single_core_n = holds_a ? streamed : 384,
                                           .single_core_k = 384,
                                           .base_m = 128,
                                           .base_n = 128,
                                           .base_k = 128,
                                           .depth_a1 = holds_a ? 9 : 6,
                                           .depth_b1 = holds_a ? 6 : 9,
                                           .step_m = holds_a ? 3 : 1,
                                           .step_n = holds_a ? 1 : 3,
                                           .iterate_order = holds_a ? 1 : 0,
                                           .step_ka = 3,
                                           .step_kb = 3,
                                           .db_l0a = 2,
                                           .db_l0b = 2,
                                           .db_l0c = 2,
                                           .tiling_enable = 3}};
    return Judge(Stock(problem), entry);
  };
  const std::string deep = "m: 192 n: 128 k: 24576 dtype: DTYPE_F16";
  EXPECT_THAT(judge(deep, 17, false, 192), IsEmpty());
  EXPECT_THAT(judge(deep, 16, true, 128), IsEmpty());
  EXPECT_THAT(judge("m: 1871 n: 3007 k: 4099 dtype: DTYPE_F16", 11, true, 3008), IsEmpty());
  EXPECT_THAT(judge("m: 1279 n: 1793 k: 3587 dtype: DTYPE_BF16", 10, true, 1808),
              Contains(HasSubstr("pads the last block to 1856 columns")));
  const std::string square = "m: 2304 n: 3328 k: 4608 dtype: DTYPE_F16";
  EXPECT_THAT(judge(square, 1, true, 3328), Contains(HasSubstr("from 2 cores to 12")));
  EXPECT_THAT(judge(square, 13, true, 3328), Contains(HasSubstr("from 2 cores to 12")));
  EXPECT_THAT(judge("m: 192 n: 128 k: 24576", 16, true, 128),
              Contains(HasSubstr("base tile 128x128x64")));
}

TEST(StockTest, EachTemplateWithAChanceIsAmongTheFirstCandidates) {
  for (const char* deep : {"m: 192 n: 128 k: 24576", "m: 1024 n: 1536 k: 32768"}) {
    const SpaceFor space = Stock(absl::StrCat(deep, " dtype: DTYPE_F16"));
    std::vector<v1::Tiling> first = Must(space->Candidates());
    first.resize(space->CountLeaders(first));
    EXPECT_EQ(std::ranges::count_if(first,
                                    [](const v1::Tiling& tiling) {
                                      return tiling.matmul().ascend().deterministic_split_k();
                                    }),
              2)
        << deep;
  }
}

TEST(StockTest, TheVendorsUsualTilingIsLegalWhateverItsTripCounts) {
  for (const int k : {11008, 8960, 4864}) {
    const SpaceFor space =
        Stock(absl::StrCat("m: 2048 n: 4096 dtype: DTYPE_F16 trans_b: true k: ", k));
    EXPECT_TRUE(std::ranges::any_of(Must(space->Candidates()), [](const v1::Tiling& tiling) {
      const v1::MatmulTiling& t = tiling.matmul();
      return t.base_m() == 128 && t.base_n() == 256 && t.base_k() == 64 &&
             t.ascend().depth_a1() == 16 && t.ascend().depth_b1() == 8;
    })) << k;
  }
}

TEST(StockTest, OtherKernelsRefuseItsFields) {
  const SpaceFor own(QueryFor("matmul {m: 64 n: 64 k: 64}"));
  v1::Tiling tiling = Must(own->Default());
  tiling.mutable_matmul()->mutable_ascend()->set_group_n(1);
  EXPECT_THAT(own->Explain(tiling), Contains(HasSubstr("only for the kernel MatMulV3")));
}

}  // namespace
}  // namespace tiletune::test
