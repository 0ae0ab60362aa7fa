#include "tests/support/ascend_spaces.h"

namespace tiletune::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kProblem = "m: 1024 n: 2048 k: 4096 dtype: DTYPE_F16 trans_b: true";

// `changes` and `problem_changes` are merged into a legal hand-written tiling and its problem.
v1::CheckTilingResponse Judge(const std::string& changes, const std::string& problem_changes = "",
                              const std::string& rest = "", const char* target = "Ascend910B1") {
  v1::Query query = QueryFor(std::string("matmul {") + kProblem + "}");
  query.MergeFrom(QueryFor("matmul {" + problem_changes + "}"));
  auto request = Parse<v1::CheckTilingRequest>(R"(ascend {template: "MDL" cube_tiling {
      usedCoreNum: 16 singleCoreM: 256 singleCoreN: 512 singleCoreK: 4096
      baseM: 128 baseN: 256 baseK: 64 depthA1: 8 depthB1: 8 stepM: 1 stepN: 1 stepKa: 4 stepKb: 4
      dbL0A: 2 dbL0B: 2 dbL0C: 1 shareL1Size: 393216 shareL0CSize: 131072}})");
  request.MergeFrom(Parse<v1::CheckTilingRequest>("ascend {cube_tiling {" + changes + "}}"));
  request.MergeFrom(Parse<v1::CheckTilingRequest>(rest));
  return SpaceFor(query, target)->Judge(request);
}

TEST(AscendRulesTest, AcceptsWhatIsLegal) {
  EXPECT_THAT(Judge(""), SameAs(Parse<v1::CheckTilingResponse>("legal: true")));
  for (const auto& [changes, problem, rest] : std::vector<std::array<std::string, 3>>{
           {"depthA1: 16 stepKa: 8 shareL1Size: 524288", "", ""},  // Fills L1 exactly.
           {"baseK: 128 dbL0A: 1 depthA1: 4 depthB1: 4", "", ""},
           {"usedCoreNum: 4 singleCoreM: 16", "m: 1", ""},
           {"usedCoreNum: 24 singleCoreM: 342 singleCoreK: 2048", "", ""},
           {"stepKa: 3 depthA1: 6", "", "ascend {template: 'norm'}"},
           {"usedCoreNum: 7", "", "tiling {matmul {schedule: SCHEDULE_ROUND_ROBIN}}"},
           {"Ka: 5000 Kb: 4096", "lda: 5000", ""},
           {"isBias: 1 shareL1Size: 394240", "bias: true", ""}}) {
    EXPECT_THAT(Judge(changes, problem, rest).violations(), IsEmpty()) << changes;
  }
}

