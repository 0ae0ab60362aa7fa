#include "kernels/catalog.h"

#include "tests/support/expect.h"
#include "tests/support/random_cases.h"

namespace tiletune::test {
namespace {

class KeyTest : public testing::Test {
 protected:
  absl::StatusOr<v1::Query> Key(const std::string& problem, const std::string& constraints = "") {
    v1::Query query = QueryFor(problem, constraints);
    query.set_target("cpu/test/avx2/8c");
    return catalog_.MakeKey(query);
  }

  Catalog catalog_{BuiltInBackends()};
};

TEST_F(KeyTest, SpelledOutDefaultsGiveTheSameKey) {
  EXPECT_THAT(Must(Key("matmul {m: 2 n: 3 k: 4 batch: 1 shared_b: true dtype: DTYPE_F32 out_dtype: "
                       "DTYPE_F32 lda: 4"
                       " ldb: 3 ldc: 3 bias_dtype: DTYPE_F16 activation: ACTIVATION_NONE b_format: "
                       "WEIGHT_FORMAT_ND}")),
              SameAs(Must(Key("matmul {m: 2 n: 3 k: 4}"))));
}

TEST_F(KeyTest, SoftmaxShapesAreFolded) {
  EXPECT_THAT(Must(Key("softmax {shape: [2, 3, 5, 1] axis: 2}")),
              SameAs(Must(Key("softmax {shape: [6, 5]}"))));
  EXPECT_THAT(Must(Key("softmax {shape: [2, 3, 5, 7, 2] axis: -3}")).problem().softmax().shape(),
              testing::ElementsAre(6, 5, 14));
}

TEST_F(KeyTest, ConstraintsThatBindNothingAreDropped) {
  const std::string matmul = "matmul {m: 20 n: 30 k: 40}";
  EXPECT_THAT(
      Must(Key(matmul,
               "max_cores: 8 base_m {min: 1} single_core_n {max: 30} align_k: 1 deterministic: true"
               " max_ub_bytes: 5 schedules: [4, 3, 2, 1, 1]")),
      SameAs(Must(Key(matmul))));
  EXPECT_THAT(Must(Key(matmul, "split_k: false align_k: 16")),
              SameAs(Must(Key(matmul, "schedules: [2, 1]"))));
  EXPECT_THAT(Must(Key("softmax {shape: 9}", "base_k {max: 3} split_k: true")),
              SameAs(Must(Key("softmax {shape: 9}"))));
  EXPECT_EQ(Must(Key(matmul, "max_cores: 7")).constraints().max_cores(), 7);
}

TEST_F(KeyTest, AKeyIsItsOwnKey) {
  RandomCases cases(11);
  for (int i = 0; i < 200; ++i) {
    v1::Query query = QueryFor(
        "", "max_cores: 1 split_k: true base_n {min: 3 max: 9} align_m: 4 max_ub_bytes: 99");
    *query.mutable_problem() = cases.Flip() ? cases.Matmul(100) : cases.Softmax(100);
    const v1::Query key = Must(catalog_.MakeKey(query));
    ASSERT_THAT(Must(catalog_.MakeKey(key)), SameAs(key));
  }
}

TEST_F(KeyTest, DefaultsComeFromTheDevice) {
  v1::Query query = QueryFor("matmul {m: 1 n: 1 k: 1}");
  const v1::Query key = Must(catalog_.MakeKey(query));
  EXPECT_EQ(key.target(), catalog_.devices().front().target());
  EXPECT_EQ(key.kernel_version(), catalog_.devices().front().kernel_version());
  EXPECT_EQ(key.cache_mode(), v1::CACHE_MODE_COLD);
  query.set_target("CPU");
  EXPECT_THAT(Must(catalog_.MakeKey(query)), SameAs(key));
  EXPECT_EQ(Must(Key("matmul {m: 1 n: 1 k: 1}")).kernel_version(), "");
}

TEST_F(KeyTest, BadProblemsNameTheField) {
  for (const auto& [problem, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "problem must hold"},
           {"matmul {m: 0 n: 1 k: 1}", "matmul.m must be at least 1, not 0"},
           {"matmul {m: 1 n: -5 k: 1}", "matmul.n must be at least 1, not -5"},
           {"matmul {m: 1 n: 1}", "matmul.k"},
           {"matmul {m: 1 n: 1 k: 1 batch: 0}", "matmul.batch"},
           {"matmul {m: 1 n: 1 k: 1 dtype: 99}",
            "matmul.dtype must be f32, f16, bf16 or i8, not 99"},
           {"matmul {m: 1 n: 1 k: 1 out_dtype: DTYPE_I32}", "matmul.out_dtype"},
           {"matmul {m: 1 n: 1 k: 1 dtype: DTYPE_I8 bias: true bias_dtype: DTYPE_F32}",
            "matmul.bias_dtype"},
           {"matmul {m: 1 n: 1 k: 1 dtype: DTYPE_I8 activation: ACTIVATION_LEAKY_RELU}",
            "matmul.activation"},
           {"matmul {m: 1 n: 1 k: 1 activation: 9}", "matmul.activation"},
           {"matmul {m: 9 n: 1 k: 1 trans_a: true lda: 8}", "matmul.lda must be at least 9"},
           {"matmul {m: 1 n: 1 k: 1 b_format: WEIGHT_FORMAT_NZ}", "matmul.b_format"},
           {"softmax {}", "softmax.shape must have 1 to 8 sizes"},
           {"softmax {shape: [4, 0]}", "softmax.shape"},
           {"softmax {shape: [4, 4] axis: 2}", "softmax.axis must be from -2 to 1"},
           {"softmax {shape: [65536, 65536, 2]}", "softmax.shape"},
           {"softmax {shape: 4 dtype: DTYPE_I8}", "softmax.dtype"}}) {
    EXPECT_THAT(Key(problem), IsInvalid(message)) << problem;
  }
}

TEST_F(KeyTest, OverflowingSizesAreRefused) {
  const auto too_large =
      FailsWith(absl::StatusCode::kResourceExhausted, "above the limit of 1 TiB");
  EXPECT_THAT(Key("matmul {m: 2147483647 n: 2147483647 k: 2147483647 batch: 2147483647}"),
              too_large);
  EXPECT_THAT(Key("softmax {shape: [65536, 65536, 65536, 65536]}"), too_large);
}

TEST_F(KeyTest, BadConstraintsNameTheField) {
  for (const auto& [constraints, message] : std::vector<std::pair<std::string, std::string>>{
           {"max_cores: 0", "constraints.max_cores must be at least 1"},
           {"base_m {min: 64 max: 32}", "constraints.base_m.max must be at least 64"},
           {"single_core_k {min: 0}", "constraints.single_core_k.min"},
           {"max_l1_bytes: -1", "constraints.max_l1_bytes"},
           {"schedules: 0", "constraints.schedules"},
           {"traversal: 7", "constraints.traversal"},
           {"split_k: true schedules: SCHEDULE_ROUND_ROBIN", "constraints.split_k"}}) {
    EXPECT_THAT(Key("matmul {m: 9 n: 9 k: 9}", constraints), IsInvalid(message));
  }
  EXPECT_THAT(Key("softmax {shape: 9}", "softmax_templates: SOFTMAX_TEMPLATE_ARA_ONLINE"),
              IsInvalid("needs an AR template"));
}

TEST_F(KeyTest, UnknownNamesAndFieldsAreRefused) {
  const auto with = [&](const std::string& fields) {
    return catalog_.MakeKey(Parse<v1::Query>("problem {softmax {shape: 4}} " + fields));
  };
  EXPECT_THAT(with("target: 'tpu'"), IsInvalid("target \"tpu\" is unknown"));
  EXPECT_THAT(with("kernel: 'cpu_matmul'"), IsInvalid("kernel \"cpu_matmul\""));
  EXPECT_THAT(with("kernel_version: 'a\\nb'"), IsInvalid("kernel_version must be"));
  v1::Query newer = QueryFor("softmax {shape: 4}");
  v1::Constraints::GetReflection()
      ->MutableUnknownFields(newer.mutable_constraints())
      ->AddVarint(99, 1);
  EXPECT_THAT(catalog_.MakeKey(newer), IsInvalid("constraints has field number 99"));
}

}  // namespace
}  // namespace tiletune::test
