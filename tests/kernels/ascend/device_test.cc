// The shipped kernel source, on the host, over the stand-in for Ascend C.
#include <mutex>
#include <set>

#include "absl/strings/str_join.h"
#include "kernels/ascend/device/fused_matmul.h"
#include "kernels/ascend/device/matmul.h"
#include "kernels/ascend/device/read_through.h"
#include "kernels/ascend/device/scaled_matmul.h"
#include "kernels/ascend/device/softmax.h"
#include "kernels/ascend/host/plans.h"
#include "kernels/ascend/model/softmax_layout.h"
#include "ops/matmul/reference.h"
#include "ops/operator.h"
#include "ops/reference/elements.h"
#include "ops/reference/test_case.h"
#include "ops/softmax/shape.h"
#include "tests/support/ascend_spaces.h"
#include "tests/support/random_cases.h"
#include "tiletune/describe.h"

extern "C" void tiletune_test_core_exception(const char* cause) { ADD_FAILURE() << cause; }
extern "C" void tiletune_test_spend(double /*microseconds*/) {}

namespace tiletune::test {
namespace {

uint8_t* Address(std::vector<std::byte>& bytes) { return reinterpret_cast<uint8_t*>(bytes.data()); }

// Each buffer is exactly as large as the problem needs, so that ASan sees any overrun.
struct Operands {
  explicit Operands(const v1::Problem& problem)
      : test_case(MakeTestCase(problem, 5)), output(test_case->OutputBytes()) {
    for (int i = 0; const int64_t bytes : test_case->InputBytes()) {
      inputs[i].resize(bytes);
      test_case->FillInput(i, inputs[i]);
      ++i;
    }
  }

  TiletuneBuffers Poisoned(int64_t workspace_bytes) {
    workspace = std::vector(workspace_bytes, check::kPoison);
    std::ranges::fill(output, check::kPoison);
    return {.input = Address(inputs[0]),
            .weights = Address(inputs[1]),
            .bias = Address(inputs[2]),
            .output = Address(output),
            .workspace = Address(workspace)};
  }

  std::unique_ptr<check::TestCase> test_case;
  std::array<std::vector<std::byte>, 5> inputs;
  std::vector<std::byte> output, workspace;
};

class AscendDeviceTest : public testing::Test {
 protected:
  // Picks one tiling at random from each family of the space's candidates.
  std::vector<v1::Tiling> Sample(const SpaceFor& space) {
    std::vector<v1::Tiling> tilings = Must(space->Candidates());
    std::ranges::shuffle(tilings, cases_.engine());
    std::set<std::array<int, 3>> here;
    std::erase_if(tilings, [&](const v1::Tiling& tiling) {
      const v1::MatmulTiling& t = tiling.matmul();
      const std::array<int, 3> family = {int{t.schedule()} + tiling.softmax().template_(),
                                         std::min(t.ascend().ring_depth(), 2),
                                         tiling.softmax().double_buffer() ? 1 : 0};
      families_.insert(family);
      return !here.insert(family).second;
    });
    return tilings;
  }

