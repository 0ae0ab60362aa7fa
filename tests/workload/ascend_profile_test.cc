// What becomes of an Ascend profile: its W8A8 problems, their routes and their headroom.
#include <sstream>

#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"
#include "tiletune/describe.h"
#include "workload/headroom.h"
#include "workload/native_csv.h"
#include "workload/routing.h"

namespace tiletune::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class AscendProfileTest : public testing::Test {
 protected:
  absl::StatusOr<Workload> Read(const std::string& contents) {
    WriteFile(folder_ / "w", contents);
    return ReadWorkload(folder_ / "w", {});
  }

  // Each row has a type, a duration, the inputs' shapes, types and formats, and the output's shape
  // and type.
  Workload ReadProfile(const std::string& rows) {
    return Must(
        Read("Type|Duration(us)|Input Shapes|Input Data Types|Input Formats|Output Shapes|Output "
             "Data Types\n" +
             rows));
  }

  static std::vector<std::string> Problems(const Workload& workload) {
    std::vector<std::string> problems(workload.items.size());
    std::ranges::transform(workload.items, problems.begin(),
                           [](const WorkItem& item) { return Describe(item.query); });
    return problems;
  }

  // Each problem's operators in turn, and then its obstacle.
  static std::vector<std::string> Routes(const Workload& workload) {
    std::vector<std::string> texts;
    for (const Route& route : RoutesOf(workload.items)) {
      std::string& text = texts.emplace_back();
      for (const StockOperator* op : route.operators) text += op->name() + " ";
      text += route.obstacle;
    }
    return texts;
  }

  TempDir folder_;
};

TEST_F(AscendProfileTest, W8A8InputsAreToldApartByTypeAndLength) {
  const Workload workload = ReadProfile(R"(
QuantBatchMatmulV3|9|136,7168;66,448,16,32;2112;2112|INT8;INT8;FLOAT;INT32|ND;FRACTAL_NZ;ND;ND|136,2112|DT_BF16
QuantBatchMatmulV3_ND_NZ_int8_0|9|6,5120;40,320,16,32;1280;6|INT8;INT8;DT_BF16;FLOAT|ND;FRACTAL_NZ;ND;ND|6,1280|DT_BF16
QuantBatchMatmulV3|9|6,64;32,64;32;32;6|INT8;INT8;FLOAT;FLOAT16;FLOAT|ND;ND;ND;ND;ND|6,32|FLOAT16
QuantBatchMatmulV3|9|6,64;64,32;32;32|INT8;INT8;FLOAT;FLOAT|ND;ND;ND;ND|6,32|DT_BF16
QuantBatchMatmulV3|9|32,64;64,32;32;;32;|INT8;INT8;FLOAT;DT_UNDEFINED;FLOAT;DT_UNDEFINED|ND;ND;ND;ND;ND;ND|32,32|DT_BF16
QuantBatchMatmulV3|9|7,64;64,32;1|INT8;INT8;UINT64|ND;ND;ND|7,32|FLOAT16
QuantBatchMatmulV3|9|7,64;64,32;32;32;;|INT8;INT8;FLOAT;FLOAT;;|ND;ND;ND;ND;;|7,32|FLOAT16
Add|37|1|FLOAT|ND|1|FLOAT
)");
  EXPECT_THAT(Problems(workload),
              ElementsAre("matmul 136x2112x7168 i8->bf16 scales=channel bias nz",
                          "matmul 6x1280x5120 i8->bf16 scales=channel,token nz",
                          "matmul 6x32x64 i8->f16 scales=channel,token trans_b bias=f16",
                          "matmul 6x32x64 i8->bf16 scales=channel bias=f32",
                          "matmul 32x32x64 i8->bf16 scales=channel bias=f32"));
  EXPECT_THAT(workload.notes, Contains(HasSubstr("one scale for each column")));
  EXPECT_THAT(workload.notes, Contains(HasSubstr("has an offset")));
  EXPECT_EQ(workload.profiled_us, 100);

  std::ostringstream csv;
  WriteCsv(NativeTable(workload.items), csv);
  EXPECT_EQ(Problems(Must(Read(csv.str()))), Problems(workload));
}

TEST_F(AscendProfileTest, SquareW8A8WeightsInNzAreTakenAsServersStoreThem) {
  const Workload workload = ReadProfile(R"(
QuantBatchMatmulV3|9|6,64;2,4,16,32;64|INT8;INT8;FLOAT|ND;FRACTAL_NZ;ND|6,64|DT_BF16
QuantBatchMatmulV3|9|6,64;2,2,16,32;32|INT8;INT8;FLOAT|ND;FRACTAL_NZ;ND|6,32|DT_BF16
)");
  EXPECT_THAT(Problems(workload), ElementsAre("matmul 6x64x64 i8->bf16 scales=channel nz",
                                              "matmul 6x32x64 i8->bf16 scales=channel trans_b nz"));
  EXPECT_THAT(workload.notes, ElementsAre(HasSubstr("assumed: square W8A8 weights")));
}

