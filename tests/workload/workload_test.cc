#include "workload/workload.h"

#include <random>
#include <set>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"
#include "tiletune/describe.h"
#include "workload/native_csv.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::UnorderedElementsAreArray;

class WorkloadTest : public testing::Test {
 protected:
  absl::StatusOr<Workload> Read(const std::string& contents) {
    WriteFile(folder_ / "w", contents);
    return ReadWorkload(folder_ / "w", options_);
  }

  std::vector<std::string> Problems(const std::string& contents) {
    const Workload workload = Must(Read(contents));
    notes_ = workload.notes;
    std::vector<std::string> problems;
    problems.reserve(workload.items.size());
    for (const WorkItem& item : workload.items) problems.push_back(Describe(item.query));
    return problems;
  }

  std::string Rewritten(const std::string& contents) {
    std::ostringstream text;
    WriteCsv(NativeTable(Must(Read(contents)).items), text);
    return text.str();
  }

  TempDir folder_;
  WorkloadOptions options_ = {.tokens = {8}};
  std::vector<std::string> notes_;
};

TEST_F(WorkloadTest, ACsvReadsAlikeHoweverItWasSaved) {
  const std::string clean =
      "op,m,n,k,dtype,trans_b,shape,weight\nmatmul,8,64,32,f16,1,,0.5\nsoftmax,,,,bf16,0,4x9,2\n";
  EXPECT_EQ(
      Rewritten(clean),
      "op,m,n,k,batch,dtype,out_dtype,trans_a,trans_b,bias,activation,shape,axis,weight,name\n"
      "matmul,8,64,32,1,f16,f16,0,1,0,none,,,0.5,\nsoftmax,,,,,bf16,bf16,,,,,4x9,-1,2,\n");
  for (const std::string& variant :
       {"\xEF\xBB\xBF" + clean, absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
        absl::StrReplaceAll(clean, {{",1,", ",1.0,"}}), absl::StrReplaceAll(clean, {{"\n", "\r"}}),
        absl::StrReplaceAll(clean, {{",", "\t"}}),
        "sep=;\n" + absl::StrReplaceAll(clean, {{",", ";"}, {".", ","}}),
        absl::AsciiStrToUpper(clean), "My \"shapes, for Q3,,,\n\n" + clean + ",,,\n# the end\n",
        absl::StrReplaceAll(clean, {{"\n", "\n\n,,\n"},
                                    {"trans_b", " Trans B"},
                                    {",1,", ",TRUE,"},
                                    {"64", "\"64.0\""},
                                    {",f16", ",half"}})}) {
    EXPECT_EQ(Rewritten(variant), Rewritten(clean)) << variant;
  }
}

TEST_F(WorkloadTest, SizeCellsMakeGridsAndDuplicatesMerge) {
  EXPECT_THAT(Problems("m,n,k\n1..4*2,\"16,32\",7\n1|6..8+2,16,7\n"),
              ElementsAre("matmul 1x16x7 f32", "matmul 1x32x7 f32", "matmul 2x16x7 f32",
                          "matmul 2x32x7 f32", "matmul 4x16x7 f32", "matmul 4x32x7 f32",
                          "matmul 6x16x7 f32", "matmul 8x16x7 f32"));
  options_.bucket_m = true;
  const Workload bucketed = Must(Read("m,n,k\n33..64,5,5\n"));
  ASSERT_EQ(bucketed.items.size(), 1);
  EXPECT_EQ(bucketed.items[0].weight, 32);
}

TEST_F(WorkloadTest, EveryPartOfTheKeyRoundTripsAndNamesStayText) {
  const std::string once = Rewritten(
      "m,n,k,batch,shared_b,bias,bias_dtype,lda,b_format,cache_mode,target,kernel,kernel_version,"
      "max_cores,base_m,max_l1_bytes,split_k,schedules,name\n"
      "8,9,10,2,1,1,f16,12,nz,warm,Ascend910B1,mine,v1,3,16..,4KiB,0,\"round_robin,split_k\","
      "\"=cmd(\"\"x\"\")\nb\"\n");
  EXPECT_THAT(once, HasSubstr("\"'=cmd(\"\"x\"\") b\",f16,1,12,nz,warm,Ascend910B1,mine,v1,3,16..,"
                              "4096,0,\"round_robin,split_k\"\n"));
  EXPECT_EQ(Rewritten(once), once);
}

