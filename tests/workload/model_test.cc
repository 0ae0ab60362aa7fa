// Workloads from models and checkpoints. tests/python/test_model_shapes.py holds the same
// readers against transformers.
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/support/expect.h"
#include "tests/support/temp_dir.h"
#include "tiletune/describe.h"
#include "workload/workload.h"

namespace tiletune::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

constexpr const char* kSizes = R"("hidden_size": 64, "num_attention_heads": 4, "vocab_size": 1000,
    "num_hidden_layers": 2, "intermediate_size": 160, "torch_dtype": "float16")";

class ModelTest : public testing::Test {
 protected:
  static std::string Config(const std::string& type, const std::string& more = "") {
    return absl::StrCat(R"({"model_type": ")", type, "\", ", more, kSizes, "}");
  }

  absl::StatusOr<Workload> Read(const std::string& contents) {
    WriteFile(folder_ / "config.json", contents);
    return ReadWorkload(folder_.path(), options_);
  }

  std::vector<std::string> Problems(const std::string& contents) {
    const Workload workload = Must(Read(contents));
    notes_ = absl::StrJoin(workload.notes, "\n");
    std::vector<std::string> problems;
    problems.reserve(workload.items.size());
    for (const WorkItem& item : workload.items) problems.push_back(Describe(item.query));
    return problems;
  }

  // Writes a safetensors file without weights. Each tensor is a name, a type and a shape.
  void WriteTensors(const std::vector<std::array<const char*, 3>>& tensors) {
    std::string header = "{";
    for (const auto& [name, type, shape] : tensors) {
      absl::StrAppendFormat(&header, R"("%s": {"dtype": "%s", "shape": [%s]},)", name, type, shape);
    }
    header.back() = '}';
    WriteHeader(header);
  }

  void WriteHeader(const std::string& header) {
    const uint64_t size = header.size();
    WriteFile(folder_ / "model.safetensors",
              std::string(reinterpret_cast<const char*>(&size), sizeof size) + header);
  }

  TempDir folder_;
  WorkloadOptions options_ = {.tokens = {8}};
  std::string notes_;
};

// The expected files are model-labelled, from transformers' models or from the models' own code.
TEST_F(ModelTest, EachFixtureGivesItsExpectedMatmuls) {
  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TILETUNE_FIXTURES "/workloads")) {
    std::filesystem::path path = entry.path();
    if (absl::StrContains(path.filename().string(), ".expected")) continue;
    WorkloadOptions options = {.tokens = {1, 32}};
    if (path.stem() == "expert_parallel") {
      options = {.tokens = {32}, .tensor_parallel = 8, .expert_parallel = 8, .names = {"expert*"}};
    }
    const auto matmuls = [&](const std::string& file, const WorkloadOptions& given) {
      std::set<std::string> found;
      for (const WorkItem& item : Must(ReadWorkload(file, given)).items) {
        const v1::Matmul& p = item.query.problem().matmul();
        EXPECT_EQ(item.query.constraints().ByteSizeLong(), 0);
        if (p.m() > 0)
          found.insert(absl::StrFormat("%dx%dx%d %d %d %d", p.m(), p.n(), p.k(), p.batch(),
                                       p.dtype(), p.bias()));
      }
      return found;
    };
    EXPECT_EQ(matmuls(entry.path(), options), matmuls(path.replace_extension(".expected.csv"), {}))
        << entry;
    ++compared;
  }
  EXPECT_GT(compared, 25);
}

