// Workloads from PyTorch's traces. tests/python/test_model_shapes.py reads a real one.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"
#include "tiletune/describe.h"
#include "workload/workload.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::UnorderedElementsAre;

class TraceTest : public testing::Test {
 protected:
  static std::string Op(const char* name, int start, int duration, const std::string& sizes = "[]",
                        int thread = 1) {
    return absl::StrFormat(
        R"({"cat": "cpu_op", "name": "%s", "tid": %d, "ts": %d, "dur": %d, "args": )"
        R"({"Input type": ["float", "float"], "Input Dims": %s}})",
        name, thread, start, duration, sizes);
  }

  // A launch, and its kernel.
  static std::string Launch(int start, int kernel_us, const char* name = "cudaLaunchKernel") {
    return absl::StrFormat(
        R"({"cat": "cuda_runtime", "name": "%s", "tid": 1, "ts": %d, "dur": 1, "args": {"correlation": %d}},)"
        R"({"cat": "kernel", "name": "at::gemm", "tid": 7, "ts": 999, "dur": %d, "args": {"correlation": %d}})",
        name, start, start, kernel_us, start);
  }

  static std::string Trace(const std::vector<std::string>& events) {
    return R"({"traceEvents": [)" + absl::StrJoin(events, ",\n") + "]}";
  }

  absl::StatusOr<Workload> Read(const std::string& contents) {
    WriteFile(folder_ / "trace.json", contents);
    return ReadWorkload(folder_ / "trace.json", {});
  }

  // Each problem with its weight.
  std::vector<std::pair<std::string, double>> Problems(const std::string& contents) {
    const Workload workload = Must(Read(contents));
    notes_ = absl::StrJoin(workload.notes, "\n");
    share_ = workload.traced_share.value_or(-1);
    std::vector<std::pair<std::string, double>> problems;
    problems.reserve(workload.items.size());
    for (const WorkItem& item : workload.items)
      problems.emplace_back(Describe(item.query), item.weight);
    return problems;
  }

  TempDir folder_;
  std::string notes_;
  double share_ = 0;
};

TEST_F(TraceTest, OperatorsAreWeightedByTimeAndTheRestIsReported) {
  const std::string trace = R"({"traceEvents": [
    {"name": "aten::linear", "ts": 0, "dur": 20, "args": {"Input Dims": [[8, 4], [6, 4], [6]]}},
    {"name": "aten::addmm", "ts": 5, "dur": 10, "args": {"Input type": ["float", "float", "float"],
      "Input Strides": [[1], [5, 1], [1, 4]], "Input Dims": [[6], [8, 4], [4, 6]]}},
    {"name": "aten::copy_", "ts": 6, "dur": 2},
    {"name": "aten::mm", "ts": 20, "dur": 30, "args": {}},
    {"name": "mine::fused", "dur": 50}]})";
  EXPECT_THAT(Problems(trace), ElementsAre(Pair("matmul 8x6x4 f32 trans_b bias lda=5", 10)));
  EXPECT_THAT(notes_, AllOf(ContainsRegex("record_shapes=True.*line 6.: 30%"),
                            HasSubstr("led by mine::fused, aten::linear: 60%"),
                            HasSubstr("90% of the time of the trace's operators")));
  EXPECT_DOUBLE_EQ(share_, 0.1);
  EXPECT_THAT(Read(trace.substr(0, 150)), IsInvalid("line 3: bad JSON"));
  EXPECT_THAT(Read(R"({"traceEvents": )" + std::string(100000, '[')), IsInvalid("nested deeper"));
}