TEST_F(WorkloadTest, FaultsNameTheirLineAndCause) {
  for (const auto& [contents, message] : std::vector<std::pair<std::string, std::string>>{
           {"m,n,k\n1,2,3\n\n0,2,3\n", "w:4: m: a size must be at least 1, not 0"},
           {"m,n,k\n1,\"14,336\",3\n", "write 14336 or 14|336"},
           {"m;n;k\n1;4.000;3\n", "w:2: n: "},
           {"m,n,k\n#REF!,2,3\n", "w:2: m: \"#REF!\" is not"},
           {"m,n,k\n1,2\n", "w:2: k is missing"},
           {"m,n,k\n1,2,3,4\n", "more cells than the header"},
           {"m,n,k,dtype\n1,2,3,f64\n", "w:2: dtype: unknown value \"f64\""},
           {"m,n,k,M\n", "the column m twice"},
           {"m,n,k,name\n1,2,3,\"open\n", "a quote is never closed"},
           {"m,n,k\n1..2000000000,1,1\n", "more than the limit of 100000 sizes"},
           {"m,n,k\n1..1000,1..1000,1\n", "expands to 1000000 problems"},
           {"m,n,k,name\n1..9,1,1," + std::string(2000, 'x'), "at most 1024 bytes"},
           {"op,m,n,k\nconv,1,2,3\n", "no matmul, softmax or custom to use"},
           {"\ntaT_m6272_n384_k96,0.1\n", "from line 2 on, this is no workload"},
           {"GemmTunableOp_Half_TN,tn_1_2\n", "w:1: \"tn_1_2\" is not of TunableOp's form"},
           {"Name,Type,Duration(us)\n", "profiler level 1"},
           {"{\n\n\"hidden_size\": }", "line 3: bad JSON"},
           {"{\"a\":" + std::string(100000, '['), "nested deeper than the limit of 64"},
           {R"({"hidden_size": 64, "num_hidden_layers": 2})",
            "no num_attention_heads or n_head"}}) {
    EXPECT_THAT(std::string(Read(contents).status().message()), HasSubstr(message))
        << contents.substr(0, 80);
  }
  EXPECT_THAT(Problems("op,m,n,k,remark\nconv,1,2,3\nmatmul,1,2,3\nconv,1,1,1\n"),
              testing::SizeIs(1));
  EXPECT_THAT(
      notes_,
      ElementsAre(HasSubstr("assumed: f32"), HasSubstr("unknown column remark"),
                  HasSubstr("\"conv\" is not matmul, softmax or custom (2 rows, from line 2)")));
}

TEST_F(WorkloadTest, GridsPastTheLimitAreRefusedBeforeAnyIsExpanded) {
  // Expanding the second row would fail too, for its distinct problems.
  std::string rows = "m,n,k\n";
  for (int i = 1; i <= 51; ++i) absl::StrAppend(&rows, "1..100000,", i, ",1\n");
  EXPECT_THAT(Read(rows), FailsWith(absl::StatusCode::kResourceExhausted,
                                    "w:52: the rows up to this one expand to 5100000"));
  EXPECT_THAT(Problems("m,n,k\n9,1,1\n1|2,1,1\n7,1,1\n"),
              ElementsAre(HasSubstr(" 9x"), HasSubstr(" 1x"), HasSubstr(" 2x"), HasSubstr(" 7x")));
  EXPECT_THAT(Read("m,n,k,lda\n1,1,1|8,4\n1,1,1,\n"), IsInvalid("w: line 2: "));
}