TEST_F(AscendProfileTest, ScalesNeedInt8AndAFloatOutput) {
  EXPECT_THAT(
      Problems(Must(Read("m;n;k;dtype;scales\n1;2;3;int8;Token, Channel\n1;2;3;i8;none\n"))),
      ElementsAre("matmul 1x2x3 i8->bf16 scales=channel,token", "matmul 1x2x3 i8->i32"));
  for (const auto& [row, message] : {std::pair("f16,,channel", "i8 with matmul.scales"),
                                     {"i8,i32,channel", "out_dtype"},
                                     {"i8,bf16,", "without matmul.scales"},
                                     {"i8,,token", "channel,token"}}) {
    EXPECT_THAT(Read(std::string("m,n,k,dtype,out_dtype,scales\n1,2,3,") + row),
                IsInvalid(message));
  }
}

TEST_F(AscendProfileTest, AProfilesWordGoesBeforeTheGates) {
  EXPECT_THAT(Routes(Must(Read(R"(m,n,k,dtype,scales,batch,name
128,128,32768,f16
8,4096,4096,bf16
2048,4096,4096,bf16
8,4096,4096,f16,,,MatMulV3
8,4096,4100,bf16
8,4096,4096,i8,channel
512,512,32768,f16
512,512,32768,f16,,4
)"))),
              ElementsAre("MatMulV3 ", "MatMulV2 MatMulV3 ", "MatMulV3 MatMulV2 ", "MatMulV3 ",
                          testing::StartsWith("MatMulV2 MatMulV3 cannot be tuned unless K"),
                          "QuantBatchMatmulV3 ", testing::StartsWith("a batch of the same sizes"),
                          "MatMulV3 has no batch"));
}

// The times are medians on a real 910B4-1, from the test data of msopmodeling (MulanPSL-2.0).
TEST_F(AscendProfileTest, NarrowAndUnalignedShapesHaveHeadroomAndLargeOnesDoNot) {
  const Workload workload = ReadProfile(R"(
MatMulV2|99.24|4096,7168;64,7168|DT_BF16;DT_BF16|ND;ND|4096,64|DT_BF16
MatMulV2|99.24|4096,7168;64,7168|DT_BF16;DT_BF16|ND;ND|4096,64|DT_BF16
MatMulV2|94.16|3840,538;1152,538|DT_BF16;DT_BF16|ND;ND|3840,1152|DT_BF16
MatMulV3|596.4|4096,7168;2112,7168|DT_BF16;DT_BF16|ND;ND|4096,2112|DT_BF16
QuantBatchMatmulV3|15.12|8,1536;96,96,16,32;3072;3072|INT8;INT8;FLOAT;INT32|ND;FRACTAL_NZ;ND;ND|8,3072|DT_BF16
BatchMatMulV2|53.2|16,4096,128;16,128,512|DT_BF16;DT_BF16|ND;ND|16,4096,512|DT_BF16
)");
  const std::vector<Headroom> all = Must(HeadroomOf(workload, "Ascend910B4-1"));
  ASSERT_EQ(all.size(), 5);
  EXPECT_GT(all[0].time_us, 2 * all[0].bound_us.value_or(1e9));
  EXPECT_NEAR(all[0].saving_us, 2 * (99.24 - all[0].bound_us.value_or(0)), 1e-9);
  EXPECT_EQ(all[0].limit, "memory");
  EXPECT_GT(all[1].time_us, 2 * all[1].bound_us.value_or(1e9));
  EXPECT_THAT(all[1].route, HasSubstr("own kernel"));
  EXPECT_EQ(all[2].route, "none");
  EXPECT_GT(all[2].time_us, all[2].bound_us);
  EXPECT_EQ(all[2].saving_us, 0) << "no route reaches its time";
  EXPECT_EQ(all[3].route, "QuantBatchMatmulV3 bank");
  EXPECT_LT(all[4].bound_us, all[4].time_us) << "its output stays in L2";
  EXPECT_THAT(HeadroomOf(workload, "cpu"), IsInvalid("not a supported SoC"));
}

TEST_F(AscendProfileTest, TheTimeOfAllExpertsIsNoHeadroomOfOne) {
  const Workload workload = ReadProfile(R"(
GroupedMatmul|900|64,2048;16,2048,768|DT_BF16;DT_BF16|ND;ND|64,768|DT_BF16
GroupedMatmul|900|64,768;16,768,2048|DT_BF16;DT_BF16|ND;ND|64,2048|DT_BF16
MatMulV3|14.8|4,768;768,2048|DT_BF16;DT_BF16|ND;ND|4,2048|DT_BF16
)");
  EXPECT_THAT(Routes(workload), ElementsAre("GroupedMatmul reads no bank", "MatMulV3 "));
  const std::vector<Headroom> all = Must(HeadroomOf(workload, "Ascend910B3"));
  EXPECT_EQ(all[0].route, "none");
  EXPECT_EQ(all[0].weight, 0);
  EXPECT_FALSE(all[0].bound_us);
  EXPECT_NEAR(all[1].saving_us, 10, 1e-9) << "only the plain call counts";
}

TEST_F(AscendProfileTest, AConfigurationsExpertsAndAttentionReachNoBank) {
  const Workload workload = Must(Read(R"({"model_type": "mixtral", "hidden_size": 64,
      "intermediate_size": 160, "num_attention_heads": 4, "num_hidden_layers": 2,
      "vocab_size": 320, "torch_dtype": "bfloat16"})"));
  const std::vector<std::string> routes = Routes(workload);
  for (size_t i = 0; i < routes.size(); ++i) {
    const std::string& name = workload.items[i].name;
    EXPECT_EQ(routes[i].find("inside a larger kernel") != std::string::npos,
              name.starts_with("expert") || name == "attention")
        << name;
  }
  EXPECT_THAT(routes, testing::Contains(testing::HasSubstr("inside a larger kernel")));
}

TEST_F(AscendProfileTest, AnExpertsRowsComeFromTheDispatchAndNotFromItsBuffer) {
  // 16 ranks each send 24 tokens to 2 of 64 experts.
  const Workload workload = ReadProfile(R"(
MoeDistributeDispatchV2|9|24,256;24,2;;|DT_BF16;INT32;;|ND;ND;;|768,256;768;98304;4|DT_BF16
GroupedMatmul|9|768,256;4,256,64|DT_BF16;DT_BF16|ND;ND|768,64|DT_BF16
SwiGlu|9|768,64|DT_BF16|ND|768,32|DT_BF16
GroupedMatmul|9|768,32;4,32,256|DT_BF16;DT_BF16|ND;ND|768,256|DT_BF16
GroupedMatmul|9|400,256;4,256,64|DT_BF16;DT_BF16|ND;ND|400,64|DT_BF16
MoeInitRoutingV3|9|384,256;384,2|DT_BF16;INT32|ND;ND|768,256|DT_BF16
GroupedMatmul|9|768,256;4,256,64|DT_BF16;DT_BF16|ND;ND|768,64|DT_BF16
MoeDistributeDispatch|9|N/A|N/A|N/A|N/A|N/A
)");
  EXPECT_THAT(Problems(workload), ElementsAre("matmul 12x64x256 bf16", "matmul 12x256x32 bf16",
                                              "matmul 100x64x256 bf16", "matmul 192x64x256 bf16"));
  EXPECT_THAT(workload.notes, Contains(HasSubstr("that the dispatch before it routes (2 rows")));
}

TEST_F(AscendProfileTest, WithoutTimesTheBudgetGoesToShapesThatUsuallyHaveRoom) {
  const std::vector<Headroom> all = Must(HeadroomOf(Must(Read(R"(m,n,k,dtype,batch,weight
4096,8192,4096,bf16,1,100
192,128,24576,f16,1,1
64,64,64,f16,8,1
)")),
                                                    "Ascend910B3"));
  EXPECT_EQ(all[0].route, "MatMulV3 bank");
  EXPECT_EQ(all[0].prospect, "low");
  EXPECT_EQ(all[1].runs_on, "MatMulV3");
  EXPECT_EQ(all[1].prospect, "high");
  EXPECT_GT(all[1].weight, 10 * all[0].weight);
  EXPECT_EQ(all[2].route, "own kernel");
  for (const Headroom& headroom : all) {
    EXPECT_FALSE(headroom.time_us);
    EXPECT_EQ(headroom.saving_us, 0);
  }
  const Workload deep = Must(Read("m,n,k,dtype\n192,128,24576,f16\n"));
  EXPECT_EQ(Must(HeadroomOf(deep, "Ascend950PR_9589"))[0].route, "own kernel");
}

}  // namespace
}  // namespace tiletune::test