TEST_F(TraceTest, AllKernelTimeIsAccountedForInAnyOrder) {
  std::vector<std::string> events = {Op("aten::mm", 0, 9, "[[8, 4], [4, 6]]"),
                                     Launch(2, 1),
                                     Launch(4, 2),
                                     Op("aten::mm", 10, 9),
                                     Launch(12, 4),
                                     Op("vllm::moe_forward", 20, 9),
                                     Launch(22, 8),
                                     Launch(24, 70, "hipGraphLaunch"),
                                     Launch(40, 15),
                                     Op("aten::add", 35, 9, "[]", /*thread=*/2)};
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_THAT(Problems(Trace(events)), ElementsAre(Pair(HasSubstr("8x6x4"), 3)));
    EXPECT_THAT(notes_, AllOf(ContainsRegex("graph replay[^%]*--enforce-eager[^%]*: 70%"),
                              ContainsRegex("no operator[^%]*: 15%"),
                              ContainsRegex("no shapes; profile[^%]*: 4%"),
                              HasSubstr("led by vllm::moe_forward: 8%"),
                              HasSubstr("97% of the trace's kernel time was skipped")));
    EXPECT_DOUBLE_EQ(share_, 0.03);
    std::ranges::reverse(events);
  }
}

TEST_F(TraceTest, ATraceOfOnlyGraphsSaysHowToGetAWholeOne) {
  const std::string graph = Launch(20, 70, "cudaGraphLaunch");
  EXPECT_THAT(Read(Trace({graph})), IsInvalid("trace again without graphs"));
  EXPECT_THAT(Problems(Trace({Op("aten::mm", 0, 9, "[[8, 4], [4, 6]]"), graph})),
              ElementsAre(Pair(HasSubstr("8x6x4"), testing::Gt(0))));
  EXPECT_THAT(notes_, HasSubstr("weights by arithmetic"));
  EXPECT_EQ(share_, 0);
}

TEST_F(TraceTest, AMatmulCountsOnlyIfItCallsNoOtherProduct) {
  EXPECT_THAT(
      Problems(Trace({Op("aten::matmul", 0, 10, "[[3, 5, 4], [4, 6]]"),
                      Op("aten::mm", 1, 5, "[[15, 4], [4, 7]]"),
                      Op("aten::matmul", 10, 5, "[[2, 4, 4], [4, 6]]"),
                      Op("aten::mm", 11, 2, "[[2, 4], [4, 7]]", /*thread=*/2),
                      Op("npu::npu_weight_quant_batchmatmul", 20, 15),
                      Op("aten::matmul", 40, 5, "[[2, 3, 8, 4], [2, 3, 4, 9]]")})),
      UnorderedElementsAre(Pair(HasSubstr("15x7x4"), 5), Pair(HasSubstr("8x6x4"), 5),
                           Pair(HasSubstr("2x7x4"), 2), Pair(HasSubstr("8x9x4 f32 batch=6"), 5)));
  EXPECT_THAT(notes_, HasSubstr("npu_weight_quant_batchmatmul, since it is not modelled"));
}

TEST_F(TraceTest, ATraceReadsAlikeHoweverItWasSaved) {
  const std::string event = Op("aten::mm", 0, 9, "[[8, 4], [4, 6]]");
  for (const std::string& trace :
       {"\xEF\xBB\xBF" + Trace({event}), "// mine\n[" + event + "]",
        Trace({Op(" aten::mm ", 0, 9, "[[8, 4], [4, 6]]")}),
        std::string(R"([{"name": "aten::mm", "ts": "0.0", "dur": "9", "args": {
            "Input type": [" float", "float "], "Input Dims": [["8", 4], [4, 6]]}}])")}) {
    EXPECT_THAT(Problems(trace), ElementsAre(Pair("matmul 8x6x4 f32 trans_b", 9))) << trace;
  }
}

TEST_F(TraceTest, AVeryLongShapeIsFolded) {
  std::string sizes = "[[2,";
  for (int i = 0; i < 3'000'000; ++i) sizes += "1,";
  EXPECT_THAT(Problems(Trace({Op("aten::matmul", 0, 9, sizes + "3, 4], [4, 7]]")})),
              ElementsAre(Pair(HasSubstr("6x7x4"), 9)));
}