TEST_F(WorkloadTest, AFormatThatIsNotReadIsNamed) {
  using std::string_literals::operator""s;
  const std::string zip = "PK\3\4" + std::string(26, '\0');
  for (const auto& [contents, message] : std::vector<std::pair<std::string, std::string>>{
           {"GGUF\3\0\0\0"s, "GGUF file, which is not read; give the model's config.json"},
           {zip + "model/data.pkl", "PyTorch checkpoint"},
           {"\x80\2\x8a\n", "pickle"},
           {"\x08\x08\x12\7pytorch", "ONNX"},
           {zip + "[Content_Types].xml", "xlsx"},
           {zip + "shapes.csv", "zip archive"},
           {"SQLite format 3\0"s, "SQLite"},
           {"\2\0\0\0\0\0\0\0{}"s, "ends in .safetensors"},
           {"\x28\xb5\x2f\xfd", "Zstandard"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
           {"\177ELF\2\1\1\0\0\0\0"s, "binary file"},
           {"\xff\xfem\0,\0n\0"s, "UTF-16"},
           {"{\0}\0"s, "UTF-16"},
           {R"([{"m": 1, "n": 2, "k": 3}])", "this is no workload"}}) {
    EXPECT_THAT(Read(contents), IsInvalid(message));
  }
  EXPECT_TRUE(Read("GGUF shapes, not \"traceEvents\"\nm,n,k\n1,2,3\n").ok());
}

TEST_F(WorkloadTest, ABiasMayBeGivenByItsLength) {
  EXPECT_THAT(Problems("M,K,N,Bias\n7,5,48,48\n7,5,32,\n7,5,16,16.0\n"),
              ElementsAre("matmul 7x48x5 f32 bias", "matmul 7x32x5 f32", "matmul 7x16x5 f32 bias"));
  EXPECT_THAT(notes_, Contains(HasSubstr("the bias's length (2 rows")));
  EXPECT_THAT(Read("M,K,N,Bias\n7,5,48,7\n"), IsInvalid("w:2: bias: \"7\" is neither"));
}

TEST_F(WorkloadTest, TraceLensGivesLayoutsTypesAndTimes) {
  const std::string table =
      "name,param: M,param: N,param: K,param: bias,param: stride_A,param: stride_B,"
      "param: dtype_A_B,param: B,param: transpose,Kernel Time (µs)_mean,Kernel Time (µs)_sum\n"
      R"csv(aten::addmm,8,6,4,True,"(5, 1)","(1, 4)","('c10::Half', 'c10::Half')",1,nan,1,30
aten::bmm,8,6,4,False,"(32, 1, 8)","(24, 6, 1)","('float', 'float')",2,"(False, True)",1,20
vllm::gemm,9,6,4,False,,,"('float', 'float', '')",1,"(True, False)",1,25
aten::_scaled_mm,9,6,4,False,,,"('c10::Float8_e4m3fn', 'c10::Float8_e4m3fn')",1,,1,25
)csv";
  EXPECT_THAT(Problems(table),
              ElementsAre("matmul 8x6x4 f16 trans_b bias lda=5", "matmul 8x6x4 f32 batch=2 trans_a",
                          "matmul 9x6x4 f32 trans_b"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("Float8_e4m3fn"), HasSubstr("in all, 25%")));
  EXPECT_EQ(Must(Read(table)).items[0].weight, 30);
  EXPECT_THAT(Read(table + "aten::mm,8,6\n"), IsInvalid("w:6: the row has 3 cells"));
}

TEST_F(WorkloadTest, ShardsCoverEachProblemOnceWhateverTheFilesOrder) {
  std::vector<WorkItem> items = Must(Read("m,n,k\n1..20,3,3\n")).items;
  const auto sizes = [&](int index) {
    std::vector<int> found;
    for (const WorkItem& item : ShardOf(items, index, 3))
      found.push_back(item.query.problem().matmul().m());
    return found;
  };
  std::set<int> all;
  for (int index = 0; index < 3; ++index) {
    const std::vector<int> shard = sizes(index);
    std::ranges::reverse(items);
    EXPECT_EQ(sizes(index), shard);
    for (const int m : shard) EXPECT_TRUE(all.insert(m).second);
  }
  EXPECT_EQ(all.size(), 20);
}

constexpr const char* kLlama = R"("hidden_size": 4096, "intermediate_size": 14336,
    "num_attention_heads": 32, "num_key_value_heads": 8, "num_hidden_layers": 32,
    "vocab_size": 128256, "torch_dtype": "bfloat16", "hidden_act": "silu")";

TEST_F(WorkloadTest, ADenseModelWholeShardedAndUnfused) {
  const std::string config = absl::StrCat("{", kLlama, "}");
  options_.context = 100;
  EXPECT_THAT(
      Problems(config),
      UnorderedElementsAreArray(
          {"matmul 8x6144x4096 bf16 trans_b", "matmul 8x4096x4096 bf16 trans_b",
           "matmul 8x28672x4096 bf16 trans_b", "matmul 8x4096x14336 bf16 trans_b",
           "matmul 8x128256x4096 bf16 trans_b", "softmax 32x8x100 bf16", "softmax 8x128256 bf16"}));
  options_.tensor_parallel = 16;  // More ranks than key heads.
  options_.dtype = v1::DTYPE_F16;
  EXPECT_THAT(Problems(config),
              IsSupersetOf({"matmul 8x512x4096 f16 trans_b", "matmul 8x4096x256 f16 trans_b",
                            "matmul 8x1792x4096 f16 trans_b", "matmul 8x8016x4096 f16 trans_b"}));
  options_.unfused = true;
  EXPECT_THAT(Problems(config),
              IsSupersetOf({"matmul 8x128x4096 f16 trans_b", "matmul 8x896x4096 f16 trans_b"}));
  options_.tensor_parallel = 3;
  EXPECT_THAT(Read(config), IsInvalid("--tp 3 does not divide num_attention_heads, 32"));
}

