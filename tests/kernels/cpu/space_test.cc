#include <set>

#include "kernels/catalog.h"
#include "kernels/cpu/target.h"
#include "ops/key.h"
#include "tests/support/expect.h"
#include "tests/support/random_cases.h"
#include "tiletune/describe.h"

namespace tiletune::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kTarget = "cpu/test/avx2/8c";

class SpaceTest : public testing::Test {
 protected:
  std::unique_ptr<Space> SpaceOf(v1::Query query, const std::string& target = kTarget) {
    query.set_target(target);
    return Must(catalog_.MakeSpace(Must(catalog_.MakeKey(query))));
  }

  v1::MatmulTiling DefaultOf(const std::string& matmul, const std::string& constraints = "") {
    return Must(SpaceOf(QueryFor("matmul {" + matmul + "}", constraints))->Default()).matmul();
  }

  Catalog catalog_{BuiltInBackends()};
};

TEST_F(SpaceTest, CandidatesAreLegalDistinctAndRanked) {
  RandomCases cases(7, /*cpu_options=*/true);
  for (int i = 0; i < 60; ++i) {
    v1::Query query;
    *query.mutable_problem() =
        i % 3 == 0 ? cases.Softmax(200000) : cases.Matmul(i % 3 == 1 ? 40 : 5000);
    const std::string target = cases.OneOf({"cpu/test/avx512+vnni+bf16/96c", "cpu/test/avx2/2c",
                                            "cpu/test/neon+dot+i8mm/7c", "cpu/test/scalar/1c"});
    SCOPED_TRACE(Describe(query) + " on " + target);
    const auto space = SpaceOf(query, target);
    const std::vector<v1::Tiling> candidates = Must(space->Candidates());
    ASSERT_THAT(candidates.front(), SameAs(Must(space->Default())));
    std::set<std::string> seen;
    double last_cost = 0;
    for (size_t c = 0; c < candidates.size(); c += 1 + c / 50) {
      ASSERT_THAT(space->Explain(candidates[c]), IsEmpty());
      ASSERT_TRUE(seen.insert(IdentityOf(candidates[c])).second);
      ASSERT_EQ(space->Features(candidates[c]).size(), space->Features(candidates[0]).size());
      const double cost = space->PriorCost(candidates[c]);
      ASSERT_TRUE(cost > 0 && cost >= last_cost && std::isfinite(cost));
      if (c >= space->CountLeaders(candidates)) last_cost = cost;
    }
  }
}

TEST_F(SpaceTest, CoresDoNotEachReadAllTheWeightsForAFewRows) {
  for (const char* weights : {"b_format: WEIGHT_FORMAT_PACKED", "trans_b: true", ""})
    EXPECT_EQ(DefaultOf(absl::StrCat("m: 16 n: 768 k: 768 ", weights)).single_core_m(), 16)
        << weights;
}

TEST_F(SpaceTest, StreamRulesAreNamed) {
  const auto space = SpaceOf(QueryFor("matmul {m: 1 n: 2000 k: 5000 dtype: DTYPE_I8}"));
  for (const auto& [change, message] : std::vector<std::pair<std::string, std::string>>{
           {"cpu {streams: 7}", "streams must be an even number from 2 to 64, not 7"},
           {"cpu {register_n: 16}", "needs register_n 32 in i8 on avx2, not 16"},
           {"cpu {register_m: 3}", "a 3x32 register tile does not fit"},
           {"cpu {pack_b: true}", "cannot use pack_b"},
           {"base_n: 31", "base_n to be at least 32"},
           {"cpu {micro_kernel: CPU_MICRO_KERNEL_OUTER_PRODUCT}", "only the stream product"}}) {
    v1::Tiling tiling = Must(space->Default());
    ASSERT_EQ(tiling.matmul().cpu().micro_kernel(), v1::CPU_MICRO_KERNEL_STREAM_PRODUCT);
    tiling.mutable_matmul()->MergeFrom(Parse<v1::MatmulTiling>(change));
    EXPECT_THAT(space->Explain(tiling), testing::Contains(HasSubstr(message)));
  }
}