TEST_F(ModelTest, AnUnknownFamilySaysSoAndNamesTheExactSources) {
  EXPECT_EQ(Problems(Config("llama")), Problems(Config("llama_next")));
  Problems(Config("llama_next"));
  EXPECT_THAT(notes_,
              AllOf(HasSubstr("unverified: llama_next"), HasSubstr("tiletune.torch shapes")));
  Problems("// edited by hand\n" + Config(" Llama"));
  EXPECT_EQ(notes_, "assumed: the defaults of transformers for max_position_embeddings=2048");
  EXPECT_THAT(Read(R"({"_class_name": "FluxTransformer2DModel"})"), IsInvalid("diffusers"));
  EXPECT_THAT(Read("// The tuples hold m, n, k\nint x;\n"), IsInvalid("this is no workload"));
  EXPECT_THAT(Read(absl::StrReplaceAll(Config("llama"), {{"160", "\"wide\""}})),
              IsInvalid("intermediate_size has a value of the wrong type"));
}

TEST_F(ModelTest, OptionsCapFilterAndLayOutTheProblems) {
  options_ = {.tokens = {5, 7, 8}, .sampled = 2, .bucket_m = true, .names = {"LOG*", "attention"}};
  EXPECT_THAT(Problems(Config("gemma2", R"("sliding_window": 16, )")),
              ElementsAre("softmax 4x8x16 f16", "softmax 4x8x2048 f16",
                          "matmul 2x1000x64 f16 trans_b", "softmax 2x1000 f16"));
  options_ = {.tokens = {8},
              .trans_b = false,
              .b_format = v1::WEIGHT_FORMAT_NZ,
              .op = "matmul",
              .names = {"logits"}};
  EXPECT_THAT(Problems(Config("llama")), ElementsAre("matmul 8x1000x64 f16 nz"));
}

TEST_F(ModelTest, QuantisedLayersAreW8A8OneByOne) {
  const auto is_w8a8 = [](const char* sizes, const char* more) {
    return Contains(AllOf(HasSubstr(absl::StrCat(sizes, " i8")), HasSubstr(more)));
  };
  EXPECT_THAT(Problems(Config("llama", R"("quantize": "w8a8", )")),
              AllOf(is_w8a8("8x192x64", "channel"), Contains("matmul 8x1000x64 f16 trans_b")));
  const std::string groups = R"("quantization_config": {"ignore": ["re:.*layers\\.\\d\\.mlp.down"],
      "config_groups": {"group_0": {"targets": ["Linear"], "weights": {"num_bits": 8, "type": "int"},
      "input_activations": {"num_bits": 8, "type": "int", "strategy": "token"}}}}, )";
  EXPECT_THAT(Problems(Config("llama", groups)),
              AllOf(is_w8a8("8x320x64", "token"), Contains("matmul 8x64x160 f16 trans_b")));
  Problems(Config("llama", absl::StrReplaceAll(groups, {{R"({"num_bits": 8, "type": "int"})",
                                                         R"({"num_bits": 4})"}})));
  EXPECT_THAT(notes_, HasSubstr("which is not W8A8"));

  WriteFile(folder_ / "quant_model_description.json",
            R"({"model.layers.0.mlp.down_proj.weight": "W8A8_DYNAMIC",
                "model.layers.1.mlp.down_proj.weight": "FLOAT",
                "model.layers.1.self_attn.o_proj.weight": "W8A8",
                "model.layers.1.self_attn.o_proj.quant_bias": "W8A8"})");
  const auto described = AllOf(is_w8a8("8x64x160", "token"), is_w8a8("8x64x64", "bias"),
                               Contains("matmul 8x64x160 f16 trans_b"));
  EXPECT_THAT(Problems(Config("llama")), described);
  WriteTensors({{"model.layers.0.mlp.down_proj.weight", "I8", "64,160"},
                {"model.layers.0.mlp.down_proj.weight_scale", "F32", "64,1"},
                {"model.layers.1.mlp.down_proj.weight", "F16", "64,160"},
                {"model.layers.1.self_attn.o_proj.weight", "I8", "64,64"}});
  EXPECT_THAT(Problems(Config("llama")), AllOf(described, Not(Contains(HasSubstr("8x192x64")))));
}