TEST_F(WorkloadTest, AnActivationIsReadInAnyCaseAndAnUnknownOneIsNamed) {
  const auto with = [&](const char* activation) {
    return Problems(absl::StrReplaceAll(absl::StrCat("{", kLlama, "}"), {{"silu", activation}}));
  };
  EXPECT_EQ(with(" SiLU "), with("silu"));
  EXPECT_THAT(with("mish"), Contains("matmul 8x14336x4096 bf16 trans_b"));
  EXPECT_THAT(notes_, Contains(HasSubstr("mish is unknown")));
}

TEST_F(WorkloadTest, TheVisionTowerAndOtherLayersAreNamedAndNotMixedIn) {
  WriteFile(
      folder_ / "config.json",
      absl::StrCat(R"({"vision_config": {"hidden_size": 1152}, "hidden_size": 7, "x": Infinity,
                "text_config": {"head_dim": 256, "attn_output_gate": true, "sliding_window": null,
                "layer_types": ["linear_attention", "full_attention"], )",
                   kLlama, "}}"));
  const Workload workload = Must(ReadWorkload(folder_.path(), options_));
  EXPECT_EQ(Describe(workload.items[2].query), "matmul 8x20480x4096 bf16 trans_b");
  EXPECT_THAT(workload.notes, ElementsAre("not modelled: 1 linear_attention layer",
                                          "not modelled: vision_config", HasSubstr("unverified")));
}

TEST_F(WorkloadTest, LatentAttentionAndExperts) {
  options_.tokens = {100};
  EXPECT_THAT(Problems(R"({"hidden_size": 700, "num_attention_heads": 10, "num_hidden_layers": 4,
          "head_dim": 64, "kv_lora_rank": 50, "q_lora_rank": 150, "qk_nope_head_dim": 12,
          "qk_rope_head_dim": 6, "v_head_dim": 14, "first_k_dense_replace": 1,
          "intermediate_size": 900, "moe_intermediate_size": 200, "n_routed_experts": 32,
          "num_experts_per_tok": 4, "n_shared_experts": 2, "vocab_size": 5000, "dtype": "float16"})"),
              UnorderedElementsAreArray(
                  {"matmul 100x150x700 f16 trans_b", "matmul 100x180x150 f16 trans_b",
                   "matmul 100x56x700 f16 trans_b", "matmul 100x260x50 f16 trans_b",
                   "matmul 100x700x140 f16 trans_b", "softmax 10x100x2048 f16",
                   "matmul 100x1800x700 f16 trans_b", "matmul 100x700x900 f16 trans_b",
                   "matmul 100x32x700 f16 trans_b", "softmax 100x32 f16",
                   "matmul 13x400x700 f16 trans_b", "matmul 13x700x200 f16 trans_b",
                   "matmul 100x800x700 f16 trans_b", "matmul 100x700x400 f16 trans_b",
                   "matmul 100x5000x700 f16 trans_b", "softmax 100x5000 f16"}));
}

TEST_F(WorkloadTest, Gpt2AndBertHaveBiasesAndNoGate) {
  EXPECT_THAT(
      Problems(R"({"n_embd": 64, "n_head": 4, "n_layer": 2, "n_inner": null, "vocab_size": 99})"),
      IsSupersetOf({"matmul 8x192x64 f32 bias", "matmul 8x256x64 f32 bias",
                    "matmul 8x64x256 f32 bias", "matmul 8x99x64 f32 trans_b"}));
  EXPECT_THAT(Problems(R"({"model_type": "bert", "hidden_size": 64, "num_attention_heads": 4,
      "num_hidden_layers": 2, "intermediate_size": 100, "max_position_embeddings": 50, "vocab_size": 99})"),
              IsSupersetOf({"matmul 8x100x64 f32 trans_b bias", "softmax 4x8x50 f32"}));
}

