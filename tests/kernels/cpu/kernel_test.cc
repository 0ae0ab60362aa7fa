#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/simd/quantise_ops.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "ops/reference/elements.h"
#include "ops/reference/test_case.h"
#include "tests/support/expect.h"
#include "tests/support/instruction_sets.h"
#include "tests/support/naive.h"
#include "tests/support/random_cases.h"
#include "tiletune/cpu_kernel.h"
#include "tiletune/describe.h"

namespace tiletune::test {
namespace {

constexpr int kCores = 5;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <typename T>
std::vector<std::byte> BytesOf(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

class KernelTest : public testing::TestWithParam<int64_t> {
 protected:
  KernelTest() { UseInstructionSet(GetParam()); }
  ~KernelTest() override { UseInstructionSet(0); }

  void Run(const v1::Problem& problem, const v1::Tiling& tiling, Buffers& buffers,
           bool nan_if_masked = false) {
    const auto kernel = Must(cpu::Kernel::Create(problem, tiling));
    std::vector<std::byte> workspace(kernel->workspace_bytes(), check::kPoison);
    PackWeights(problem, buffers);
    cpu::Operands operands = buffers.Operands();
    operands.nan_if_masked = nan_if_masked;
    ASSERT_OK(kernel->Run(operands, workspace, pool_));
  }

  v1::Tiling AnyTiling(const v1::Problem& problem) {
    return cases_.LegalTiling(problem, cpu::HostInstructionSet(), kCores);
  }

  // Compares the kernel with plain loops on unstructured inputs, and then runs the check that
  // tuning uses.
  void ExpectCorrect(const v1::Problem& problem, const v1::Tiling& tiling) {
    SCOPED_TRACE(Describe(problem) + " with " + Describe(tiling));
    Buffers buffers = RandomBuffers(problem, cases_.engine());
    Run(problem, tiling, buffers);
    ASSERT_EQ(CompareWithNaive(problem, buffers), "");

    const auto test_case = MakeTestCase(problem, cases_.engine()());
    test_case->FillInput(0, buffers.input);
    if (problem.has_matmul()) {
      test_case->FillInput(1, buffers.weights);
      test_case->FillInput(2, buffers.bias);
      test_case->FillInput(3, buffers.channel_scales);
      test_case->FillInput(4, buffers.token_scales);
    }
    std::ranges::fill(buffers.output, check::kPoison);
    Run(problem, tiling, buffers);
    ASSERT_OK(test_case->Verify(buffers.output));
  }

  RandomCases cases_{static_cast<uint32_t>(std::countr_zero(static_cast<uint64_t>(GetParam()))),
                     /*cpu_options=*/true};
  cpu::ThreadPool pool_{3};
};

TEST_P(KernelTest, RandomMatmulsMatchTheReference) {
  std::set<std::tuple<int, int, bool>> seen;
  std::set<std::pair<int, int>> native;
  constexpr size_t kWays = size_t{4} * 8;
  // The legal tilings depend on the processor, and so does the number of draws that meet every way.
  for (int i = 0; (i < 1200 || seen.size() < kWays) && i < 20000 && !HasFailure(); ++i) {
    const v1::Problem problem = cases_.Matmul(i % 20 == 0 ? 150 : 70);
    const v1::Tiling tiling = AnyTiling(problem);
    const v1::MatmulTiling& t = tiling.matmul();
    const v1::CpuMicroKernel kind = t.cpu().micro_kernel();
    seen.emplace(t.schedule(), cpu::UsesStrips(kind) ? v1::CPU_MICRO_KERNEL_STRIP : kind,
                 t.cpu().pack_b());
    if (kind > v1::CPU_MICRO_KERNEL_STRIP) native.emplace(kind, problem.matmul().dtype());
    ExpectCorrect(problem, tiling);
  }
  EXPECT_EQ(seen.size(), kWays) << "every schedule, with every way to read B";
  for (const auto kind : {v1::CPU_MICRO_KERNEL_STRIP_DOT, v1::CPU_MICRO_KERNEL_STRIP_MATRIX}) {
    for (const auto dtype : {v1::DTYPE_BF16, v1::DTYPE_I8}) {
      EXPECT_EQ(native.contains({kind, dtype}),
                cpu::HasInstructionsFor(kind, dtype, cpu::HostInstructionSet()));
    }
  }
}

TEST_P(KernelTest, EveryStripTileMatchesTheReference) {
  auto tiling = Parse<v1::Tiling>(R"(matmul {
    used_cores: 1 single_core_k: 43 base_m: 99 base_n: 128 base_k: 24 double_buffer: true
    schedule: SCHEDULE_ONE_BLOCK_PER_CORE traversal: TRAVERSAL_N_FIRST cpu {pack_a: true}})");
  v1::MatmulTiling& t = *tiling.mutable_matmul();
  int tiles = 0;
  for (int choice = 0; choice < 4 * 3 * cpu::kMaxTileRows * cpu::kMaxStrips && !HasFailure();
       ++choice) {
    t.mutable_cpu()->set_micro_kernel(
        static_cast<v1::CpuMicroKernel>(v1::CPU_MICRO_KERNEL_STRIP + choice / 4 % 3));
    t.mutable_cpu()->set_register_m(choice / 12 % cpu::kMaxTileRows + 1);
    t.mutable_cpu()->set_register_n((choice / 12 / cpu::kMaxTileRows + 1) * 16);
    t.set_single_core_m(2 * t.cpu().register_m());
    t.set_single_core_n(t.cpu().register_n());
    auto problem = Parse<v1::Problem>("matmul {k: 43 b_format: WEIGHT_FORMAT_PACKED}");
    problem.mutable_matmul()->set_m(t.single_core_m());
    problem.mutable_matmul()->set_n(t.single_core_n());
    problem.mutable_matmul()->set_dtype(static_cast<v1::Dtype>(choice % 4 + 1));
    if (!cpu::Kernel::Create(problem, tiling).ok()) continue;
    ExpectCorrect(Must(CanonicalProblem(problem)), tiling);
    ++tiles;
  }
  EXPECT_GE(tiles, 4);
}

TEST_P(KernelTest, EveryDotTileIsExactInI8) {
  auto tiling = Parse<v1::Tiling>(R"(matmul {
    used_cores: 1 single_core_m: 5 single_core_n: 35 single_core_k: 1301 base_m: 5 base_n: 35
    base_k: 1100 schedule: SCHEDULE_ONE_BLOCK_PER_CORE traversal: TRAVERSAL_N_FIRST
    cpu {micro_kernel: CPU_MICRO_KERNEL_DOT_PRODUCT pack_a: true}})");
  auto problem = Parse<v1::Problem>("matmul {m: 5 n: 35 k: 1301 dtype: DTYPE_I8 trans_b: true}");
  v1::CpuMatmulTiling& cpu = *tiling.mutable_matmul()->mutable_cpu();
  for (int tile = 0; tile < cpu::kMaxDotRows * cpu::kMaxDotColumns && !HasFailure(); ++tile) {
    cpu.set_register_m(tile % cpu::kMaxDotRows + 1);
    cpu.set_register_n(tile / cpu::kMaxDotRows + 1);
    tiling.mutable_matmul()->set_double_buffer(tile % 3 == 0);
    problem.mutable_matmul()->set_trans_a(tile % 5 == 0);
    if (cpu::FitsRegisters(cpu, cpu::HostInstructionSet()))
      ExpectCorrect(Must(CanonicalProblem(problem)), tiling);
  }
}

// Groups of four lie right at the bound, and in every other case one is just beyond it.
TEST_P(KernelTest, RowsAtAndBeyondTheBoundAreExact) {
  constexpr std::array<std::array<int8_t, 4>, 5> kGroups = {
      {{32, 32, 32, 32}, {-32, -32, -32, -32}, {127, 1, -128, 0}, {0, 64, 0, 64}, {-128, 0, 0, 0}}};
  for (int i = 0; i < 200 && !HasFailure(); ++i) {
    auto problem = Parse<v1::Problem>("matmul {dtype: DTYPE_I8 b_format: WEIGHT_FORMAT_PACKED}");
    const int m = cases_.Between(1, 20);
    const int k = cases_.Between(1, 150);
    problem.mutable_matmul()->set_m(m);
    problem.mutable_matmul()->set_n(cases_.Between(1, 70));
    problem.mutable_matmul()->set_k(k);
    problem = Must(CanonicalProblem(problem));
    Buffers buffers = RandomBuffers(problem, cases_.engine());
    for (int j = 0; j < m * k; ++j) {
      const int at = j % k;
      const auto& group = kGroups[(i / 2 + j / k + at / 8 + at / 2 % 2) % kGroups.size()];
      buffers.input[j] = static_cast<std::byte>(group[at % 2 + at / 4 % 2 * 2]);
    }
    if (i % 2 == 1) {
      std::byte& element = buffers.input[cases_.Between(0, m * k - 1)];
      element = element == std::byte{0} ? std::byte{0xFF} : element ^ std::byte{0x01};
    }
    if (i % 4 < 2) std::ranges::fill(buffers.weights, std::byte{127});
    const v1::Tiling tiling = AnyTiling(problem);
    Run(problem, tiling, buffers);
    ASSERT_EQ(CompareWithNaive(problem, buffers), "") << Describe(problem) << Describe(tiling);
  }
}

TEST_P(KernelTest, TheQuantiserBoundsRowsWhereThatGains) {
  const auto are_bounded = cpu::StripCopyOpsForHost().are_bounded;
  std::normal_distribution<float> normal;
  for (int i = 0; i < 200; ++i) {
    std::vector<float> x(cases_.Between(1, 300));
    const float size = std::array{1.0F, 1e-30F, 5e37F}[i % 3];
    for (float& value : x) value = size * (i % 5 == 0 ? 1 : normal(cases_.engine()));
    std::vector<int8_t> bytes(x.size());
    const auto row = [&](const auto& values) {
      return cpu::Region{.data = reinterpret_cast<const std::byte*>(values.data()),
                         .stride = std::ssize(x),
                         .rows = 1,
                         .columns = std::ssize(x)};
    };
    float scale = 0;
    cpu::QuantiseOpsForHost()[cpu::kF32](row(x), /*bounded=*/true, bytes.data(), &scale);
    EXPECT_TRUE(are_bounded == nullptr || are_bounded(row(bytes)));
    EXPECT_LE(scale, std::abs(std::ranges::max(x, {}, [](float v) { return std::abs(v); })) / 31);
    for (size_t j = 0; j < x.size(); ++j) ASSERT_NEAR(bytes[j], x[j] / scale, 0.501);
  }
}

TEST_P(KernelTest, UnpackingGivesBackTheBitsThatWerePacked) {
  for (int i = 0; i < 100; ++i) {
    v1::Problem problem = cases_.Matmul(90);
    problem.mutable_matmul()->set_b_format(v1::WEIGHT_FORMAT_PACKED);
    Buffers buffers = RandomBuffers(problem, cases_.engine());
    PackWeights(problem, buffers);
    std::vector<std::byte> plain(buffers.weights.size(), check::kPoison);
    Must(cpu::WeightPacker::Create(problem)).Unpack(buffers.packed.data(), plain.data());
    ASSERT_TRUE(plain == buffers.weights) << Describe(problem);
  }
}

TEST_P(KernelTest, QuantisesEachRowToItsOwnRange) {
  constexpr int kColumns = 37;
  std::vector<float> x(size_t{4} * kColumns);
  for (int i = 0; i < kColumns; ++i)
    x[i] = x[2 * kColumns + i] = static_cast<float>(7 * i - 254) / 8;
  x[2 * kColumns + 5] = std::nanf("");
  x[3 * kColumns + 36] = kInfinity;
  std::vector<int8_t> bytes(x.size(), 9);
  std::array<float, 4> scales{};
  cpu::QuantiseOpsForHost()[cpu::kF32]({.data = reinterpret_cast<const std::byte*>(x.data()),
                                        .stride = kColumns,
                                        .rows = 4,
                                        .columns = kColumns},
                                       /*bounded=*/false, bytes.data(), scales.data());
  EXPECT_THAT(scales, testing::ElementsAre(0.25F, 0, testing::IsNan(), testing::IsNan()));
  for (int i = 0; i < kColumns; ++i) {
    EXPECT_NEAR(bytes[i] * 0.25, x[i], 0.125);
    EXPECT_EQ(bytes[kColumns + i], 0);
  }
}

TEST_P(KernelTest, RandomSoftmaxesMatchTheReference) {
  std::set<int> seen;
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    const v1::Problem problem = cases_.Softmax(i % 20 == 0 ? 5000 : 200);
    const v1::Tiling tiling = AnyTiling(problem);
    seen.insert(tiling.softmax().template_());
    ExpectCorrect(problem, tiling);
  }
  EXPECT_EQ(seen.size(), v1::SoftmaxTemplate_MAX);
}

