// The AMX micro-kernel through the real matmul, on a model of the instructions, and also on the
// processor's own where it has them.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <list>
#include <set>

#include "absl/strings/str_cat.h"
#include "answers/borrowing.h"
#include "kernels/catalog.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/runner.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/reference/elements.h"
#include "runtime/calls.h"
#include "runtime/choice.h"
#include "tests/support/amx_model.h"
#include "tests/support/expect.h"
#include "tests/support/naive.h"
#include "tests/support/random_cases.h"
#include "tiletune/describe.h"

// The model cannot reach into the run-time library, so this program links its own ChooseTiling.
const tiletune::Catalog& tiletune::runtime::HostCatalog() {
  static const auto* const catalog = new Catalog(BuiltInBackends());
  return *catalog;
}

// Elsewhere strips hold signed bytes, which AMX is never given.
#ifdef __x86_64__
namespace tiletune::test {
namespace {

bool IsAmx(const v1::Tiling& tiling) { return cpu::UsesAmx(tiling.matmul().cpu().micro_kernel()); }

// A copy of some bytes whose start or end touches a page that faults. No sanitizer can see into a
// tile instruction.
class FencedCopy {
 public:
  FencedCopy(const std::vector<std::byte>& bytes, bool at_end)
      : size_(RoundUp(std::ssize(bytes), page_) + 2 * page_),
        mapping_(static_cast<std::byte*>(
            mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    if (mapping_ == MAP_FAILED ||
        mprotect(mapping_ + page_, size_ - 2 * page_, PROT_READ | PROT_WRITE) != 0) {
      throw std::bad_alloc();
    }
    data_ = {mapping_ + (at_end ? size_ - page_ - std::ssize(bytes) : page_), bytes.size()};
    std::ranges::copy(bytes, data_.begin());
  }
  FencedCopy(const FencedCopy&) = delete;
  FencedCopy& operator=(const FencedCopy&) = delete;
  ~FencedCopy() { munmap(mapping_, size_); }

  std::span<std::byte> data() const { return data_; }

 private:
  int64_t page_ = getpagesize();
  int64_t size_;
  std::byte* mapping_;
  std::span<std::byte> data_;
};

class AmxTest : public testing::Test {
 protected:
  void TearDown() override {
    if (!model_) return;
    EXPECT_EQ(ModelledAmx::ReadLog().first_fault, "");
    EXPECT_EQ(ModelledAmx::ReadLog().configured_threads, 0) << "tiles were not released";
  }

  static v1::Problem Matmul(const std::string& fields) {
    return Must(CanonicalProblem(Parse<v1::Problem>("matmul {" + fields + "}")));
  }

  v1::Problem NarrowMatmul(int most) {
    while (true) {
      v1::Problem problem = cases_.Matmul(most);
      const v1::Dtype dtype = problem.matmul().dtype();
      if (dtype == v1::DTYPE_BF16 || dtype == v1::DTYPE_I8) return problem;
    }
  }

  v1::Tiling AmxTiling(const v1::Problem& problem) {
    while (true) {
      v1::Tiling tiling = cases_.LegalTiling(problem, cpu::HostInstructionSet(), 4);
      if (IsAmx(tiling)) return tiling;
    }
  }

  void Launch(const v1::Problem& problem, const v1::Tiling& tiling, Buffers& buffers) {
    const auto kernel = Must(cpu::Kernel::Create(problem, tiling));
    PackWeights(problem, buffers);
    std::list<FencedCopy> copies;
    const auto fenced = [&,
                         at_end = cases_.Between(0, 3) > 0](const std::vector<std::byte>& bytes) {
      return copies.emplace_back(bytes, at_end).data();
    };
    cpu::Operands operands = buffers.Operands();
    operands.input = fenced(buffers.input).data();
    operands.weights = fenced(buffers.packed.empty() ? buffers.weights : buffers.packed).data();
    const std::span<std::byte> output = fenced(buffers.output);
    operands.output = output.data();
    ASSERT_OK(kernel->Run(operands, fenced(std::vector(kernel->workspace_bytes(), check::kPoison)),
                          pool_));
    std::ranges::copy(output, buffers.output.begin());
  }

  void ExpectRight(const v1::Problem& problem, const v1::Tiling& tiling) {
    Buffers buffers = RandomBuffers(problem, cases_.engine());
    Launch(problem, tiling, buffers);
    EXPECT_EQ(CompareWithNaive(problem, buffers), "")
        << Describe(problem) << " with " << Describe(tiling);
  }

