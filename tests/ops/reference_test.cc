#include <cmath>
#include <set>

#include "base/arithmetic.h"
#include "kernels/catalog.h"
#include "kernels/cpu/trial_data.h"
#include "ops/operator.h"
#include "ops/problem.h"
#include "ops/reference/elements.h"
#include "ops/reference/patterns.h"
#include "ops/reference/test_case.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

auto IsWrong(const std::string& text) { return FailsWith(absl::StatusCode::kDataLoss, text); }

// A problem with its correct output, for tests to spoil.
class Solved {
 public:
  explicit Solved(const std::string& problem, v1::CacheMode mode = v1::CACHE_MODE_WARM)
      : key_(MakeKey(problem, mode)),
        data_(Must(cpu::TrialData::Create(key_, cpu::HostTarget(), 3))) {
    Solve(key_.problem());
  }

  void Solve(const v1::Problem& problem) {
    v1::Query query;
    *query.mutable_problem() = problem;
    const v1::Tiling tiling =
        Must(Must(catalog_.MakeSpace(Must(catalog_.MakeKey(query))))->Default());
    const auto kernel = Must(cpu::Kernel::Create(problem, tiling));
    std::vector<std::byte> workspace(kernel->workspace_bytes());
    cpu::ThreadPool pool(2);
    EXPECT_OK(kernel->Run(data_.NextOperands(), workspace, pool));
  }

  const v1::Problem& problem() const { return key_.problem(); }
  cpu::TrialData& data() { return data_; }
  std::byte* output() { return static_cast<std::byte*>(data_.NextOperands().output); }
  absl::Status Verify() const { return data_.VerifyOutput(); }

 private:
  v1::Query MakeKey(const std::string& problem, v1::CacheMode mode) const {
    v1::Query query = QueryFor(problem);
    query.set_cache_mode(mode);
    return Must(catalog_.MakeKey(query));
  }

  Catalog catalog_{BuiltInBackends()};
  v1::Query key_;
  cpu::TrialData data_;
};

// K is long enough here for rows and columns to share patterns.
TEST(TestCaseTest, CatchesOneSlightlyWrongElementAtAnyEdgeOfALargeProduct) {
  for (const auto& [dtype, error] :
       {std::pair(v1::DTYPE_F32, 0.01), {v1::DTYPE_F16, 0.3}, {v1::DTYPE_BF16, 2.0}}) {
    Solved solved("matmul {m: 130 n: 301 k: 4099 trans_b: true bias: true dtype: " +
                  v1::Dtype_Name(dtype) + "}");
    ASSERT_OK(solved.Verify());
    for (const auto& [m, n] : {std::pair(0, 0), {0, 300}, {129, 0}, {129, 300}, {64, 150}}) {
      const double right = check::ReadElement(dtype, solved.output(), m * 301 + n);
      check::WriteElement(dtype, solved.output(), m * 301 + n,
                          static_cast<float>(right + error + std::abs(right) * error / 100));
      EXPECT_THAT(solved.Verify(),
                  IsWrong("C[" + std::to_string(m) + "," + std::to_string(n) + "]"));
      check::WriteElement(dtype, solved.output(), m * 301 + n, static_cast<float>(right));
    }
  }
}

TEST(TestCaseTest, CatchesOneMissingTermOfALongSum) {
  Solved solved("matmul {m: 16 n: 16 k: 262144 trans_b: true}");
  ASSERT_OK(solved.Verify());
  solved.Solve(
      Parse<v1::Problem>("matmul {m: 16 n: 16 k: 262143 trans_b: true lda: 262144 ldb: 262144}"));
  EXPECT_THAT(solved.Verify(), IsWrong("should be"));
}

TEST(TestCaseTest, CatchesAKernelForAnotherProblem) {
  Solved solved("matmul {m: 64 n: 64 k: 64 bias: true activation: ACTIVATION_LEAKY_RELU}");
  for (const char* other :
       {"bias: true activation: ACTIVATION_RELU", "bias: true", "activation: ACTIVATION_LEAKY_RELU",
        "bias: true activation: ACTIVATION_LEAKY_RELU trans_a: true"}) {
    solved.Solve(Parse<v1::Problem>(std::string("matmul {m: 64 n: 64 k: 64 ") + other + "}"));
    EXPECT_THAT(solved.Verify(), IsWrong("should be")) << other;
  }
}