TEST_P(KernelTest, LongSumsStayAccurate) {
  for (const char* text :
       {"matmul {m: 2 n: 3 k: 40001 trans_b: true}", "matmul {m: 3 n: 2 k: 5003 dtype: DTYPE_I8}",
        "softmax {shape: [2, 70001]}", "softmax {shape: [30011, 3] axis: 0}"}) {
    const v1::Problem problem = Must(CanonicalProblem(Parse<v1::Problem>(text)));
    for (int i = 0; i < 4; ++i) ExpectCorrect(problem, AnyTiling(problem));
  }
}

TEST_P(KernelTest, TheLargestI8ProductsAreExact) {
  constexpr std::array<int8_t, 2> kExtremes = {127, -128};
  for (int i = 0; i < 64; ++i) {
    const v1::Problem problem = Must(CanonicalProblem(
        Parse<v1::Problem>(std::string("matmul {m: 1 n: 1 k: 5001 dtype: DTYPE_I8 trans_b: true") +
                           (i % 8 < 4 ? " b_format: WEIGHT_FORMAT_PACKED}" : "}"))));
    Buffers buffers = {.input = BytesOf(std::vector(5001, kExtremes[i % 2])),
                       .weights = BytesOf(std::vector(5001, kExtremes[i / 2 % 2])),
                       .output = std::vector<std::byte>(4)};
    const v1::Tiling tiling = AnyTiling(problem);
    Run(problem, tiling, buffers);
    EXPECT_EQ(check::ReadRaw<int32_t>(buffers.output.data(), 0),
              kExtremes[i % 2] * kExtremes[i / 2 % 2] * 5001)
        << Describe(tiling);
  }
}