  static v1::Query HostKey(const Catalog& catalog, const v1::Problem& problem,
                           const std::string& target = "cpu") {
    v1::Query query;
    *query.mutable_problem() = problem;
    query.set_target(target);
    return Must(catalog.MakeKey(query));
  }

  std::optional<ModelledAmx> model_{std::in_place};
  RandomCases cases_{28, /*cpu_options=*/true};
  cpu::ThreadPool pool_{2};
};

// The parameter says whether the instructions are the processor's own.
class AmxKernelTest : public AmxTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) return;
    model_.reset();
    if (!cpu::AskForAmx()) GTEST_SKIP() << "this process cannot use AMX";
  }
};

TEST_P(AmxKernelTest, RandomMatmulsMatchTheReference) {
  std::set<std::tuple<int, int, bool>> ways;
  std::set<std::pair<int, int>> register_tiles;
  for (int i = 0; i < 600 && !HasFailure(); ++i) {
    const v1::Problem problem = NarrowMatmul(i % 8 == 0 ? 150 : 70);
    const v1::Tiling tiling = AmxTiling(problem);
    const v1::CpuMatmulTiling& cpu = tiling.matmul().cpu();
    ways.emplace(tiling.matmul().schedule(), problem.matmul().dtype(), cpu.pack_b());
    register_tiles.emplace(cpu.register_m(), cpu.register_n());
    ExpectRight(problem, tiling);
  }
  EXPECT_EQ(ways.size(), 4 * 2 * 2) << "every schedule and type, with plain and packed weights";
  EXPECT_EQ(register_tiles.size(), 5);
  if (model_) {
    EXPECT_GT(ModelledAmx::ReadLog().products, 600);
    EXPECT_GT(ModelledAmx::ReadLog().streamed_loads, 0);
  }
}

// Random base tiles are seldom large, so here each register tile meets whole tiles and every edge.
TEST_P(AmxKernelTest, EveryRegisterTileMatchesTheReferenceAtEveryEdge) {
  auto tiling = Parse<v1::Tiling>(R"(matmul {
    used_cores: 1 base_m: 99 base_n: 128 base_k: 128 schedule: SCHEDULE_ONE_BLOCK_PER_CORE
    traversal: TRAVERSAL_N_FIRST cpu {micro_kernel: CPU_MICRO_KERNEL_STRIP_AMX}})");
  v1::MatmulTiling& t = *tiling.mutable_matmul();
  for (const auto& [m, n] : {std::pair(16, 16), {16, 32}, {16, 48}, {32, 16}, {32, 32}}) {
    for (int i = 0; i < 32 && !HasFailure(); ++i) {
      t.set_single_core_m(m + 1 + i % m);
      t.set_single_core_n(n + cases_.Between(1, n));
      t.set_single_core_k(128 + 8 * cases_.Between(1, 16) - (i % 3 == 0 ? 3 : 0));
      t.set_double_buffer(cases_.Flip());
      const bool packed = cases_.Flip();
      const v1::Problem problem = Matmul(absl::StrCat(
          "m: ", t.single_core_m(), " n: ", t.single_core_n(), " k: ", t.single_core_k(),
          cases_.Flip() ? " dtype: DTYPE_I8" : " dtype: DTYPE_BF16 out_dtype: DTYPE_F32",
          packed ? " b_format: WEIGHT_FORMAT_PACKED" : ""));
      v1::CpuMatmulTiling& cpu = *t.mutable_cpu();
      cpu.set_register_m(m);
      cpu.set_register_n(n);
      cpu.set_pack_a(!cpu::ReadsAInPlace(cpu.micro_kernel(), MatmulShape(problem.matmul())));
      cpu.set_pack_b(!packed);
      ExpectRight(problem, tiling);
    }
  }
}

// At this depth the sums of offset bytes wrap around, though the true sums fit.
TEST_P(AmxKernelTest, TheLargestI8ProductsAreExact) {
  constexpr int kDepth = 100'003;
  const v1::Problem problem = Matmul(absl::StrCat("m: 1 n: 1 dtype: DTYPE_I8 k: ", kDepth));
  for (const int a : {127, -128}) {
    for (const int b : {127, -128}) {
      Buffers buffers = {.input = std::vector(kDepth, static_cast<std::byte>(a)),
                         .weights = std::vector(kDepth, static_cast<std::byte>(b)),
                         .output = std::vector<std::byte>(4)};
      v1::Tiling tiling = AmxTiling(problem);
      tiling.mutable_matmul()->set_base_k(kDepth);
      Launch(problem, tiling, buffers);
      EXPECT_EQ(check::ReadRaw<int32_t>(buffers.output.data(), 0), a * b * kDepth);
    }
  }
}