TEST_F(SpaceTest, TheLargestProblemsHaveADefault) {
  for (const char* problem :
       {"matmul {m: 2147483647 n: 1 k: 1}", "matmul {m: 1 n: 2147483647 k: 3 trans_b: true}",
        "matmul {m: 2 n: 2 k: 2147483647 dtype: DTYPE_I8}",
        "matmul {m: 300000 n: 300000 k: 300000}", "matmul {m: 1 n: 1 k: 1 batch: 2147483647}",
        "softmax {shape: [2147483647]}", "softmax {shape: [2147483647, 2] axis: 0}",
        "softmax {shape: [2, 2147483647] axis: 0}"}) {
    const auto space = SpaceOf(QueryFor(problem), "cpu/test/avx512/192c");
    EXPECT_THAT(space->Explain(Must(space->Default())), IsEmpty()) << problem;
  }
}

TEST_F(SpaceTest, TheDefaultSuitsTheShape) {
  EXPECT_EQ(DefaultOf("m: 8 n: 8 k: 8").used_cores(), 1);
  EXPECT_EQ(DefaultOf("m: 2048 n: 2048 k: 2048").used_cores(), 8);
  EXPECT_TRUE(DefaultOf("m: 2048 n: 2048 k: 2048").cpu().pack_b());
  EXPECT_EQ(DefaultOf("m: 16 n: 16 k: 100000").schedule(), v1::SCHEDULE_SPLIT_K);
  EXPECT_EQ(DefaultOf("m: 1 n: 5000 k: 5000 trans_b: true").cpu().micro_kernel(),
            v1::CPU_MICRO_KERNEL_DOT_PRODUCT);
  EXPECT_FALSE(DefaultOf("m: 1 n: 5000 k: 5000").cpu().pack_b());

  const auto template_of = [&](const std::string& shape) {
    return Must(SpaceOf(QueryFor("softmax {shape: " + shape + "}"))->Default())
        .softmax()
        .template_();
  };
  EXPECT_EQ(template_of("[90000, 5]"), v1::SOFTMAX_TEMPLATE_AR_SMALL_R);
  EXPECT_EQ(template_of("[500, 2000]"), v1::SOFTMAX_TEMPLATE_AR_FULL_LOAD);
  EXPECT_EQ(template_of("[1, 900000]"), v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW);
}

TEST_F(SpaceTest, NarrowWeightsUseTheInstructionsThatTheTargetNames) {
  const auto kind = [&](const std::string& type, const std::string& isa) {
    const v1::Query query = QueryFor(
        "matmul {m: 256 n: 1024 k: 1024 b_format: WEIGHT_FORMAT_PACKED dtype: DTYPE_" + type + "}");
    return Must(SpaceOf(query, "cpu/test/" + isa + "/4c")->Default()).matmul().cpu().micro_kernel();
  };
  EXPECT_EQ(kind("I8", "avx2"), v1::CPU_MICRO_KERNEL_STRIP);
  EXPECT_EQ(kind("I8", "avx2+vnni"), v1::CPU_MICRO_KERNEL_STRIP_DOT);
  EXPECT_EQ(kind("BF16", "avx512+vnni"), v1::CPU_MICRO_KERNEL_STRIP);
  EXPECT_EQ(kind("BF16", "avx512+vnni+bf16"), v1::CPU_MICRO_KERNEL_STRIP_DOT);
  EXPECT_EQ(kind("I8", "neon+dot"), v1::CPU_MICRO_KERNEL_STRIP_DOT);
  EXPECT_EQ(kind("I8", "neon+dot+i8mm"), v1::CPU_MICRO_KERNEL_STRIP_MATRIX);
}