// An operator as torch_npu writes it. Times are text, and count from the epoch.
std::string NpuOperator(const char* name, int start, int duration, const char* sizes) {
  return absl::StrFormat(
      R"({"ph": "X", "name": "%s", "pid": 9, "tid": 9, "ts": "1750000000000%03d.130", "dur": %d.5, )"
      R"("cat": "cpu_op", "args": {"Input Dims": "%s", "Input type": )"
      R"("c10::BFloat16;\r\nc10::BFloat16;\r\nc10::BFloat16;\r\nScalar"}})",
      name, start, duration, sizes);
}

std::string NpuTask(const char* name, const char* type, int start, int duration) {
  return absl::StrFormat(
      R"({"name": "%s", "pid": 800, "tid": 2, "ts": "1750000000000%03d.870", "dur": %d, "ph": "X", )"
      R"("args": {"Task Type": "%s", "connection_id": 1}})",
      name, start, duration, type);
}

std::string NpuFlow(int from, int to) {
  return absl::StrFormat(
      R"({"ph": "s", "name": "torch_to_npu", "id": 1750000000000%2$03d870, "pid": 9, "tid": 9, )"
      R"("ts": "1750000000000%1$03d.130", "cat": "async_npu"},)"
      R"({"ph": "f", "name": "torch_to_npu", "id": 1750000000000%2$03d870, "pid": 800, "tid": 2, )"
      R"("ts": "1750000000000%2$03d.870", "cat": "async_npu"})",
      from, to);
}

TEST_F(TraceTest, TorchNpusKernelsAreFoundByTheirFlowsInAnyOrder) {
  std::vector<std::string> events = {
      NpuOperator("aten::linear", 10, 30, R"(2,4,64;\r\n32,64;\r\n)"),
      NpuOperator("aten::matmul", 12, 20, R"(2,4,64;\r\n64,32)"),
      NpuOperator("aclnnMatmul", 15, 5, ""),
      NpuOperator("aten::addmm", 50, 20, R"(16;\r\n8,32;\r\n32,16;\r\n;\r\n)"),
      NpuOperator("aten::add", 80, 5, "8,16"),
      NpuOperator("aten::mm", 90, 5, R"(8,x;\r\n32,16)"),
      NpuTask("aclnnMatmul_TransData_TransData", "AI_VECTOR_CORE", 100, 5),
      NpuTask("aclnnMatmul_MatMulV3Common_MatMulV3", "AI_CORE", 110, 35),
      NpuTask("EVENT_WAIT", "EVENT_WAIT", 150, 400),
      NpuTask("aclnnAddmm_MatMulCommon_MatMulV2", "MIX_AIC", 600, 30),
      NpuTask("aclnnAdd_AddAiCore_Add", "KERNEL_AIVEC", 700, 10),
      NpuTask("MatMulV2_ND_ND_FP16", "AI_CORE", 800, 20),
      NpuFlow(15, 100),
      NpuFlow(15, 110),
      NpuFlow(50, 600),
      NpuFlow(80, 700)};
  for (int turn = 0; turn < 2; ++turn) {
    const std::string trace = "[" + absl::StrJoin(events, ",") + "]";
    EXPECT_THAT(Problems(trace),
                UnorderedElementsAre(Pair("matmul 8x32x64 bf16 trans_b", 40),
                                     Pair("matmul 8x16x32 bf16 trans_b bias", 30)));
    EXPECT_THAT(notes_, AllOf(HasSubstr("led by aten::add: 10%"), HasSubstr("is not a number"),
                              ContainsRegex("kernels with no operator[^\n]*: 20%")));
    const Workload workload = Must(Read(trace));
    EXPECT_EQ(workload.profiled_us, 100);
    EXPECT_FALSE(workload.traced_share);
    for (const WorkItem& item : workload.items)
      EXPECT_EQ(item.name, item.weight == 40 ? "MatMulV3" : "MatMulV2");
    std::ranges::reverse(events);
  }
}

}  // namespace
}  // namespace tiletune::test