TEST_P(AmxKernelTest, TuningsOwnCheckPassesTheCandidates) {
  const Catalog catalog(BuiltInBackends());
  const auto runner = cpu::MakeRunner(cpu::HostTarget(), cpu::Kernel::Create);
  for (const char* fields : {"m: 40 n: 70 k: 200 dtype: DTYPE_BF16 b_format: WEIGHT_FORMAT_PACKED",
                             "m: 3 n: 100 k: 300 dtype: DTYPE_I8 trans_b: true"}) {
    v1::Query key = HostKey(catalog, Matmul(fields));
    key.set_cache_mode(v1::CACHE_MODE_WARM);
    ASSERT_OK(runner->Prepare(key, 1));
    std::vector<v1::Tiling> candidates = Must(Must(catalog.MakeSpace(key))->Candidates());
    std::erase_if(candidates, std::not_fn(IsAmx));
    ASSERT_FALSE(candidates.empty());
    for (size_t i = 0; i < candidates.size(); i += 1 + i / 4)
      EXPECT_OK(runner->Check(candidates[i])) << Describe(candidates[i]);
  }
}

TEST_P(AmxKernelTest, GivesAThreadItsConfigurationBack) {
  const v1::Problem problem = Matmul("m: 20 n: 20 k: 20 dtype: DTYPE_I8");
  ASSERT_TRUE(cpu::AskForAmx());
  const cpu::AmxOps& ops = *cpu::AmxOpsForHost();
  for (const cpu::AmxConfig& other :
       {cpu::AmxConfig{.palette = 1, .row_bytes = {8}, .rows = {3}}, cpu::AmxConfig()}) {
    ops.restore_config(other);
    ExpectRight(problem, AmxTiling(problem));
    EXPECT_TRUE(ops.read_config() == other);
  }
}

INSTANTIATE_TEST_SUITE_P(On, AmxKernelTest, testing::Bool(),
                         [](const auto& native) { return native.param ? "Processor" : "Model"; });

TEST_F(AmxTest, WithoutPermissionATilingRunsOnVectorsAndIsNotTimed) {
  model_.emplace(/*grants_permission=*/false);
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const v1::Problem problem = NarrowMatmul(70);
    ExpectRight(problem, AmxTiling(problem));
  }
  v1::Query key = HostKey(Catalog(BuiltInBackends()), NarrowMatmul(70));
  const auto runner = cpu::MakeRunner(cpu::HostTarget(), cpu::Kernel::Create);
  key.set_cache_mode(v1::CACHE_MODE_WARM);
  ASSERT_OK(runner->Prepare(key, 1));
  EXPECT_THAT(runner->Time(AmxTiling(key.problem()), 1), IsInvalid("cannot use AMX"));
  EXPECT_EQ(ModelledAmx::ReadLog().products, 0);
}

TEST_F(AmxTest, TheLibraryServesAnAnswerOrATableOnlyWithPermission) {
  const std::string layer = "n: 64 k: 64 dtype: DTYPE_I8 b_format: WEIGHT_FORMAT_PACKED m: ";
  v1::Answer known;
  known.set_source(v1::SOURCE_MEASURED);
  *known.mutable_problem() = Matmul(layer + "32");
  *known.mutable_tiling() = Parse<v1::Tiling>(R"(matmul {
    used_cores: 1 single_core_m: 32 single_core_n: 64 single_core_k: 64 base_m: 32 base_n: 64
    base_k: 64 schedule: SCHEDULE_ONE_BLOCK_PER_CORE traversal: TRAVERSAL_N_FIRST
    cpu {micro_kernel: CPU_MICRO_KERNEL_STRIP_AMX register_m: 32 register_n: 32 pack_a: true}})");
  *known.mutable_table() =
      Parse<v1::Table>("size: 'm' rows {least: 1 greatest: 32 written_for: 32}");
  *known.mutable_table()->mutable_rows(0)->mutable_tiling() = known.tiling();
  for (const bool granted : {true, false}) {
    model_.emplace(granted);
    for (const char* m : {"32", "20"}) {
      const v1::Answer chosen = Must(runtime::ChooseTiling(Matmul(layer + m), known, 1));
      EXPECT_EQ(IsAmx(chosen.tiling()), granted) << m;
      EXPECT_EQ(chosen.source() == v1::SOURCE_DEFAULT, !granted) << m;
    }
  }
}