TEST_F(SpaceTest, StripRulesAreNamed) {
  const auto space = SpaceOf(
      QueryFor("matmul {m: 9 n: 200 k: 500 dtype: DTYPE_I8 b_format: WEIGHT_FORMAT_PACKED}"));
  for (const auto& [change, message] : std::vector<std::pair<std::string, std::string>>{
           {"cpu {micro_kernel: CPU_MICRO_KERNEL_OUTER_PRODUCT}", "packed weights need a strip"},
           {"cpu {micro_kernel: CPU_MICRO_KERNEL_STRIP_DOT}",
            "avx2 has no instructions for the strip_dot"},
           {"cpu {pack_b: true}", "needs pack_b for plain weights, and only for those"},
           {"base_k: 12", "base_k to be a multiple of 8 or at least"},
           {"single_core_n: 100",
            "single_core_n to be a multiple of 16 or at least 200, not 100"}}) {
    v1::Tiling tiling = Must(space->Default());
    tiling.MergeFrom(Parse<v1::Tiling>("matmul {" + change + "}"));
    EXPECT_THAT(space->Explain(tiling), Contains(HasSubstr(message))) << change;
  }
}

TEST_F(SpaceTest, ConstraintsShapeTheTiling) {
  const std::string shape = "m: 500 n: 700 k: 900";
  EXPECT_EQ(DefaultOf(shape, "max_cores: 3").used_cores(), 3);
  EXPECT_EQ(DefaultOf(shape, "base_m {min: 37 max: 37}").base_m(), 37);
  EXPECT_EQ(DefaultOf(shape, "single_core_n {min: 33 max: 33}").single_core_n(), 33);
  EXPECT_LE(DefaultOf(shape, "single_core_k {max: 100}").single_core_k(), 100);
  EXPECT_EQ(DefaultOf(shape, "align_m: 100 single_core_m {max: 450}").single_core_m() % 100, 0);
  EXPECT_EQ(DefaultOf(shape, "traversal: TRAVERSAL_M_FIRST").traversal(), v1::TRAVERSAL_M_FIRST);
  EXPECT_TRUE(DefaultOf(shape, "double_buffer: true").double_buffer());
  EXPECT_LT(DefaultOf(shape, "split_k: true max_cores: 1").single_core_k(), 900);
  EXPECT_EQ(DefaultOf("m: 16 n: 16 k: 100000", "max_workspace_bytes: 0").single_core_k(), 100000);
  const v1::MatmulTiling small = DefaultOf(shape, "max_l0c_bytes: 1024");
  EXPECT_LE(small.base_m() * small.base_n() * 4, 1024);
  const v1::MatmulTiling packed = DefaultOf(shape + " trans_a: true", "max_l1_bytes: 4096");
  EXPECT_LE(packed.base_m() * packed.base_k() * 4, 4096);
  for (int schedule = 1; schedule <= v1::Schedule_MAX; ++schedule) {
    EXPECT_EQ(DefaultOf(shape, "schedules: " + v1::Schedule_Name(schedule)).schedule(), schedule);
  }
}

TEST_F(SpaceTest, ImpossibleConstraintsAreNamed) {
  const auto refusal = [&](const std::string& problem, const std::string& constraints) {
    return SpaceOf(QueryFor(problem, constraints))->Default();
  };
  const std::string matmul = "matmul {m: 64 n: 64 k: 64}";
  EXPECT_THAT(refusal(matmul, "single_core_m {min: 65}"),
              IsInvalid("constraints.single_core_m.min"));
  EXPECT_THAT(refusal(matmul, "split_k: true max_workspace_bytes: 8"), IsInvalid("constraints."));
  EXPECT_THAT(refusal(matmul, "base_m {min: 32} base_n {min: 32} max_l0c_bytes: 100"),
              IsInvalid("constraints.max_l0c_bytes"));
  EXPECT_THAT(refusal("matmul {m: 64 n: 64 k: 1}", "split_k: true"),
              IsInvalid("constraints.split_k"));
  EXPECT_THAT(refusal("softmax {shape: [64, 64]}", "max_ub_bytes: 1"),
              IsInvalid("constraints.max_ub_bytes"));
}

