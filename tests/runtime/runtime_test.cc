#include "tiletune/runtime.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <fstream>

#include "api/json.h"
#include "ops/problem.h"
#include "tests/support/expect.h"
#include "tests/support/naive.h"
#include "tests/support/random_cases.h"
#include "tiletune/describe.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// A sanitizer brings an allocator of its own.
#ifndef __SANITIZE_ADDRESS__
extern "C" void* __libc_malloc(size_t size);  // NOLINT(*-reserved-identifier)
extern "C" void* malloc(size_t size) {        // NOLINT(readability-inconsistent-*)
  ++allocations;
  return __libc_malloc(size);
}
#endif

namespace tiletune::test {
namespace {

using testing::HasSubstr;
using Prepared = std::unique_ptr<tiletune_kernel, decltype(&tiletune_release)>;

Prepared Prepare(const std::string& problem, const char* answer = nullptr) {
  tiletune_kernel* kernel = nullptr;
  EXPECT_EQ(tiletune_prepare(problem.c_str(), answer, 3, &kernel), 0) << tiletune_last_error();
  return {kernel, tiletune_release};
}

v1::Answer AnswerOf(const Prepared& kernel) {
  v1::Answer answer;
  EXPECT_TRUE(ParseJson(tiletune_answer(kernel.get()), answer).ok());
  return answer;
}

// Runs the tasks one by one and last first, and counts its calls in `context`.
int32_t Backwards(int64_t begin, int64_t end, int64_t /*grain*/, tiletune_task task,
                  void* task_context, void* context) {
  ++*static_cast<int*>(context);
  while (end-- > begin) task(end, end + 1, task_context);
  return 0;
}

// A team of two threads, of which the second comes late.
void TeamOfTwo(void (*body)(void*), void* data, unsigned /*threads*/, unsigned /*flags*/) {
  body(data);
  body(data);
}

TEST(RuntimeTest, LaunchesAreRightOnAnyThreadsAndAllocateNothing) {
  int calls = 0;
  std::array<tiletune_threads*, 4> threads{};
  ASSERT_EQ(tiletune_start_threads(2, &threads[1]), 0);
  ASSERT_EQ(tiletune_borrow_threads(Backwards, &calls, &threads[2]), 0);
  ASSERT_EQ(tiletune_borrow_openmp(TeamOfTwo, &threads[3]), 0);
  RandomCases cases(3, /*cpu_options=*/true);
  for (int i = 0; i < 90; ++i) {
    const v1::Problem problem = i % 5 == 0 ? cases.Softmax(3000) : cases.Matmul(120);
    SCOPED_TRACE(Describe(problem));
    const Prepared kernel = Prepare(ToJson(problem));
    Buffers buffers = RandomBuffers(problem, cases.engine());
    buffers.packed.resize(tiletune_packed_bytes(kernel.get()));
    if (!buffers.packed.empty()) {
      ASSERT_EQ(tiletune_pack(kernel.get(), buffers.weights.data(), buffers.packed.data()), 0);
      ASSERT_EQ(tiletune_unpack(kernel.get(), buffers.packed.data(), buffers.weights.data()), 0);
    }
    const cpu::Operands in = buffers.Operands();
    const tiletune_operands operands = {.input = in.input,
                                        .weights = in.weights,
                                        .bias = in.bias,
                                        .output = in.output,
                                        .channel_scales = in.channel_scales,
                                        .token_scales = in.token_scales,
                                        .leaky_relu_slope = in.leaky_relu_slope};
    std::vector<std::byte> workspace(tiletune_workspace_bytes(kernel.get()));
    const int64_t before = allocations;
    const int32_t code = tiletune_launch(kernel.get(), &operands, workspace.data(),
                                         std::ssize(workspace), threads[i % 4]);
    ASSERT_EQ(allocations - before, 0);
    ASSERT_EQ(code, 0) << tiletune_last_error();
    ASSERT_EQ(CompareWithNaive(problem, buffers), "");
  }
  EXPECT_GT(calls, 0);
  std::ranges::for_each(threads, tiletune_release_threads);
}

TEST(RuntimeTest, TakesAnAnswerAsItIsOrFitsItToTheProblem) {
  const auto layer = [](int m) {
    return absl::StrCat(R"({"matmul": {"n": 300, "k": 200, "m": )", m, "}}");
  };
  v1::Answer known = AnswerOf(Prepare(layer(64)));
  EXPECT_EQ(known.source(), v1::SOURCE_DEFAULT);
  EXPECT_EQ(known.kernel_version(), tiletune_kernel_version());
  known.set_source(v1::SOURCE_MEASURED);
  known.mutable_tiling()->mutable_matmul()->set_base_k(104);
  const auto expect = [&](int m, v1::Source source) {
    const v1::Answer chosen = AnswerOf(Prepare(layer(m), ToJson(known).c_str()));
    EXPECT_EQ(chosen.source(), source) << m;
    EXPECT_EQ(chosen.tiling().matmul().base_k(), 104) << m;
  };
  expect(64, v1::SOURCE_MEASURED);
  expect(50, v1::SOURCE_BORROWED);
  *known.mutable_table() =
      Parse<v1::Table>("size: 'm' rows {least: 40 greatest: 64 written_for: 64}");
  *known.mutable_table()->mutable_rows(0)->mutable_tiling() = known.tiling();
  expect(50, v1::SOURCE_COVERED);
  expect(39, v1::SOURCE_BORROWED);
  EXPECT_EQ(AnswerOf(Prepare(layer(8), ToJson(known).c_str())).source(), v1::SOURCE_DEFAULT);
  known.mutable_search()->set_device_busy(true);
  EXPECT_EQ(AnswerOf(Prepare(layer(39), ToJson(known).c_str())).source(), v1::SOURCE_DEFAULT);
}

TEST(RuntimeTest, ALaunchRoundsItsOwnRows) {
  constexpr int64_t kM = 70;
  constexpr int64_t kN = 9;
  constexpr int64_t kK = 301;
  const Prepared kernel = Prepare(R"({"matmul": {"m": 70, "n": 9, "k": 301, "dtype": "DTYPE_I8",
      "out_dtype": "DTYPE_F32", "scales": "SCALES_CHANNEL_TOKEN", "b_format": "WEIGHT_FORMAT_PACKED"}})");
  std::mt19937 random(1);
  std::vector<float> x(kM * kK);
  std::ranges::generate(x, [&] { return std::normal_distribution<float>()(random); });
  std::vector<int8_t> weights(kK * kN);
  std::ranges::generate(weights, [&] { return static_cast<int8_t>(random()); });
  std::vector<float> packed(tiletune_packed_bytes(kernel.get()) / sizeof(float));
  ASSERT_EQ(tiletune_pack(kernel.get(), weights.data(), packed.data()), 0);
  const std::vector<float> channel_scales(kN, 0.5F);
  std::vector<float> out(kM * kN);
  std::vector<std::byte> workspace(tiletune_workspace_bytes(kernel.get()) + 1);
  const int64_t bytes = std::ssize(workspace) - 1;
  tiletune_operands operands = {.input = x.data(),
                                .weights = packed.data(),
                                .output = out.data(),
                                .channel_scales = channel_scales.data()};
  const auto launch = [&](int32_t dtype, int32_t full_range, int64_t size) {
    return tiletune_quantize_and_launch(kernel.get(), dtype, full_range, &operands, &workspace[1],
                                        size, nullptr);
  };
  EXPECT_NE(launch(4, 0, bytes), 0);
  EXPECT_NE(launch(1, 0, bytes - 1), 0);
  EXPECT_NE(tiletune_quantize_and_launch(Prepare(R"({"matmul": {"m": 1, "n": 1, "k": 1}})").get(),
                                         1, 0, &operands, &workspace[1], bytes, nullptr),
            0);