TEST_P(KernelTest, GivesTheSameBitsOnEveryRunAndPoolSize) {
  cpu::ThreadPool alone(1);
  for (int i = 0; i < 40; ++i) {
    const v1::Problem problem = i % 2 == 0 ? cases_.Matmul(60) : cases_.Softmax(200);
    const v1::Tiling tiling = AnyTiling(problem);
    Buffers first = RandomBuffers(problem, cases_.engine());
    PackWeights(problem, first);
    Buffers second = first;
    Run(problem, tiling, first);
    const auto kernel = Must(cpu::Kernel::Create(problem, tiling));
    std::vector<std::byte> workspace(kernel->workspace_bytes() + 1);
    ASSERT_OK(kernel->Run(second.Operands(), std::span(workspace).subspan(1), alone));
    ASSERT_TRUE(first.output == second.output) << Describe(problem) << " with " << Describe(tiling);
  }
}

TEST_P(KernelTest, SoftmaxOfMaskedHugeAndUndefinedLines) {
  constexpr float kMax = std::numeric_limits<float>::max();
  const std::vector<std::vector<float>> lines = {{-kInfinity, -kInfinity, -kInfinity},
                                                 {kMax, -kMax, kMax},
                                                 {-kInfinity, -kMax, -kInfinity},
                                                 {1, std::nanf(""), 2}};
  const std::vector<float> expected = {
      0, 0, 0, 0.5, 0, 0.5, 0, 1, 0, std::nanf(""), std::nanf(""), std::nanf("")};
  for (int i = 0; i < 120; ++i) {
    const bool columns = i % 2 == 1;
    const auto index = [&](int element) {
      return columns ? element % 3 * 4 + element / 3 : element;
    };
    const v1::Problem problem = Must(CanonicalProblem(Parse<v1::Problem>(
        columns ? "softmax {shape: [3, 4] axis: 0}" : "softmax {shape: [4, 3]}")));
    std::vector<float> x(12);
    for (int e = 0; e < 12; ++e) x[index(e)] = lines[e / 3][e % 3];
    Buffers buffers = {.input = BytesOf(x), .output = BytesOf(std::vector<float>(12, 7))};
    const v1::Tiling tiling = AnyTiling(problem);
    const bool nan_if_masked = i % 4 >= 2;
    Run(problem, tiling, buffers, nan_if_masked);
    for (int e = 0; e < 12; ++e) {
      EXPECT_THAT(
          check::ReadRaw<float>(buffers.output.data(), index(e)),
          testing::NanSensitiveFloatEq(nan_if_masked && e < 3 ? std::nanf("") : expected[e]))
          << "element " << e << " with " << Describe(tiling);
    }
  }
}