TEST_F(SpaceTest, EachBrokenRuleIsNamedWithItsNumbers) {
  const auto space = SpaceOf(QueryFor("matmul {m: 100 n: 200 k: 5000 trans_b: true}"));
  const auto legal = Parse<v1::Tiling>(R"(matmul {
    used_cores: 2 single_core_m: 50 single_core_n: 200 single_core_k: 5000 base_m: 48 base_n: 64 base_k: 256
    schedule: SCHEDULE_ONE_BLOCK_PER_CORE traversal: TRAVERSAL_M_FIRST
    cpu {micro_kernel: CPU_MICRO_KERNEL_OUTER_PRODUCT register_m: 6 register_n: 16 pack_b: true}})");
  ASSERT_THAT(space->Explain(legal), IsEmpty());
  for (const auto& [change, message] : std::vector<std::pair<std::string, std::string>>{
           {"used_cores: 9", "used_cores 9 is above the target's cores, 8"},
           {"used_cores: 3 schedule: SCHEDULE_ROUND_ROBIN",
            "used_cores 3 is above the number of blocks, 2"},
           {"used_cores: 1", "a core for each of the 2 blocks"},
           {"single_core_m: 101", "single_core_m 101 is above M, 100"},
           {"base_k: -1", "base_k must be at least 1, not -1"},
           {"single_core_k: 100", "needs single_core_k to cover K (5000), not 100"},
           {"schedule: SCHEDULE_SPLIT_K", "needs single_core_k below K"},
           {"schedule: SCHEDULE_SPLIT_K single_core_k: 1", "5000 slices, above the limit of 4096"},
           {"schedule: SCHEDULE_STREAM_K single_core_k: 100", "needs a partial last wave"},
           {"group_m: 2", "group_m must be 0"},
           {"cpu {register_m: 7}", "7x16 register tile does not fit the 16 registers of avx2"},
           {"cpu {register_n: 12}", "register_n must be a multiple of 8 from 8 to 32, not 12"},
           {"cpu {micro_kernel: CPU_MICRO_KERNEL_DOT_PRODUCT}", "cannot use pack_b"}}) {
    v1::Tiling tiling = legal;
    tiling.MergeFrom(Parse<v1::Tiling>("matmul {" + change + "}"));
    EXPECT_THAT(space->Explain(tiling), Contains(HasSubstr(message))) << change;
  }
  EXPECT_THAT(space->Explain(Parse<v1::Tiling>("softmax {}")),
              Contains("a matmul needs tiling.matmul"));
  EXPECT_THAT(space->Explain(Parse<v1::Tiling>("matmul {}")),
              Contains("schedule is missing or unknown"));
}

TEST_F(SpaceTest, SoftmaxTemplatesNeedTheirShapes) {
  const auto space = SpaceOf(QueryFor("softmax {shape: [10, 100]}"));
  const auto explain = [&](const std::string& fields) {
    return space->Explain(Parse<v1::Tiling>("softmax {template: SOFTMAX_TEMPLATE_" + fields + "}"));
  };
  EXPECT_THAT(explain("AR_FULL_LOAD used_cores: 2 tile_a: 5 tile_r: 100"), IsEmpty());
  EXPECT_THAT(explain("AR_FULL_LOAD used_cores: 3 tile_a: 5 tile_r: 100"),
              Contains(HasSubstr("number of tiles, 2")));
  EXPECT_THAT(explain("AR_FULL_LOAD used_cores: 2 tile_a: 5 tile_r: 50"),
              Contains(HasSubstr("equal R (100)")));
  EXPECT_THAT(explain("ARA_ONLINE used_cores: 1 tile_a: 1 tile_r: 50"),
              Contains(HasSubstr("needs A0 above 1")));
}

}  // namespace
}  // namespace tiletune::test