TEST(AscendRulesTest, NamesEachBrokenRuleWithItsNumbers) {
  const std::string split = "usedCoreNum: 24 singleCoreM: 342 ";
  const std::string f32 = "dtype: DTYPE_F32";
  for (const auto& [changes, problem, message] : std::vector<std::array<std::string, 3>>{
           {"usedCoreNum: -1", "", "used_cores must be at least 1, not -1"},
           {"stepM: -1", "", "stepM must be from 1 to 65536, not -1"},
           {"baseM: 2147483647 depthA1: 2147483647", "", "baseM must be from 1 to 65536"},
           {"dbL0C: 3", "", "dbL0C must be 1 or 2, not 3"},
           {"iterateOrder: 2", "", "iterateOrder must be 0 or 1, not 2"},
           {"usedCoreNum: 32 singleCoreM: 128", "",
            "used_cores 32 is above the target's cores, 24"},
           {"usedCoreNum: 8", "", "a core for each of the 16 blocks, but used_cores is 8"},
           {"usedCoreNum: 20", "", "used_cores 20 is above the number of blocks, 16"},
           {"singleCoreK: 2048", "", "a core for each of the 32 blocks, but used_cores is 16"},
           {"singleCoreM: 1040", "", "single_core_m 1040 is above M, 1024"},
           {split + "singleCoreK: 2050", "", "singleCoreK 2050 is not a multiple of 16"},
           {"baseM: 272 baseN: 64", "",
            "L0A overflows: baseM 272 x baseK 64 x 2 bytes x 2 buffers"},
           {"baseM: 64 baseN: 272", "", "is 69632, above 65536"},
           {"dbL0C: 2", "", "L0C overflows: baseM 128 x baseN 256 x 4 bytes x dbL0C 2 is 262144"},
           {"depthA1: 16 stepKa: 8", "", "shareL1Size 393216 is below the 524288 bytes"},
           {"shareL0CSize: 32", "", "shareL0CSize 32 is below the 131072 bytes"},
           {"shareL1Size: 600000", "", "shareL1Size 600000 is above the buffer's 524288"},
           {"", "ldb: 70000", "wrong unless the kernel enables intrinsicsCheck"},
           {"shareMode: 1", "", "above 32768"},
           {"baseM: 64 baseN: 272 baseK: 32", "bias: true", "baseN 272 x 4 bytes is 1088"},
           {"depthB1: 16 stepKb: 8", "", "are 655360, above 524288"},
           {"depthA1: 16 stepKa: 8 isBias: 1", "bias: true", "are 525312, above 524288"},
           {"baseM: 48 baseN: 16 baseK: 512 stepKa: 8 depthA1: 16", "dtype: DTYPE_I8 trans_a: true",
            "depthA1 16 x 32768 bytes"},
           {"baseM: 40", "", "baseM 40 is not a multiple of 16"},
           {"baseN: 200", "", "baseN 200 is not a multiple of 16"},
           {"baseK: 48", "dtype: DTYPE_I8", "baseK 48 is not a multiple of 32"},
           {"baseK: 24", f32 + " trans_a: true", "baseK 24 is not a multiple of 16, as f32 needs"},
           {"depthA1: 12", "", "depthA1 12 is not 1 or 2 times stepM 1 x stepKa 4"},
           {"depthB1: 3", "", "depthB1 3 is not 1 or 2 times"},
           {"stepM: 2", "", "MDL needs stepM 1, not 2, when stepKa 4 is below the 64 base tiles"},
           {"stepN: 2", "", "MDL needs stepN 1, not 2"},
           {"stepKb: 3 depthB1: 6 singleCoreK: 64", "k: 64",
            "one of stepKa 4 and stepKb 3 to divide"},
           {"baseK: 4096", "dtype: DTYPE_I8", "baseK 4096 is above the cube's limit, 4095"},
           {"baseM: 48 stepM: 2 singleCoreK: 256", "dtype: DTYPE_I8 k: 256 trans_a: true",
            "baseM 48 is not a multiple of 32, as a transposed int8 A needs"},
           {"baseN: 48 stepN: 2 singleCoreK: 256", "dtype: DTYPE_I8 k: 256",
            "baseN 48 is not a multiple of 32, as int8 needs"},
           {"baseK: 8", f32, "f32 with baseK 8 needs stepKb 1, not 4"},
           {split + "singleCoreK: 2048 isBias: 1", "bias: true",
            "isBias must be 0 when singleCoreK"},
           {"isBias: 1", "", "isBias is 1, but the problem has no bias"},
           {"isBias: 0", "bias: true", "isBias is 0, but the problem has a bias"},
           {"Ka: 5000", "",
            "Ka is 5000, but the problem's sizes and leading dimensions make it 4096"},
           {"singleCoreN: 520", "b_format: WEIGHT_FORMAT_NZ",
            "singleCoreN 520 is not a multiple"}}) {
    const v1::CheckTilingResponse verdict = Judge(changes, problem);
    EXPECT_FALSE(verdict.legal()) << changes;
    EXPECT_THAT(verdict.violations(), Contains(HasSubstr(message))) << changes;
  }
  EXPECT_THAT(Judge("", "", "ascend {template: 'Basic'}").violations(),
              Contains(HasSubstr("Norm or MDL")));
  EXPECT_THAT(Judge("", "", "tiling {matmul {ascend {ring_depth: 2}}}").violations(),
              Contains(HasSubstr("needs an activation")));
  EXPECT_THAT(Judge("", "", "", "cpu").violations(), Contains(HasSubstr("needs an Ascend target")));
}

TEST(AscendRulesTest, LimitsAreThoseOfTheSoc) {
  EXPECT_TRUE(Judge("dbL0C: 2", "", "", "Ascend950PR_9589").legal());
  EXPECT_FALSE(Judge("usedCoreNum: 24 singleCoreM: 171", "", "", "ascend910b4").legal());
}

TEST(AscendRulesTest, WarnsOfWhatNeedsCare) {
  const v1::CheckTilingResponse wide =
      Judge("", "ldb: 70000", "ascend {needs_intrinsics_check: true}");
  EXPECT_TRUE(wide.legal());
  EXPECT_THAT(wide.warnings(), Contains(HasSubstr("70000 is above 65535")));
  EXPECT_THAT(Judge("", "ldb: 70000", "", "Ascend950PR_9589").warnings(), IsEmpty());
  const v1::CheckTilingResponse trips = Judge("stepKb: 2 depthB1: 4 singleCoreK: 300", "k: 300");
  EXPECT_TRUE(trips.legal());
  EXPECT_THAT(trips.warnings(), Contains(HasSubstr("K 300 takes 2 steps of stepKa 4 and 3")));
}

TEST(AscendRulesTest, JudgesTheBytesThatAreCopied) {
  const SpaceFor space(QueryFor(std::string("matmul {") + kProblem + "}"));
  v1::CheckTilingRequest sound;
  const v1::Answer answer = space.AnswerWith(Must(space->Default()));
  *sound.mutable_tiling() = answer.tiling();
  *sound.mutable_ascend() = answer.ascend();
  ASSERT_TRUE(space->Judge(sound).legal());
  for (int at = 0; at < 200; ++at) {
    v1::CheckTilingRequest changed = sound;
    (*changed.mutable_ascend()->mutable_cube_tiling_bytes())[at] ^= 1;
    EXPECT_THAT(space->Judge(changed).violations(), Contains(HasSubstr("in cube_tiling_bytes")));
  }
  v1::CheckTilingRequest cut = sound;
  cut.mutable_ascend()->mutable_cube_tiling_bytes()->resize(100);
  EXPECT_THAT(space->Judge(cut).violations(), Contains(HasSubstr("200 bytes, not 100")));
  sound.mutable_ascend()->set_block_dim(1);
  EXPECT_THAT(space->Judge(sound).violations(), Contains(HasSubstr("block_dim 1 is not")));
}

}  // namespace
}  // namespace tiletune::test