TEST(TestCaseTest, IntegersMustBeExact) {
  Solved solved("matmul {m: 9 n: 9 k: 3000 dtype: DTYPE_I8}");
  ASSERT_OK(solved.Verify());
  check::WriteRaw(solved.output(), 80, check::ReadRaw<int32_t>(solved.output(), 80) + 1);
  EXPECT_THAT(solved.Verify(), IsWrong("C[8,8]"));
}

TEST(TestCaseTest, CatchesUnwrittenOutputAndStrayWrites) {
  Solved solved("matmul {m: 3 n: 5 k: 7 ldc: 6}");
  for (const auto& [index, message] :
       {std::pair(5, "gap after row 0"), {17, "next to the output"}, {-1, "next to the output"}}) {
    solved.data().PoisonOutput();
    EXPECT_THAT(solved.Verify(), IsWrong("nan"));
    solved.Solve(solved.problem());
    ASSERT_OK(solved.Verify());
    check::WriteRaw(solved.output() + index * ptrdiff_t{4}, 0, 0.0F);
    EXPECT_THAT(solved.Verify(), IsWrong(message));
  }
}

TEST(TestCaseTest, CatchesASmallRelativeErrorInASoftmax) {
  Solved solved("softmax {shape: [5, 151936]}");
  ASSERT_OK(solved.Verify());
  const int64_t last = 5 * 151936 - 1;
  check::WriteRaw(solved.output(), last,
                  check::ReadRaw<float>(solved.output(), last) * 1.0001F + 1e-30F);
  EXPECT_THAT(solved.Verify(), IsWrong("y[4,151935,0]"));
}

TEST(TestCaseTest, SoftmaxInputsHaveMasksAndValuesThatOverflowExp) {
  std::vector<float> x(size_t{8} * 64);
  MakeTestCase(Must(CanonicalProblem(Parse<v1::Problem>("softmax {shape: [8, 64]}"))), 1)
      ->FillInput(0, std::as_writable_bytes(std::span(x)));
  EXPECT_GT(std::ranges::max(x), 89);
  EXPECT_TRUE(std::isinf(std::ranges::min(x)));
}

TEST(TestCaseTest, ColdWeightsAreRotatedPastTheCacheAndWarmOnesAreNot) {
  const std::string problem = "matmul {m: 1 n: 512 k: 512}";
  Solved cold(problem, v1::CACHE_MODE_COLD);
  Solved warm(problem);
  std::set<const void*> copies;
  while (copies.insert(cold.data().NextOperands().weights).second) {
  }
  EXPECT_GT(std::ssize(copies) * kMiB, std::min(2 * cpu::HostTarget().l3_bytes, 500 * kMiB));
  EXPECT_OK(cold.Verify());
  EXPECT_EQ(warm.data().NextOperands().weights, warm.data().NextOperands().weights);
}

TEST(PatternsTest, NeighboursNeverShareAVariant) {
  const std::vector<uint16_t> dealt = check::DealVariants(10000, 3, 5);
  EXPECT_EQ(std::ranges::adjacent_find(dealt), dealt.end());
  EXPECT_THAT(check::DealVariants(4, 4, 5), testing::UnorderedElementsAre(0, 1, 2, 3));
}

TEST(ElementsTest, F16MatchesKnownValuesAndRoundTrips) {
  EXPECT_EQ(check::DecodeF16(0x3C00), 1);
  EXPECT_EQ(check::DecodeF16(0xFBFF), -65504);
  EXPECT_EQ(check::DecodeF16(0x0001), 0x1p-24F);
  for (uint16_t bits = 0; bits <= 0x7C00; ++bits)
    ASSERT_EQ(check::EncodeF16(check::DecodeF16(bits)), bits);
}

}  // namespace
}  // namespace tiletune::test
