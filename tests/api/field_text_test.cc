#include "api/field_text.h"

#include "base/parse.h"
#include "client/cli/problem_flags.h"
#include "client/cli/table.h"
#include "ops/operator.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

template <typename Message>
absl::StatusOr<Message> With(const std::string& field, const std::string& text) {
  Message message;
  absl::Status status =
      SetFromText(message, *Message::GetDescriptor()->FindFieldByName(field), text);
  if (!status.ok()) return status;
  return message;
}

TEST(QueryTextTest, TypesTakeTheUsualSpellings) {
  for (const char* text :
       {"f16", "FP16", "float16", " half ", "torch.float16", "DT_FLOAT16", "DTYPE_F16"}) {
    EXPECT_EQ(Must(With<v1::Matmul>("dtype", text)).dtype(), v1::DTYPE_F16) << text;
  }
  EXPECT_EQ(Must(With<v1::Matmul>("dtype", "DT_BF16")).dtype(), v1::DTYPE_BF16);
  EXPECT_EQ(Must(With<v1::Matmul>("dtype", "int8")).dtype(), v1::DTYPE_I8);
  EXPECT_THAT(With<v1::Matmul>("dtype", "f64"), IsInvalid("\"f64\"; choose from f32, f16, bf16"));
  EXPECT_THAT(With<v1::Matmul>("dtype", "unspecified"), IsInvalid("unknown value"));
}

TEST(QueryTextTest, SizesAreDecimalAndMustFit) {
  EXPECT_EQ(Must(With<v1::Matmul>("m", "010")).m(), 10);
  for (const char* text : {"2147483648", "1.5", "", "4k"})
    EXPECT_THAT(With<v1::Matmul>("m", text), IsInvalid("whole number"));
  EXPECT_THAT(Must(With<v1::Softmax>("shape", "8, 3x5")).shape(), testing::ElementsAre(8, 3, 5));
  EXPECT_THAT(With<v1::Softmax>("shape", "8,,3"), IsInvalid("whole number"));
}

TEST(QueryTextTest, ConstraintsTakeRangesUnitsAndLists) {
  for (const auto& [field, text, expected] : std::vector<std::array<std::string, 3>>{
           {"base_m", "64", "base_m {min: 64 max: 64}"},
           {"base_m", "32..128", "base_m {min: 32 max: 128}"},
           {"base_m", "..128", "base_m {max: 128}"},
           {"base_m", "32..", "base_m {min: 32}"},
           {"max_l1_bytes", "1.5 KiB", "max_l1_bytes: 1536"},
           {"max_l1_bytes", "2g", "max_l1_bytes: 2147483648"},
           {"split_k", "Off", "split_k: false"},
           {"schedules", "split-k,STREAM_K", "schedules: [SCHEDULE_SPLIT_K, SCHEDULE_STREAM_K]"}}) {
    EXPECT_THAT(Must(With<v1::Constraints>(field, text)), SameAs(Parse<v1::Constraints>(expected)));
  }
  for (const char* text : {"-1", "nan", "1e30", "KiB"})
    EXPECT_THAT(With<v1::Constraints>("max_l1_bytes", text), IsInvalid("a size"));
}

TEST(QueryTextTest, Durations) {
  EXPECT_EQ(Must(ParseSeconds("500ms")), 0.5);
  EXPECT_EQ(Must(ParseSeconds("1m30s")), 90);
  EXPECT_EQ(Must(ParseSeconds("2")), 2);
  EXPECT_THAT(ParseSeconds("soon"), IsInvalid("a duration"));
}

TEST(FlagsTest, EveryFieldOfAProblemOrConstraintHasAFlag) {
  EXPECT_EQ(FindOperator("matmul")->facts().fields.size(),
            v1::Matmul::GetDescriptor()->field_count());
  EXPECT_EQ(FindOperator("softmax")->facts().fields.size(),
            v1::Softmax::GetDescriptor()->field_count());
  int count = 0;
  for (const auto flags :
       {cli::CommonConstraintFlags(), std::span(FindOperator("matmul")->facts().constraints),
        std::span(FindOperator("softmax")->facts().constraints)}) {
    for (const FieldFlag& flag : flags) {
      ++count;
      EXPECT_NE(v1::Constraints::GetDescriptor()->FindFieldByName(flag.field), nullptr)
          << flag.field;
    }
  }
  EXPECT_EQ(count, v1::Constraints::GetDescriptor()->field_count());
}

TEST(TableTest, AlignsColumnsAndDefusesControlCharacters) {
  cli::Table table;
  table.Add({"A", "B"});
  table.Add({"long", "x\033[2J\ny"});
  std::ostringstream out;
  table.Print(out);
  EXPECT_EQ(out.str(), "A     B\nlong  x [2J y\n");
}

}  // namespace
}  // namespace tiletune::test
