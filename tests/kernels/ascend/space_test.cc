#include <cstring>

#include "kernels/ascend/host/toolkit.h"
#include "kernels/ascend/model/soc.h"
#include "ops/matmul/block_schedule.h"
#include "ops/matmul/shape.h"
#include "tests/support/ascend_spaces.h"
#include "tests/support/ascendc/kernel_tiling/kernel_tiling.h"
#include "tests/support/random_cases.h"
#include "tests/support/temp_dir.h"
#include "tiletune/ascend_apply.h"
#include "tiletune/describe.h"

namespace tiletune::test {
namespace {

using testing::IsEmpty;

v1::MatmulTiling DefaultOf(const std::string& matmul, const std::string& constraints = "") {
  return Must(SpaceFor(QueryFor("matmul {" + matmul + "}", constraints))->Default()).matmul();
}

// The blocks cover the product exactly once if they lie on the grid, do not overlap, and add up to
// the product's volume.
testing::AssertionResult CoversExactlyOnce(const MatmulShape& shape,
                                           const v1::MatmulTiling& tiling) {
  const BlockSchedule blocks(shape, tiling);
  std::vector<std::array<int64_t, 5>> boxes;
  int64_t volume = 0;
  for (int64_t item = 0; item < blocks.items(); ++item) {
    const Block box = blocks.Item(item);
    if (box.m0 % tiling.single_core_m() != 0 || box.n0 % tiling.single_core_n() != 0 ||
        box.m0 + box.m > shape.m || box.n0 + box.n > shape.n || box.k0 + box.k > shape.k) {
      return testing::AssertionFailure() << "item " << item << " is off the grid";
    }
    volume += box.m * box.n * box.k;
    boxes.push_back({box.batch_item, box.m0, box.n0, box.k0, box.k0 + box.k});
  }
  std::ranges::sort(boxes);
  const auto overlap = std::ranges::adjacent_find(boxes, [](const auto& a, const auto& b) {
    return std::equal(a.begin(), a.begin() + 3, b.begin()) && a[4] > b[3];
  });
  return testing::AssertionResult(overlap == boxes.end() &&
                                  volume == shape.batch * shape.m * shape.n * shape.k);
}

TEST(AscendSpaceTest, EveryCandidateIsLegalInBothFormsAndCoversTheOutputOnce) {
  RandomCases cases(3);
  for (int i = 0; i < 36; ++i) {
    v1::Query query;
    *query.mutable_problem() =
        i % 3 == 0 ? cases.Softmax(200000) : cases.Matmul(i % 3 == 1 ? 90 : 900);
    if (i % 6 == 2) {
      query.mutable_problem()->mutable_matmul()->clear_ldb();
      query.mutable_problem()->mutable_matmul()->set_b_format(v1::WEIGHT_FORMAT_NZ);
    }
    const SpaceFor space(query, cases.OneOf({"Ascend910B1", "Ascend910B4", "Ascend950PR_9589"}));
    for (const v1::Tiling& tiling : Must(space->Candidates())) {
      const auto trace = [&] { return Describe(space.key) + " with " + Describe(tiling); };
      v1::CheckTilingRequest request;
      *request.mutable_tiling() = tiling;
      *request.mutable_ascend() = space.AnswerWith(tiling).ascend();
      const v1::CheckTilingResponse verdict = space->Judge(request);
      ASSERT_TRUE(verdict.legal()) << trace();
      ASSERT_THAT(verdict.warnings(), testing::Each(testing::HasSubstr("trip count"))) << trace();
      ASSERT_TRUE(std::isfinite(space->PriorCost(tiling))) << trace();
      if (!tiling.has_matmul()) continue;
      ASSERT_TRUE(CoversExactlyOnce(MatmulShape(space.key.problem().matmul()), tiling.matmul()))
          << trace();
    }
  }
}

TEST(AscendSpaceTest, EveryValidProblemHasALegalDefault) {
  RandomCases cases(4);
  std::vector<v1::Query> queries;
  for (const char* problem :
       {"matmul {m: 2147483647 n: 1 k: 1}", "matmul {m: 1 n: 2147483647 k: 3 bias: true}",
        "matmul {m: 2 n: 2 k: 2147483647 dtype: DTYPE_I8}",
        "matmul {m: 300000 n: 300000 k: 300000}", "matmul {m: 1 n: 1 k: 1 batch: 2147483647}",
        "softmax {shape: [2147483647]}", "softmax {shape: [2147483647, 1]}",
        "softmax {shape: [2147483647, 2] axis: 0}", "softmax {shape: [2, 2147483647] axis: 0}"}) {
    queries.push_back(QueryFor(problem));
  }
  for (int i = 0; i < 600; ++i) {
    *queries.emplace_back().mutable_problem() =
        i % 4 == 0 ? cases.Softmax(1000000) : cases.Matmul(cases.OneOf({20, 1000, 70000}));
  }
  for (const v1::Query& query : queries) {
    const SpaceFor space(query, cases.OneOf({"Ascend910B3", "Ascend910_9382", "Ascend950PR_950z"}));
    ASSERT_THAT(space->Explain(Must(space->Default())), IsEmpty()) << Describe(query);
  }
}

TEST(AscendSpaceTest, TheDefaultSuitsTheShape) {
  const v1::MatmulTiling large = DefaultOf("m: 6000 n: 7000 k: 5000 dtype: DTYPE_F16");
  EXPECT_EQ(large.used_cores(), 24);
  EXPECT_EQ(large.base_m() * large.base_n(), 128 * 256);
  EXPECT_EQ(large.ascend().template_(), v1::ASCEND_TEMPLATE_MDL);
  EXPECT_EQ(DefaultOf("m: 16 n: 32 k: 100000").schedule(), v1::SCHEDULE_SPLIT_K);
  EXPECT_EQ(DefaultOf("m: 8 n: 8 k: 8").used_cores(), 1);
  EXPECT_EQ(DefaultOf("m: 3000 n: 3000 k: 500 activation: ACTIVATION_RELU").ascend().ring_depth(),
            0);
}

TEST(AscendSpaceTest, ConstraintsShapeTheTiling) {
  const std::string shape = "m: 500 n: 700 k: 900 dtype: DTYPE_BF16";
  EXPECT_LE(DefaultOf(shape, "max_cores: 5").used_cores(), 5);
  EXPECT_EQ(DefaultOf(shape, "base_m {min: 48 max: 48}").base_m(), 48);
  EXPECT_EQ(DefaultOf(shape, "base_n {min: 70 max: 90}").base_n(), 80);
  EXPECT_EQ(DefaultOf(shape, "base_k {min: 256 max: 256}").base_k(), 256);
  EXPECT_EQ(DefaultOf(shape, "single_core_n {min: 33 max: 33}").single_core_n(), 33);
  EXPECT_LE(DefaultOf(shape, "single_core_k {max: 100}").single_core_k(), 100);
  EXPECT_EQ(DefaultOf(shape, "align_m: 100 single_core_m {max: 450}").single_core_m() % 100, 0);
  EXPECT_EQ(DefaultOf(shape, "align_k: 24 split_k: true").single_core_k() % 48, 0);
  EXPECT_EQ(DefaultOf(shape, "traversal: TRAVERSAL_N_FIRST").traversal(), v1::TRAVERSAL_N_FIRST);
  EXPECT_FALSE(DefaultOf(shape, "double_buffer: false").double_buffer());
  EXPECT_EQ(DefaultOf("m: 16 n: 16 k: 100000", "max_workspace_bytes: 0").single_core_k(), 100000);
  const v1::MatmulTiling small = DefaultOf(shape, "max_l0c_bytes: 4096 max_l1_bytes: 8192");
  EXPECT_LE(small.base_m() * small.base_n() * 4, 4096);
  EXPECT_LE(small.ascend().depth_a1() * small.base_m() * small.base_k() * 2, 8192);
  for (int schedule = 1; schedule <= v1::Schedule_MAX; ++schedule) {
    for (const std::string& problem : {shape, std::string("m: 9000 n: 9000 k: 9000 batch: 3")}) {
      EXPECT_EQ(DefaultOf(problem, "schedules: " + v1::Schedule_Name(schedule)).schedule(),
                schedule);
    }
  }
  EXPECT_THAT(SpaceFor(QueryFor("matmul {" + shape + "}", "base_m {min: 40 max: 40}"))->Default(),
              IsInvalid("baseM 40 is not a multiple of 16"));
  EXPECT_EQ(SpaceFor(QueryFor("matmul {" + shape + "}",
                              "max_cores: 24 max_l1_bytes: 524288 deterministic: true"))
                .key.constraints()
                .ByteSizeLong(),
            0);
}

// The vendor's asc-devkit publishes the times in this test, for an f16 8192^3 product with B
// transposed.
TEST(AscendSpaceTest, ThePriorOrdersThePublishedTimings) {
  struct Case {
    double time_us;
    int cores, m, n, base_m, base_n, step_ka, step_kb;  // Steps of 0 stand for Norm at depth 1.
  };
  // NOLINTBEGIN(modernize-use-designated-initializers): these read best as tables.
  const std::map<std::string, std::vector<Case>> published = {
      {"Ascend910B1",
       {{759364, 1, 8192, 8192, 64, 64, 0, 0},
        {249467, 1, 8192, 8192, 128, 256, 0, 0},
        {12541, 24, 4096, 683, 128, 256, 0, 0},
        {12284, 24, 2048, 1536, 128, 256, 0, 0},
        {5040, 24, 2048, 1536, 128, 256, 2, 4},
        {4157, 24, 2048, 1536, 128, 256, 8, 4},
        {4088, 24, 1024, 1536, 128, 256, 8, 4}}},
      {"Ascend950PR_9589",
       {{1096626, 1, 8192, 8192, 64, 64, 0, 0},
        {130560, 1, 8192, 8192, 256, 256, 0, 0},
        {4295, 32, 4096, 512, 256, 256, 0, 0},
        {4333, 32, 2048, 1024, 256, 256, 0, 0},
        {2591, 32, 2048, 1024, 256, 256, 4, 4},
        {2590, 32, 1024, 1024, 256, 256, 4, 4}}}};
  // NOLINTEND(modernize-use-designated-initializers)
  for (const auto& [target, cases] : published) {
    const SpaceFor space(
        QueryFor("matmul {m: 8192 n: 8192 k: 8192 dtype: DTYPE_F16 trans_b: true}"), target);
    const auto prior = [&](const Case& c) {
      const auto tiling = Parse<v1::Tiling>(absl::StrFormat(
          "matmul {used_cores: %d single_core_m: %d single_core_n: %d single_core_k: 8192 base_m: "
          "%d base_n: %d base_k: 64 schedule: SCHEDULE_ROUND_ROBIN traversal: TRAVERSAL_M_FIRST "
          "double_buffer: true ascend {template: %d step_m: 1 step_n: 1 step_ka: %d step_kb: %d "
          "depth_a1: %d depth_b1: %d}}",
          c.cores, c.m, c.n, c.base_m, c.base_n, c.step_ka == 0 ? 1 : 2, std::max(c.step_ka, 1),
          std::max(c.step_kb, 1), std::max(2 * c.step_ka, 1), std::max(2 * c.step_kb, 1)));
      EXPECT_THAT(space->Explain(tiling), IsEmpty());
      return space->PriorCost(tiling);
    };
    for (const Case& slow : cases) {
      for (const Case& fast : cases) {
        EXPECT_TRUE(slow.time_us < 1.05 * fast.time_us || prior(slow) > prior(fast))
            << slow.time_us << " against " << fast.time_us;
      }
    }
  }
}

TEST(AscendSpaceTest, TheBytesAreTheVendorsStruct) {
  const SpaceFor space(
      QueryFor("matmul {m: 300 n: 500 k: 700 dtype: DTYPE_F16 trans_b: true "
               "lda: 800 bias: true bias_dtype: DTYPE_F32}"));
  const v1::Answer answer = space.AnswerWith(Must(space->Default()));
  TCubeTiling cube{};
  ASSERT_EQ(answer.ascend().cube_tiling_bytes().size(), 200);
  std::memcpy(&cube, answer.ascend().cube_tiling_bytes().data(), sizeof(cube));
  const v1::MatmulTiling& tiling = answer.tiling().matmul();
  EXPECT_THAT((std::array{cube.usedCoreNum, cube.M, cube.N, cube.Ka, cube.Kb, cube.baseK,
                          cube.isBias, cube.stepKb, cube.dbL0B, cube.singleBatchN}),
              testing::ElementsAre(answer.ascend().block_dim(), 300, 500, 800, 700, tiling.base_k(),
                                   1, tiling.ascend().step_kb(), 2, 1));
  EXPECT_EQ(
      cube.shareL1Size,
      2 * cube.baseK * (cube.depthA1 * cube.baseM + cube.depthB1 * cube.baseN) + 4 * cube.baseN);
  v1::CheckTilingRequest request;
  request.mutable_ascend()->set_template_(answer.ascend().template_());
  request.mutable_ascend()->set_cube_tiling_bytes(answer.ascend().cube_tiling_bytes());
  request.mutable_tiling()->mutable_matmul()->set_schedule(tiling.schedule());
  EXPECT_TRUE(space->Judge(request).legal());
}

// The vendor's host class has a getter and a setter for each field.
struct HostTiling {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define FIELD(name)                               \
  int32_t get_##name() const { return raw.name; } \
  void set_##name(int32_t value) { raw.name = value; }
  // NOLINTEND(bugprone-macro-parentheses)
  // clang-format off
  FIELD(usedCoreNum) FIELD(M) FIELD(N) FIELD(Ka) FIELD(Kb) FIELD(singleCoreM) FIELD(singleCoreN)
  FIELD(singleCoreK) FIELD(baseM) FIELD(baseN) FIELD(baseK) FIELD(depthA1) FIELD(depthB1)
  FIELD(stepM) FIELD(stepN) FIELD(isBias) FIELD(iterateOrder) FIELD(shareMode) FIELD(shareL1Size)
  FIELD(shareL0CSize) FIELD(stepKa) FIELD(stepKb) FIELD(dbL0A) FIELD(dbL0B) FIELD(dbL0C)
  TCubeTiling raw = {.M = 900, .N = 500, .Ka = 700, .Kb = 700,
                     .batchM = 1, .batchN = 1, .singleBatchM = 1, .singleBatchN = 1};
  // clang-format on
#undef FIELD
};

TEST(AscendApplyTest, OverwritesOnlyForADeclaredKernelAndTheSameShape) {
  const SpaceFor space(
      QueryFor("matmul {m: 900 n: 500 k: 700}", "schedules: SCHEDULE_ROUND_ROBIN"));
  const apply::Answer answer = apply::FromMessage(space.AnswerWith(Must(space->Default())));
  const apply::Kernel kernel = apply::Kernel("MDL").Implements(apply::kRoundRobin);
  HostTiling tiling;
  EXPECT_STREQ(Apply(answer, apply::Kernel("MDL").Implements(apply::kOneBlockPerCore), tiling),
               "the answer is for a schedule that the kernel does not declare");
  EXPECT_STREQ(Apply(answer, apply::Kernel("Norm").Implements(apply::kRoundRobin), tiling),
               "the answer is for another template");
  EXPECT_STREQ(Apply({}, kernel, tiling), "the answer has no TCubeTiling");
  tiling.raw.N = 501;
  EXPECT_STREQ(Apply(answer, kernel, tiling), "the answer is for another shape");
  EXPECT_EQ(tiling.raw.baseM, 0);
  tiling.raw.N = 500;
  EXPECT_EQ(Apply(answer, kernel, tiling), nullptr);
  EXPECT_EQ(std::memcmp(&tiling.raw, answer.cube_tiling_bytes.data(), 200), 0);
}

TEST(AscendApplyTest, TakesEveryCandidateAndRefusesDamagedBytes) {
  const SpaceFor space(
      QueryFor("matmul {m: 900 n: 500 k: 700 dtype: DTYPE_I8}", "schedules: SCHEDULE_ROUND_ROBIN"));
  const auto apply_to_new = [](const apply::Answer& answer) {
    HostTiling tiling;
    const char* refusal =
        Apply(answer, apply::Kernel(answer.matmul_template.c_str()).Implements(apply::kRoundRobin),
              tiling);
    EXPECT_EQ(tiling.raw.baseM == 0, refusal != nullptr);
    return refusal;
  };
  for (const v1::Tiling& tiling : Must(space->Candidates()))
    ASSERT_EQ(apply_to_new(apply::FromMessage(space.AnswerWith(tiling))), nullptr);
  for (const auto& [offset, value] : {std::pair(offsetof(TCubeTiling, baseM), 4001),
                                      {offsetof(TCubeTiling, shareL1Size), 32},
                                      {offsetof(TCubeTiling, shareL0CSize), 0},
                                      {offsetof(TCubeTiling, usedCoreNum), 99},
                                      {offsetof(TCubeTiling, singleCoreM), 7},
                                      {offsetof(TCubeTiling, singleCoreN), 7},
                                      {offsetof(TCubeTiling, singleCoreK), 350},
                                      {offsetof(TCubeTiling, dbL0C), 3},
                                      {offsetof(TCubeTiling, stepKa), INT32_MAX}}) {
    apply::Answer answer = apply::FromMessage(space.AnswerWith(Must(space->Default())));
    std::memcpy(&answer.cube_tiling_bytes[offset], &value, sizeof(value));
    EXPECT_STREQ(apply_to_new(answer), "the answer's TCubeTiling is damaged") << offset;
  }
}

TEST(AscendApplyTest, ALongStrideNeedsAKernelThatDeclaresIntrinsicsCheck) {
  const auto answer_for = [](const std::string& sizes) {
    const SpaceFor space(QueryFor("matmul {" + sizes + "}", "schedules: SCHEDULE_ROUND_ROBIN"));
    return space.AnswerWith(Must(space->Default()));
  };
  apply::Kernel kernel = apply::Kernel("MDL").Implements(apply::kRoundRobin);
  v1::Answer tall = answer_for("m: 70000 n: 500 k: 700");
  EXPECT_EQ(kernel.Refusal(apply::FromMessage(tall)), nullptr);
  // An older daemon's answer does not say, so the kernel must be ready for the worse case.
  tall.mutable_ascend()->clear_needs_intrinsics_check();
  const v1::Answer deep = answer_for("m: 900 n: 500 k: 70000");
  EXPECT_TRUE(deep.ascend().needs_intrinsics_check());
  for (const v1::Answer& answer : {tall, deep}) {
    EXPECT_STREQ(kernel.Refusal(apply::FromMessage(answer)),
                 "the answer needs intrinsicsCheck, which the kernel does not declare");
  }
  EXPECT_EQ(kernel.EnablesIntrinsicsCheck().Refusal(apply::FromMessage(deep)), nullptr);
}

TEST(AscendHostTest, ANewPartStartsFromItsFamily) {
  EXPECT_THAT(ascend::FindSoc("Ascend910B"), IsInvalid("Ascend910B1"));
  EXPECT_FALSE(ascend::FindSocOrSibling("Ascend910B").ok());
  EXPECT_FALSE(ascend::FindSocOrSibling("Ascend310P3").ok());
  const ascend::Soc soc = Must(ascend::FindSocOrSibling("Ascend950PR_9999"));
  EXPECT_EQ(soc.name, "Ascend950PR_9999");
  EXPECT_EQ(soc.l0c_bytes, 262144);
}

TEST(AscendHostTest, FindsTheDriverByAnyDeviceNode) {
  const TempDir root;
  WriteFile(root / "opt/npu/driver/version.info", "Version=24.1.0\nascendhal_version=7\n");
  WriteFile(root / "etc/ascend_install.info", "Driver_Install_Path_Param=/opt/npu\n");
  EXPECT_EQ(ascend::FindDriver(root.path()), std::nullopt);
  WriteFile(root / "dev/davinci5", "");
  EXPECT_EQ(ascend::FindDriver(root.path()), "24.1.0");
}

}  // namespace
}  // namespace tiletune::test