  template <typename Variant>
  void RunMatmul(v1::Problem problem, const std::string& constraints) {
    v1::Matmul& matmul = *problem.mutable_matmul();
    matmul.set_dtype(static_cast<v1::Dtype>(Variant::kInput));
    matmul.set_out_dtype(static_cast<v1::Dtype>(Variant::kOutput));
    matmul.set_bias_dtype(static_cast<v1::Dtype>(Variant::kBias));
    matmul.set_bias(matmul.bias() || Variant::kBias != Variant::kSum);
    matmul.set_trans_a(Variant::kTransA);
    matmul.set_trans_b(Variant::kTransB);
    if (Variant::kScaled)
      matmul.set_scales(cases_.OneOf({v1::SCALES_CHANNEL, v1::SCALES_CHANNEL_TOKEN}));
    if (Variant::kNz) matmul.set_b_format(v1::WEIGHT_FORMAT_NZ);
    if (cases_.Flip()) {
      matmul.set_lda((Variant::kTransA ? matmul.m() : matmul.k()) + 3);
      if (!Variant::kNz) matmul.set_ldb((Variant::kTransB ? matmul.k() : matmul.n()) + 5);
      matmul.set_ldc(matmul.n() + 1);
    }
    v1::Query query = QueryFor("", constraints);
    *query.mutable_problem() = problem;
    const SpaceFor space(query);
    ASSERT_EQ(ascend::VariantOf(space.key.problem(), soc_),
              absl::StrJoin({Variant::kInput, Variant::kOutput, Variant::kBias, Variant::kCubeBias,
                             int{Variant::kTransA}, int{Variant::kTransB}, int{Variant::kNz}},
                            ","));
    const ascend::MatmulFacts facts(space.key.problem().matmul(), soc_);
    Operands operands(space.key.problem());
    if (facts.nz) operands.inputs[1] = ascend::ToNz(facts, operands.inputs[1]);
    for (const v1::Tiling& tiling : Sample(space)) {
      SCOPED_TRACE(Describe(space.key) + " with " + Describe(tiling));
      const TiletuneMatmul plan =
          ascend::PlanOf(facts, soc_, tiling.matmul(), check::kLeakyReluSlope);
      const TiletuneBuffers buffers = operands.Poisoned(plan.workspace_bytes);
      if constexpr (Variant::kScaled) {
        (plan.ring_depth > 0
             ? npu::LaunchScaledFused<Variant>
             : npu::LaunchScaledUnfused<Variant>)(plan, buffers,
                                                  Address(
                                                      operands.inputs[check::kInputChannelScales]),
                                                  Address(
                                                      operands.inputs[check::kInputTokenScales]),
                                                  nullptr);
      } else {
        (plan.ring_depth > 0 ? npu::LaunchFused<Variant>
                             : npu::LaunchUnfused<Variant>)(plan, buffers, nullptr);
      }
      ASSERT_OK(operands.test_case->Verify(operands.output));
    }
  }

  template <typename Variant>
  void RunRandomMatmuls() {
    for (int i = 0; i < 14 && !HasFailure(); ++i) {
      v1::Problem problem;
      v1::Matmul& matmul = *problem.mutable_matmul();
      matmul.set_m(cases_.Size(70));
      matmul.set_n(cases_.Size(120));
      matmul.set_k(cases_.Size(300));
      matmul.set_batch(cases_.OneOf({1, 1, 2, 3}));
      matmul.set_shared_b(cases_.Flip());
      matmul.set_bias(cases_.Flip());
      matmul.set_activation(
          static_cast<v1::Activation>(cases_.Between(1, Variant::kOutput == TILETUNE_I32 ? 2 : 3)));
      RunMatmul<Variant>(problem, cases_.OneOf({"", "max_cores: 3", "max_cores: 4"}));
    }
  }

  template <typename Variant>
  void RunSoftmax(v1::Problem problem, const std::string& constraints = "") {
    problem.mutable_softmax()->set_dtype(static_cast<v1::Dtype>(Variant::kInput));
    problem.mutable_softmax()->set_out_dtype(static_cast<v1::Dtype>(Variant::kOutput));
    v1::Query query = QueryFor("", constraints);
    *query.mutable_problem() = problem;
    const SpaceFor space(query);
    const SoftmaxShape shape(space.key.problem().softmax());
    Operands operands(space.key.problem());
    for (const v1::Tiling& tiling : Sample(space)) {
      SCOPED_TRACE(Describe(space.key) + " with " + Describe(tiling));
      standin::peak_ub_bytes = 0;
      npu::LaunchSoftmax<Variant>(ascend::PlanOf(shape, tiling.softmax()), operands.Poisoned(0),
                                  nullptr);
      ASSERT_OK(operands.test_case->Verify(operands.output));
      ASSERT_EQ(standin::peak_ub_bytes, ascend::SoftmaxLayout(shape, tiling.softmax()).ub_bytes);
    }
  }

