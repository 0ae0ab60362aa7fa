#include "kernels/ascend/stock/matmul_v3/bank_entry.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/json.h"
#include "base/arithmetic.h"
#include "base/status_macros.h"
#include "google/protobuf/struct.pb.h"

namespace tiletune {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

// The vendor's codes for the types and layouts in a bank's key.
constexpr int64_t kF32 = 0;
constexpr int64_t kF16 = 1;
constexpr int64_t kNd = 2;
constexpr int64_t kNz = 29;

// MatMulV3 rounds the sizes in a key up to this, except K in f32.
constexpr int64_t kSizeUnit = 16;

constexpr auto kKeyNumbers = std::to_array({
    std::pair("m", &BankKey::m),
    {"k", &BankKey::k},
    {"n", &BankKey::n},
    {"a_dtype", &BankKey::a_dtype},
    {"b_dtype", &BankKey::b_dtype},
    {"out_dtype", &BankKey::out_dtype},
    {"a_format", &BankKey::a_format},
    {"b_format", &BankKey::b_format},
    {"out_format", &BankKey::out_format},
});

constexpr auto kKeyFlags = std::to_array({
    std::pair("trans_a_flag", &BankKey::trans_a),
    {"trans_b_flag", &BankKey::trans_b},
    {"bias_flag", &BankKey::bias},
    {"m_align_flag", &BankKey::m_aligned},
    {"k_align_flag", &BankKey::k_aligned},
    {"n_align_flag", &BankKey::n_aligned},
});

// The fields of an entry's knowledge, in the order in which the vendor's files have them.
constexpr auto kKnowledge = std::to_array({
    std::pair("usedCoreNum", &BankKnowledge::used_cores),
    {"singleCoreM", &BankKnowledge::single_core_m},
    {"singleCoreN", &BankKnowledge::single_core_n},
    {"singleCoreK", &BankKnowledge::single_core_k},
    {"baseM", &BankKnowledge::base_m},
    {"baseN", &BankKnowledge::base_n},
    {"baseK", &BankKnowledge::base_k},
    {"depthA1", &BankKnowledge::depth_a1},
    {"depthB1", &BankKnowledge::depth_b1},
    {"stepM", &BankKnowledge::step_m},
    {"stepN", &BankKnowledge::step_n},
    {"iterateOrder", &BankKnowledge::iterate_order},
    {"stepKa", &BankKnowledge::step_ka},
    {"stepKb", &BankKnowledge::step_kb},
    {"dbL0A", &BankKnowledge::db_l0a},
    {"dbL0B", &BankKnowledge::db_l0b},
    {"dbL0C", &BankKnowledge::db_l0c},
    {"l2MTileCnt", &BankKnowledge::groups_m},
    {"l2NTileCnt", &BankKnowledge::groups_n},
    {"l2MTileBlock", &BankKnowledge::group_m},
    {"l2NTileBlock", &BankKnowledge::group_n},
    {"l2IterateOrder", &BankKnowledge::group_order},
    {"tilingEnable", &BankKnowledge::tiling_enable},
});

absl::Status RefuseUnless(std::initializer_list<std::pair<bool, const char*>> rules) {
  for (const auto& [holds, what] : rules) {
    if (!holds) return absl::InvalidArgumentError(absl::StrCat(kStockKernel, " ", what));
  }
  return absl::OkStatus();
}

template <typename T>
void Pack(std::string& bytes, std::initializer_list<T> values) {
  static_assert(std::endian::native == std::endian::little);
  for (const T& value : values) bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

// A key as MatMulV3's own packed struct of 183 bytes, which is what an entry's id hashes.
std::string Pack(const BankKey& key) {
  std::string bytes;
  Pack<int64_t>(bytes, {key.m, key.k, key.n, 1, 1, 1, 1, 1, 1, 1, 1});
  Pack<float>(bytes, {0, 1, 1, 0});
  for (const int64_t code :
       {key.a_dtype, key.b_dtype, key.out_dtype, key.a_format, key.b_format, key.out_format}) {
    Pack<int32_t>(bytes, {static_cast<int32_t>(code)});
  }
  Pack<bool>(bytes, {key.trans_a, key.trans_b, key.bias, false, key.m_aligned, key.k_aligned,
                     key.n_aligned});
  Pack<uint64_t>(bytes, {0, 0, 0, 0, 0, 0});
  return bytes;
}

const Value& FieldOf(const Struct& object, const char* name) {
  const auto found = object.fields().find(name);
  return found == object.fields().end() ? Value::default_instance() : found->second;
}

absl::StatusOr<int32_t> ReadCount(const Struct& object, const char* name) {
  const Value& value = FieldOf(object, name);
  const double number = value.number_value();
  if (value.has_number_value() && number >= 0 && number <= INT32_MAX &&
      number == std::floor(number)) {
    return static_cast<int32_t>(number);
  }
  return absl::InvalidArgumentError(absl::StrCat(name, " is missing or no whole number"));
}

absl::StatusOr<BankEntry> ReadEntry(const Struct& line) {
  if (FieldOf(line, "op").string_value() != kStockKernel) {
    return absl::InvalidArgumentError(absl::StrCat("op is not ", kStockKernel));
  }
  const Struct& info = FieldOf(line, "info_dict").struct_value();
  BankEntry entry;
  for (const auto& [name, field] : kKeyNumbers) {
    TT_ASSIGN_OR_RETURN(entry.key.*field, ReadCount(info, name));
  }
  for (const auto& [name, field] : kKeyFlags) {
    const Value& flag = FieldOf(info, name);
    entry.key.*field = flag.bool_value() || flag.number_value() != 0;
  }
  for (const auto& [name, value] : info.fields()) {
    if (name.starts_with("batch_") && value.number_value() != 1) {
      return absl::InvalidArgumentError("the entry is for a batch");
    }
  }
  for (const auto& [name, field] : kKnowledge) {
    TT_ASSIGN_OR_RETURN(entry.knowledge.*field,
                        ReadCount(FieldOf(line, "knowledge").struct_value(), name));
  }
  return entry;
}

}  // namespace

v1::Tiling NoEntry() {
  v1::Tiling tiling;
  tiling.mutable_matmul()->mutable_ascend()->set_no_entry(true);
  return tiling;
}

absl::Status RequireBankKey(const v1::Problem& problem) {
  const v1::Matmul& matmul = problem.matmul();
  return RefuseUnless(
      {{problem.has_matmul(), "has no softmax"},
       {matmul.batch() == 1, "has no batch"},
       {matmul.dtype() != v1::DTYPE_I8, "has no i8"},
       {matmul.activation() <= v1::ACTIVATION_NONE, "has no activation"},
       {!matmul.has_lda() && !matmul.has_ldb() && !matmul.has_ldc(), "has no leading dimensions"},
       {std::max({matmul.m(), matmul.n(), matmul.k()}) <= INT32_MAX - kSizeUnit,
        "has no size above 2147483631"}});
}

absl::Status RequireStockTunable(const v1::Problem& problem) {
  TT_RETURN_IF_ERROR(RequireBankKey(problem));
  const v1::Matmul& matmul = problem.matmul();
  return RefuseUnless(
      {{matmul.b_format() != v1::WEIGHT_FORMAT_NZ, "cannot be tuned for NZ weights"},
       {matmul.out_dtype() == matmul.dtype(),
        "cannot be tuned for an output of another type than the inputs"},
       // MatMulV3 takes K from the entry, and not from its operands.
       {BankKey::Of(matmul).k_aligned,
        "cannot be tuned unless K is a multiple of 16 (8 in f32), since the entry would be wrong "
        "for the other values of K that share its key"}});
}

BankKey BankKey::Of(const v1::Matmul& matmul) {
  const auto code = [](v1::Dtype dtype) { return dtype == v1::DTYPE_F32 ? kF32 : kF16; };
  BankKey key = {.m = RoundUp(matmul.m(), kSizeUnit),
                 .k = RoundUp(matmul.k(), matmul.dtype() == v1::DTYPE_F32 ? 8 : kSizeUnit),
                 .n = RoundUp(matmul.n(), kSizeUnit),
                 .a_dtype = code(matmul.dtype()),
                 .b_dtype = code(matmul.dtype()),
                 .out_dtype = code(matmul.out_dtype()),
                 .a_format = kNd,
                 .b_format = matmul.b_format() == v1::WEIGHT_FORMAT_NZ ? kNz : kNd,
                 .out_format = kNd,
                 .trans_a = matmul.trans_a(),
                 .trans_b = matmul.trans_b(),
                 .bias = matmul.bias()};
  key.m_aligned = key.m == matmul.m();
  key.k_aligned = key.k == matmul.k();
  key.n_aligned = key.n == matmul.n();
  return key;
}

uint32_t BankKey::Id() const {
  const std::string bytes = Pack(*this);
  uint32_t hash = 271828;
  uint32_t word = 0;
  const auto mix = [&] { hash ^= word + 0x9e3779b9 + (hash << 6) + (hash >> 2); };
  for (size_t at = 0; at + sizeof(word) <= bytes.size(); at += sizeof(word)) {
    std::memcpy(&word, &bytes[at], sizeof(word));
    mix();
  }
  // In place of the key's last three bytes, which fill no word, the vendor's hash takes its first
  // three.
  for (const int at : {2, 1, 0}) word = word << 8 | static_cast<uint8_t>(bytes[at]);
  mix();
  hash ^= static_cast<uint32_t>(bytes.size());
  return hash ^ (hash >> 16);
}

v1::Matmul BankKey::Problem() const {
  // A key does not tell f16 from bf16. bf16 stands for both, since its bias takes more room.
  const auto type = [](int64_t code) { return code == kF32 ? v1::DTYPE_F32 : v1::DTYPE_BF16; };
  v1::Matmul matmul;
  matmul.set_m(static_cast<int32_t>(m));
  matmul.set_n(static_cast<int32_t>(n));
  matmul.set_k(static_cast<int32_t>(k));
  matmul.set_batch(1);
  matmul.set_dtype(type(a_dtype));
  matmul.set_out_dtype(type(out_dtype));
  matmul.set_trans_a(trans_a);
  matmul.set_trans_b(trans_b);
  matmul.set_bias(bias);
  if (bias) matmul.set_bias_dtype(v1::DTYPE_F32);
  if (b_format == kNz) matmul.set_b_format(v1::WEIGHT_FORMAT_NZ);
  return matmul;
}

BankKnowledge BankKnowledge::Of(const BankKey& key, const v1::MatmulTiling& tiling) {
  const v1::AscendMatmulTiling& ascend = tiling.ascend();
  const bool splits = tiling.schedule() == v1::SCHEDULE_SPLIT_K;
  // How many groups an axis has, and how many blocks are in each. The split-K template reads
  // neither number.
  const auto groups = [&](int64_t extent, int64_t block, int64_t wanted) {
    const int64_t blocks = splits ? 1 : CeilDiv(extent, block);
    const int64_t size = wanted > 0 ? std::min(wanted, blocks) : blocks;
    return std::pair(static_cast<int32_t>(CeilDiv(blocks, size)), static_cast<int32_t>(size));
  };
  const auto [groups_m, group_m] = groups(key.m, tiling.single_core_m(), tiling.group_m());
  const auto [groups_n, group_n] = groups(key.n, tiling.single_core_n(), ascend.group_n());
  return {.used_cores = tiling.used_cores(),
          .single_core_m = tiling.single_core_m(),
          .single_core_n = tiling.single_core_n(),
          .single_core_k = tiling.single_core_k(),
          .base_m = tiling.base_m(),
          .base_n = tiling.base_n(),
          .base_k = tiling.base_k(),
          .depth_a1 = ascend.depth_a1(),
          .depth_b1 = ascend.depth_b1(),
          .step_m = ascend.step_m(),
          .step_n = ascend.step_n(),
          .iterate_order = tiling.traversal() == v1::TRAVERSAL_M_FIRST ? 0 : 1,
          .step_ka = ascend.step_ka(),
          .step_kb = ascend.step_kb(),
          .db_l0a = tiling.double_buffer() ? 2 : 1,
          .db_l0b = tiling.double_buffer() ? 2 : 1,
          .db_l0c = ascend.double_buffer_l0c() ? 2 : 1,
          .groups_m = groups_m,
          .groups_n = groups_n,
          .group_m = group_m,
          .group_n = group_n,
          .group_order = ascend.group_order(),
          .tiling_enable = splits ? kMultiCoreSplitK : kBase};
}

std::optional<v1::MatmulTiling> BankKnowledge::Tiling() const {
  if (tiling_enable != kBase && tiling_enable != kMultiCoreSplitK) return std::nullopt;
  v1::MatmulTiling tiling;
  tiling.set_schedule(tiling_enable == kBase ? v1::SCHEDULE_ROUND_ROBIN : v1::SCHEDULE_SPLIT_K);
  tiling.set_used_cores(used_cores);
  tiling.set_single_core_m(single_core_m);
  tiling.set_single_core_n(single_core_n);
  tiling.set_single_core_k(single_core_k);
  tiling.set_base_m(base_m);
  tiling.set_base_n(base_n);
  tiling.set_base_k(base_k);
  tiling.set_traversal(iterate_order == 0 ? v1::TRAVERSAL_M_FIRST : v1::TRAVERSAL_N_FIRST);
  tiling.set_double_buffer(db_l0a == 2 && db_l0b == 2);
  v1::AscendMatmulTiling& ascend = *tiling.mutable_ascend();
  ascend.set_template_(v1::ASCEND_TEMPLATE_MDL);
  ascend.set_step_m(step_m);
  ascend.set_step_n(step_n);
  ascend.set_step_ka(step_ka);
  ascend.set_step_kb(step_kb);
  ascend.set_depth_a1(depth_a1);
  ascend.set_depth_b1(depth_b1);
  ascend.set_double_buffer_l0c(db_l0c == 2);
  if (tiling_enable == kBase) {
    if (groups_m > 1) tiling.set_group_m(group_m);
    if (groups_n > 1 && group_n > 0) ascend.set_group_n(group_n);
    if (group_order > 0) ascend.set_group_order(group_order);
  }
  return tiling;
}

std::string BankEntry::ToLine() const {
  std::map<std::string, std::string> info = {{"l1_fused_num", "0.0"},
                                             {"aub_double_num", "1.0"},
                                             {"bub_double_num", "1.0"},
                                             {"fused_double_operand_num", "0.0"},
                                             {"reserved_bool", "false"}};
  for (int i = 1; i <= 4; ++i) {
    for (const char* operand : {"batch_a", "batch_b"}) info[absl::StrCat(operand, i)] = "1";
  }
  for (int i = 1; i <= 6; ++i) info[absl::StrCat("reserved_params", i)] = "0";
  for (const auto& [name, field] : kKeyNumbers) info[name] = absl::StrCat(key.*field);
  for (const auto& [name, field] : kKeyFlags) info[name] = key.*field ? "true" : "false";
  const auto add_info = [](std::string* out, const auto& item) {
    absl::StrAppend(out, "\"", item.first, "\":", item.second);
  };
  const auto add_knowledge = [&](std::string* out, const auto& item) {
    absl::StrAppend(out, "\"", item.first, "\":", knowledge.*item.second);
  };
  return absl::StrCat(R"({"id":)", key.Id(), R"(,"info_dict":{)",
                      absl::StrJoin(info, ",", add_info), R"(},"knowledge":{)",
                      absl::StrJoin(kKnowledge, ",", add_knowledge), R"(},"op":")", kStockKernel,
                      R"(","version":0})");
}

absl::StatusOr<BankLine> BankLine::Parse(absl::string_view line) {
  Struct object;
  TT_RETURN_IF_ERROR(ParseJson(line, object));
  BankLine parsed = {.entry = ReadEntry(object)};
  if (const Value& id = FieldOf(object, "id"); id.has_number_value()) parsed.id = id.number_value();
  return parsed;
}

std::string BankFileName(const std::string& soc, int cube_cores) {
  return absl::StrCat(soc, "/unified_bank/", soc, "_", cube_cores, "_AiCore_", kStockKernel,
                      "_runtime_kb.json");
}

}  // namespace tiletune