// A 1x1 product passes a value through the kernel's conversions.
TEST_P(KernelTest, RoundsOutputToNearestEvenAndKeepsSpecialValues) {
  struct Case {
    const char* type;
    float value;
    uint16_t bits;
  };
  for (const auto& [type, value, bits] :
       std::vector<Case>{{.type = "F16", .value = 1 + 0x1p-11F, .bits = 0x3C00},
                         {.type = "F16", .value = 1 + 0x3p-11F, .bits = 0x3C02},
                         {.type = "F16", .value = 65519, .bits = 0x7BFF},
                         {.type = "F16", .value = -65520, .bits = 0xFC00},
                         {.type = "F16", .value = 0x3p-25F, .bits = 0x0002},
                         {.type = "F16", .value = kInfinity, .bits = 0x7C00},
                         {.type = "BF16", .value = 1 + 0x1p-8F, .bits = 0x3F80},
                         {.type = "BF16", .value = 1 + 0x3p-8F, .bits = 0x3F82},
                         {.type = "BF16", .value = -kInfinity, .bits = 0xFF80}}) {
    const v1::Problem problem = Must(CanonicalProblem(
        Parse<v1::Problem>(std::string("matmul {m: 2 n: 1 k: 1 out_dtype: DTYPE_") + type + "}")));
    Buffers buffers = {.input = BytesOf<float>({value, std::nanf("")}),
                       .weights = BytesOf<float>({1}),
                       .output = std::vector<std::byte>(4)};
    Run(problem, AnyTiling(problem), buffers);
    EXPECT_EQ(check::ReadRaw<uint16_t>(buffers.output.data(), 0), bits) << type << " " << value;
    EXPECT_TRUE(
        std::isnan(check::ReadElement(problem.matmul().out_dtype(), buffers.output.data(), 1)));
  }
}