  RandomCases cases_{11};
  ascend::Soc soc_ = Must(ascend::FindSoc("Ascend910B1"));
  std::set<std::array<int, 3>> families_;
};

constexpr int kF32 = TILETUNE_F32;
constexpr int kF16 = TILETUNE_F16;
constexpr int kBf16 = TILETUNE_BF16;
constexpr int kI32 = TILETUNE_I32;
using PlainF32 = npu::MatmulVariant<kF32, kF32, kF32, kF32, false, false, false>;
using LinearBf16 = npu::MatmulVariant<kBf16, kBf16, kBf16, kF32, false, true, false>;

TEST_F(AscendDeviceTest, RandomMatmulsMatchTheReference) {
  RunRandomMatmuls<PlainF32>();
  RunRandomMatmuls<LinearBf16>();
  RunRandomMatmuls<npu::MatmulVariant<kF16, kF32, kF16, kF16, true, true, true>>();
  RunRandomMatmuls<npu::MatmulVariant<TILETUNE_I8, kI32, kI32, kI32, true, false, true>>();
  for (const std::array<int, 3>& family :
       {std::array{1, 0, 0}, {2, 0, 0}, {3, 0, 0}, {4, 0, 0}, {1, 1, 0}, {2, 2, 0}}) {
    EXPECT_TRUE(families_.contains(family)) << "every schedule, and rings of one slot and of more";
  }
}

TEST_F(AscendDeviceTest, RandomW8A8MatmulsMatchTheReference) {
  using Static = npu::MatmulVariant<TILETUNE_I8, kBf16, kI32, kI32, false, false, true>;
  RunRandomMatmuls<Static>();
  RunRandomMatmuls<npu::MatmulVariant<TILETUNE_I8, kF16, kF16, kI32, false, true, false>>();
  RunRandomMatmuls<npu::MatmulVariant<TILETUNE_I8, kF32, kF32, kI32, true, false, false>>();
  RunMatmul<Static>(Parse<v1::Problem>("matmul {m: 20 n: 2100 k: 40 bias: true}"), "max_cores: 1");
  for (const std::array<int, 3>& family :
       {std::array{1, 0, 0}, {2, 0, 0}, {3, 0, 0}, {4, 0, 0}, {2, 2, 0}}) {
    EXPECT_TRUE(families_.contains(family)) << "every schedule, and the ring";
  }
}

static_assert(npu::kMdlConfig.has_unit_flag);

TEST_F(AscendDeviceTest, WideAndTallMatmulsTakeSeveralPieces) {
  const std::string relu = " activation: ACTIVATION_RELU bias: true}";
  RunMatmul<LinearBf16>(Parse<v1::Problem>("matmul {m: 2 n: 9001 k: 40" + relu), "max_cores: 2");
  RunMatmul<PlainF32>(Parse<v1::Problem>("matmul {m: 1100 n: 33 k: 20" + relu), "max_cores: 1");
  RunMatmul<PlainF32>(Parse<v1::Problem>("matmul {m: 1 n: 66000 k: 2}"), "");
}

TEST_F(AscendDeviceTest, RandomSoftmaxesMatchTheReference) {
  for (int i = 0; i < 25 && !HasFailure(); ++i) {
    const std::string budget = cases_.OneOf({"", "max_cores: 2", "max_ub_bytes: 6000"});
    RunSoftmax<npu::SoftmaxVariant<kF32, kF32>>(cases_.Softmax(300), budget);
    RunSoftmax<npu::SoftmaxVariant<kF16, kBf16>>(cases_.Softmax(300), budget);
    RunSoftmax<npu::SoftmaxVariant<kBf16, kF32>>(cases_.Softmax(300), budget);
  }
  EXPECT_EQ(families_.size(), 6 * 2) << "every template, with one buffer and with two";
}

TEST_F(AscendDeviceTest, SoftmaxesBeyondOneInstructionsReach) {
  for (const char* shape : {"[2, 40001]", "[2, 17000]", "[2100, 3]", "[600, 5] axis: 0",
                            "[2, 4100] axis: 0", "[5, 2100]"}) {
    RunSoftmax<npu::SoftmaxVariant<kF16, kBf16>>(
        Parse<v1::Problem>(std::string("softmax {shape: ") + shape + "}"), "max_cores: 1");
  }
}

TEST(AscendStandInTest, RefusesWhatWouldOverflowOnADevice) {
  AscendC::TPipe pipe;
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer;
  pipe.InitBuffer(buffer, 64);
  EXPECT_THROW(AscendC::Duplicate(buffer.Get<float>(), 0, 17), std::logic_error);
  EXPECT_THROW(AscendC::Duplicate(buffer.Get<float>()[1], 0, 1), std::logic_error);
  EXPECT_THROW(pipe.InitBuffer(buffer, standin::kUbBytes), std::logic_error);
}

}  // namespace
}  // namespace tiletune::test