TEST_F(ModelTest, ACheckpointTellsEmbeddingsAndConvolutionsApartAndRefusesDamage) {
  options_.op = "matmul";
  WriteTensors({{"embed_tokens.weight", "F16", "1000,64"},
                {"embed_positions.weight", "F16", "77,64"},
                {"conv1.weight", "F16", "64,80,3"},
                {"layers.0.fc1.weight", "F16", "96,64"},
                {"layers.0.fc1.bias", "F16", "96"}});
  EXPECT_THAT(Problems(Config("new", R"("architectures": ["NewForCausalLM"], )")),
              ElementsAre("matmul 8x1000x64 f16 trans_b", "matmul 8x96x64 f16 trans_b bias"));
  EXPECT_THAT(notes_, HasSubstr("convolutions"));
  WriteFile(folder_ / "model.safetensors", ReadFile(folder_ / "model.safetensors").substr(0, 30));
  EXPECT_THAT(Read(Config("new")), IsInvalid("ends inside its header"));
  WriteFile(folder_ / "model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(Read(Config("new")), IsInvalid("Git LFS"));
}

TEST_F(ModelTest, ACheckpointWithVeryManyHeadsIsRead) {
  std::string header = R"({"__metadata__": {"shape": ["any"]})";
  for (int i = 0; i < 200000; ++i) {
    absl::StrAppend(&header, ",\"", i, R"(.lm_head.weight": {"dtype": "F16", "shape": [99, 8]})");
  }
  WriteHeader(header + R"(, "z.lm_head.bias": {"dtype": "F16", "shape": [99]}})");
  EXPECT_THAT(Problems("{}"), Contains("matmul 8x99x8 f16 trans_b bias"));
}

TEST_F(ModelTest, AHeaderThatWouldFillTheMemoryOrIsMalformedIsRefused) {
  for (const auto& [header, message] : std::vector<std::pair<std::string, std::string>>{
           {R"({"w": {"dtype": "F16", "shape": [)" + absl::StrJoin(std::vector(33, 1), ",") + "]}}",
            "w has more than 32 dimensions"},
           {"{\"" + std::string(2000, 'w') + "\": {}}", "a name of more than 1024 bytes"},
           {R"({"__metadata__": )" + std::string(100000, '['), "nested deeper"},
           {R"({"w": {"dtype": "F16", "shape": [-1]}})", "w has no valid dtype and shape"},
           {R"({"w": {"dtype": "F16", "shape": [[1]]}})", "w has no valid"},
           {R"({"v": {"dtype": "F16", "shape": []}, "w": {"dtype": "F16"}})", "w has no valid"},
           {R"({"w": 1})", "w has no valid"},
           {"[]", "no JSON object"},
           {R"({"w": )", "bad JSON"}}) {
    WriteHeader(header);
    EXPECT_THAT(Read("{}"), IsInvalid(message));
  }
}

TEST_F(ModelTest, AConfigurationIsLimitedByItsSizeAndNotByItsLines) {
  const auto padded = [](size_t bytes) {
    return Config("llama", R"("id2label": ")" + std::string(bytes, 'x') + "\", ");
  };
  EXPECT_EQ(Problems("\xEF\xBB\xBF# mine\n" + padded(3 << 20)), Problems(Config("llama")));
  EXPECT_THAT(Read(padded(16 << 20)), FailsWith(absl::StatusCode::kResourceExhausted, "16 MiB"));
  std::string zeros(8'000'000, ',');
  for (size_t i = 0; i < zeros.size(); i += 2) zeros[i] = '0';
  EXPECT_THAT(Read("{\"a\": [" + zeros + "]}"),
              FailsWith(absl::StatusCode::kResourceExhausted, "4000000 keys and values"));
  WriteTensors({{"fc1.weight", "F16", "96,64"}});
  EXPECT_TRUE(Read("\xEF\xBB\xBF" + Config("llama")).ok());
}

TEST_F(ModelTest, AFolderWithoutAModelSaysWhatIsNotRead) {
  WriteFile(folder_ / "model.gguf", "GGUF");
  EXPECT_THAT(ReadWorkload(folder_.path(), options_), IsInvalid("GGUF"));
}