  ASSERT_EQ(launch(1, 0, bytes), 0);
  double errors = 0;
  double squares = 0;
  for (int64_t i = 0; i < kM * kN; ++i) {
    double exact = 0;
    for (int64_t k = 0; k < kK; ++k) exact += 0.5 * x[i / kN * kK + k] * weights[k * kN + i % kN];
    errors += std::pow(out[i] - exact, 2);
    squares += exact * exact;
  }
  EXPECT_LT(std::sqrt(errors / squares), 0.014);

  ASSERT_EQ(launch(1, 1, bytes), 0);
  const std::vector<float> in_one_call = out;
  std::vector<int8_t> rows(x.size());
  std::vector<float> token_scales(kM);
  ASSERT_EQ(tiletune_quantize_rows(1, x.data(), kM, kK, rows.data(), token_scales.data()), 0);
  operands.input = rows.data();
  operands.token_scales = token_scales.data();
  ASSERT_EQ(tiletune_launch(kernel.get(), &operands, workspace.data(), bytes, nullptr), 0);
  EXPECT_EQ(out, in_one_call);
}

TEST(RuntimeTest, RowsOfAnySmallnessAreQuantised) {
  for (const float largest : {1e-30F, 1e-37F, 3e-40F, 1e-44F}) {
    const std::array values = {largest, -largest / 2, 0.0F};
    std::array<int8_t, 3> quantised{};
    float scale = 0;
    ASSERT_EQ(tiletune_quantize_rows(1, values.data(), 1, 3, quantised.data(), &scale), 0);
    for (size_t i = 0; i < values.size(); ++i)
      EXPECT_NEAR(quantised[i] * double{scale}, values[i], 0.51 * scale) << largest;
    EXPECT_GT(quantised[0], 0) << largest;
  }
}