TEST_F(AmxTest, IsACandidateButNeverTheDefaultAndChangesNoKey) {
  const Catalog with(BuiltInBackends());
  model_.reset();
  const Catalog without(BuiltInBackends());
  model_.emplace();
  for (int i = 0; i < 12; ++i) {
    const v1::Problem problem = NarrowMatmul(i % 2 == 0 ? 70 : 3000);
    SCOPED_TRACE(Describe(problem));
    v1::Query key = HostKey(with, problem);
    EXPECT_THAT(key, SameAs(HostKey(without, problem)));
    // This constraint makes the default look beyond the likely tilings.
    if (i % 3 == 0) key.mutable_constraints()->set_max_l1_bytes(8 * kKiB);
    const auto space = Must(with.MakeSpace(key));
    const std::vector<v1::Tiling> candidates = Must(space->Candidates());
    EXPECT_THAT(candidates.front(), SameAs(Must(Must(without.MakeSpace(key))->Default())));
    EXPECT_FALSE(IsAmx(candidates.front()));
    const auto amx = std::ranges::find_if(candidates, IsAmx);
    ASSERT_NE(amx, candidates.end());
    EXPECT_TRUE(space->PriorCost(*amx) > 0 && std::isfinite(space->PriorCost(*amx)));
    EXPECT_OK(cpu::Kernel::Create(problem, candidates.front()));
  }
  EXPECT_EQ(ModelledAmx::ReadLog().requests, 0) << "permission is asked only for an AMX tiling";
}

TEST_F(AmxTest, AWinnerIsLegalByItsTargetsNameAndSeedsSearchesButIsNotBorrowed) {
  const Catalog catalog(BuiltInBackends());
  const auto key_at = [&](int m, const std::string& target) {
    const std::string layer = "n: 512 k: 512 dtype: DTYPE_BF16 b_format: WEIGHT_FORMAT_PACKED m: ";
    return HostKey(catalog, Matmul(absl::StrCat(layer, m)), target);
  };
  const auto winner = Parse<v1::Tiling>(R"(matmul {
    used_cores: 1 single_core_m: 64 single_core_n: 512 single_core_k: 512 base_m: 64 base_n: 192
    base_k: 512 schedule: SCHEDULE_ONE_BLOCK_PER_CORE traversal: TRAVERSAL_N_FIRST cpu {
      micro_kernel: CPU_MICRO_KERNEL_STRIP_AMX register_m: 32 register_n: 32 stream_b: true}})");
  const std::string xeon = "cpu/test/avx512+vnni+bf16/1c";
  const auto space = Must(catalog.MakeSpace(key_at(64, xeon)));
  EXPECT_OK(space->RequireLegal(winner));
  EXPECT_TRUE(std::ranges::none_of(Must(space->Candidates()), IsAmx));
  for (const auto& [change, message] :
       {std::pair("register_m: 8", "register_m must be a multiple of 16 from 16 to 32"),
        {"register_n: 48", "does not fit the 8 tiles of AMX"},
        {"micro_kernel: CPU_MICRO_KERNEL_STRIP_DOT", "only the strip_amx micro-kernel can use"}}) {
    v1::Tiling changed = winner;
    changed.mutable_matmul()->mutable_cpu()->MergeFrom(Parse<v1::CpuMatmulTiling>(change));
    EXPECT_THAT(space->RequireLegal(changed), IsInvalid(message));
  }

  RecordIndex index;
  index.Put(MakeAnswer(key_at(64, xeon), v1::SOURCE_MEASURED, winner));
  const v1::Query near = key_at(60, xeon);
  EXPECT_EQ(Must(BorrowOrDefault(catalog, index, near)).source(), v1::SOURCE_DEFAULT);
  EXPECT_THAT(SeedsFor(index, near, *Must(catalog.MakeSpace(near))),
              testing::ElementsAre(testing::Truly(IsAmx)));

  const v1::Query older = key_at(64, "cpu/test/avx2/1c");
  const auto older_space = Must(catalog.MakeSpace(older));
  EXPECT_THAT(older_space->RequireLegal(winner), IsInvalid("no instructions for the strip_amx"));
  EXPECT_THAT(older_space->Adapt(older.problem(), winner),
              testing::Optional(testing::Not(testing::Truly(IsAmx))));
}

}  // namespace
}  // namespace tiletune::test
#endif