TEST_F(ModelTest, WhatAServerMayDoOtherwiseIsNoted) {
  Problems(Config("llama", R"("quantize": "w8a8", )"));
  EXPECT_THAT(notes_, AllOf(HasSubstr("--b-format nz"), Not(HasSubstr("every layer sees"))));
  options_.trans_b = false;
  Problems(Config("llama", R"("quantize": "w8a8", )"));
  EXPECT_THAT(notes_, Not(HasSubstr("--b-format nz")));
  Problems(R"({"model_type": "whisper"})");
  EXPECT_THAT(notes_, HasSubstr("every layer sees --tokens"));
  WriteTensors({{"pooler.dense.weight", "F16", "64,64"}});
  Problems(Config("bert"));
  EXPECT_THAT(notes_, HasSubstr("every layer sees --tokens"));
}

TEST_F(ModelTest, ACheckpointNamesEveryMatrixThatItLeavesOut) {
  options_.op = "matmul";
  WriteFile(folder_ / "quant_model_description.json", R"({"layers.0.fc1.weight": "W4A8_DYNAMIC"})");
  WriteTensors({{"layers.0.fc1.weight", "I8", "48,64"},
                {"layers.0.moe.input_linear.weight", "F16", "4,96,64"},
                {"layers.0.ffn.experts.mlp.v1", "F16", "384,64"},
                {"lm_head.weight", "F16", "32,64"}});
  EXPECT_THAT(
      Problems(Config("new", R"("architectures": ["NewForCTC"], )")),
      testing::UnorderedElementsAre("matmul 2x96x64 f16 trans_b", "matmul 8x32x64 f16 trans_b"));
  EXPECT_THAT(notes_,
              AllOf(HasSubstr("fc1.weight, whose weights are packed"), HasSubstr("mlp.v1")));
  Problems(Config("new", R"("architectures": ["NewModel"], )"));
  EXPECT_THAT(notes_, HasSubstr("lm_head, a head that"));
  std::filesystem::rename(folder_ / "model.safetensors",
                          folder_ / "model-00001-of-00002.safetensors");
  EXPECT_THAT(Read(Config("new")), IsInvalid("one of 2 shards"));
}

TEST_F(ModelTest, ACheckpointIsDividedInWholeHeads) {
  options_.tensor_parallel = 8;
  WriteTensors({{"layers.0.self_attn.q_proj.weight", "F16", "96,64"}});
  EXPECT_THAT(Read(absl::StrReplaceAll(Config("llama", R"("head_dim": 16, )"), {{": 4,", ": 6,"}})),
              IsInvalid("--tp 8 does not divide num_attention_heads"));
}

TEST_F(ModelTest, AnIgnoredNameIsMatchedInItsOwnSpellingOrNoted) {
  const std::string groups = R"("quantization_config": {"ignore": ["re:.*qkv_proj", "re:.*odd"],
      "config_groups": {"group_0": {"targets": ["Linear"], "weights": {"num_bits": 8},
      "input_activations": {"num_bits": 8}}}}, )";
  EXPECT_THAT(Problems(Config("phi3", groups)), Contains("matmul 8x192x64 f16 trans_b"));
  EXPECT_THAT(notes_, HasSubstr("1 of quantization_config's names, such as re:.*odd"));
}

TEST_F(ModelTest, WhatAListLeavesOpenIsNoted) {
  EXPECT_THAT(Problems("M,N,K,splitK,us\n8,96,64,4,3.1\n"), IsSupersetOf({"matmul 8x96x64 f32"}));
  EXPECT_THAT(notes_, AllOf(HasSubstr("f32 and an untransposed B"),
                            HasSubstr("splitK, as another tuner's result")));
  Problems("m,n,k,max_cores,us\n8,96,64,4,3.1\n");
  EXPECT_THAT(notes_, HasSubstr("max_cores is a constraint"));
}

}  // namespace
}  // namespace tiletune::test