// A sanitizer needs address space and threads of its own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(_GLIBCXX_TSAN)
TEST(RuntimeTest, AForkedChildLaunchesOnItsParentsPoolAndIsToldWhenThreadsAreRefused) {
  tiletune_threads* threads = nullptr;
  ASSERT_EQ(tiletune_start_threads(2, &threads), 0);
  const Prepared kernel = Prepare(R"({"matmul": {"m": 256, "n": 256, "k": 256}})");
  const std::vector<float> ones(size_t{256} * 256, 1);
  std::vector<float> out(ones.size());
  std::vector<std::byte> workspace(tiletune_workspace_bytes(kernel.get()) + 1);
  const tiletune_operands operands = {
      .input = ones.data(), .weights = ones.data(), .output = out.data()};
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    tiletune_launch(kernel.get(), &operands, workspace.data(), std::ssize(workspace), threads);
    tiletune_release_threads(threads);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * getpagesize() + (64 << 20);
    const rlimit limit = {.rlim_cur = bytes, .rlim_max = bytes};
    setrlimit(RLIMIT_AS, &limit);
    if (out.back() != 256) _exit(1);
    // qemu-user keeps no such limit, so there only the launch is tested.
    rlimit kept = {};
    getrlimit(RLIMIT_AS, &kept);
    if (kept.rlim_cur != bytes) _exit(static_cast<int>(absl::StatusCode::kResourceExhausted));
    _exit(tiletune_start_threads(4096, &threads));
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, W_EXITCODE(static_cast<int>(absl::StatusCode::kResourceExhausted), 0));
  tiletune_release_threads(threads);
}
#endif

TEST(RuntimeTest, BadArgumentsAreErrorsThatNameTheirCause) {
  const char* problem = R"({"matmul": {"m": 4, "n": 4, "k": 4}})";
  const auto error = [](int32_t code) {
    return code == 3 ? std::string(tiletune_last_error()) : "";
  };
  tiletune_kernel* none = nullptr;
  EXPECT_THAT(error(tiletune_prepare(nullptr, nullptr, 0, &none)), HasSubstr("problem is null"));
  EXPECT_THAT(error(tiletune_prepare("{", nullptr, 0, &none)), HasSubstr("problem: "));
  EXPECT_THAT(error(tiletune_prepare(R"({"matmul": {}})", nullptr, 0, &none)),
              HasSubstr("matmul.m"));
  EXPECT_THAT(error(tiletune_prepare(problem, "{}", 0, &none)), HasSubstr("no tiling"));
  EXPECT_THAT(error(tiletune_prepare(problem, R"({"tiling": {"matmul": {}}})", 0, &none)),
              HasSubstr("illegal tiling"));
  EXPECT_THAT(error(tiletune_prepare(problem, nullptr, -1, &none)), HasSubstr("cores must be"));
  EXPECT_EQ(none, nullptr);

  const Prepared kernel = Prepare(problem);
  std::array<float, 16> data{};
  const tiletune_operands operands = {
      .input = data.data(), .weights = data.data(), .output = data.data()};
  EXPECT_THAT(error(tiletune_pack(kernel.get(), data.data(), data.data())),
              HasSubstr("not packed"));
  EXPECT_THAT(error(tiletune_launch(kernel.get(), &operands, data.data(), -5, nullptr)),
              HasSubstr("the workspace has 0 bytes"));
  EXPECT_THAT(error(tiletune_launch(nullptr, &operands, data.data(), 64, nullptr)),
              HasSubstr("kernel is null"));
  EXPECT_THAT(error(tiletune_quantize_rows(4, data.data(), 1, 1, nullptr, nullptr)),
              HasSubstr("dtype must be"));
}

}  // namespace
}  // namespace tiletune::test