INSTANTIATE_TEST_SUITE_P(OnEach, KernelTest, testing::ValuesIn(AvailableInstructionSets()),
                         [](const auto& set) { return InstructionSetName(set.param); });

TEST(KernelLibraryTest, EachInstructionSetHasItsOwnCode) {
  std::set<std::string> names;
  for (const int64_t set : AvailableInstructionSets()) {
    UseInstructionSet(set);
    const std::string name(cpu::HostInstructionSet().name);
    // Newer Highway releases have several flavours of NEON, which share one name.
    if (InstructionSetName(set).starts_with("NEON")) {
      EXPECT_EQ(name, "neon");
    } else {
      EXPECT_TRUE(name != "neon" && names.insert(name).second)
          << InstructionSetName(set) << " runs " << name;
    }
  }
  UseInstructionSet(0);
}

TEST(KernelLibraryTest, RefusesBadArgumentsRatherThanCrashing) {
  const auto problem = Parse<v1::Problem>("matmul {m: 4 n: 4 k: 4 bias: true}");
  EXPECT_THAT(cpu::Kernel::Create(problem, {}), IsInvalid("a matmul needs tiling.matmul"));
  EXPECT_THAT(cpu::Kernel::Create({}, {}), IsInvalid("problem must hold"));

  RandomCases cases(1);
  const v1::Problem canonical = Must(CanonicalProblem(problem));
  const auto kernel = Must(
      cpu::Kernel::Create(problem, cases.LegalTiling(canonical, cpu::HostInstructionSet(), 1)));
  Buffers buffers = RandomBuffers(canonical, cases.engine());
  cpu::ThreadPool pool(1);
  std::vector<std::byte> workspace(kernel->workspace_bytes() - 1);
  cpu::Operands operands = buffers.Operands();
  EXPECT_THAT(kernel->Run(operands, workspace, pool), IsInvalid("the workspace has"));
  operands.bias = nullptr;
  EXPECT_THAT(kernel->Run(operands, workspace, pool), IsInvalid("operands.bias is null"));
}

}  // namespace
}  // namespace tiletune::test