constexpr const char* kProfile =
    "Op Name,OP Type,Task Duration(us),Input Shapes,Input Data Types,Input Formats,Output "
    "Shapes,Output Data Types\n"
    R"(a,MatMulV2,1.5,"""3,5;7,5;7""",FLOAT;FLOAT;FLOAT,ND;ND;ND,"""3,7""",FLOAT
a,MatMulV2,2.5,"""3,5;7,5;7""",FLOAT;FLOAT;FLOAT,ND;ND;ND,"""3,7""",FLOAT
b,MatMulV3,1,"""5,3;5,7;""",DT_BF16;DT_BF16;DT_UNDEFINED,ND;ND;NULL,"""3,7""",DT_BF16
c,BatchMatMul,8,"""2,3,6;2,6,6""",FLOAT16;FLOAT16,ND;ND,"""2,3,6""",FLOAT16
d,MatMulV2,1,"""3,40;3,2,16,16""",FLOAT16;FLOAT16,ND;FRACTAL_NZ,"""3,32""",FLOAT16
MatMul_MemSet,MemSet,1,N/A,N/A,N/A,N/A,N/A
e,SoftmaxV2,1,"""2,3,9""",FLOAT16,NCL,"""2,3,9""",FLOAT16
f,MatMulV2,1,"""3,5;7,5""",DOUBLE;DOUBLE,ND;ND,"""3,7""",DOUBLE
)";

TEST_F(WorkloadTest, AProfileIsWeightedByTimeAndReportsWhatItCannotKnow) {
  EXPECT_THAT(Problems(kProfile),
              ElementsAre("matmul 3x7x5 f32 trans_b bias", "matmul 3x7x5 bf16 trans_a",
                          "matmul 3x6x6 f16 batch=2 trans_b", "matmul 3x6x6 f16 batch=2",
                          "matmul 3x32x40 f16 trans_b nz", "softmax 2x3x9 f16"));
  EXPECT_THAT(notes_, AllOf(Contains(HasSubstr("ambiguous: the transposition of 3x6x6")),
                            Contains(HasSubstr("\"DOUBLE\" is not supported (1 row, line 9)")),
                            Contains(HasSubstr("other than matmul and softmax (1 row, line 7)"))));
  EXPECT_EQ(Must(Read(kProfile)).items[0].weight, 4);
}

constexpr const char* kTunableOp = R"(Validator,PT_VERSION,2.9.1
GemmTunableOp_Half_TN,tn_9728_567_2560,Gemm_Rocblas_1,inf
GemmAndBiasTunableOp_BFloat16_NT,nt_30_20_10_ld_32_20_64,BLAS_PARAMS: { a: 1, b: 2 }
GemmStridedBatchedTunableOp_tf32_TN,tn_64_1_1_B_3_ld_1_1_1
ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_Half_TN,tn_1_1_1_rw_0_bias_None
)";

TEST_F(WorkloadTest, TunableOpIsColumnMajor) {
  EXPECT_THAT(Problems(kTunableOp), ElementsAre("matmul 567x9728x2560 f16 trans_b",
                                                "matmul 20x30x10 bf16 trans_a bias ldb=32 ldc=64",
                                                "matmul 1x64x1 f32 batch=3 trans_b"));
  EXPECT_THAT(notes_, Contains(HasSubstr("skipped: ScaledGemm")));
  EXPECT_TRUE(Must(Read(kTunableOp)).is_partial);
}

TEST_F(WorkloadTest, DamagedFilesAreRefusedOrRoundTrip) {
  std::mt19937 random(1);
  const std::vector<std::string> seeds = {kProfile, kTunableOp, absl::StrCat("{", kLlama, "}"),
                                          "m,n,k,shape,name\n1..9+2,\"2,3\",4,,x\n,,,3x4,y\n"};
  int accepted = 0;
  for (int i = 0; i < 2000; ++i) {
    std::string text = seeds[i % seeds.size()];
    const absl::string_view alphabet = "0123456789,;\"_-.x{[\n";
    text.replace(random() % text.size(), random() % 3, random() % 3,
                 alphabet[random() % alphabet.size()]);
    if (!Read(text).ok()) continue;
    ++accepted;
    const std::string once = Rewritten(text);
    ASSERT_EQ(Rewritten(once), once) << text;
  }
  EXPECT_GT(accepted, 300);
}

}  // namespace
}  // namespace tiletune::test
