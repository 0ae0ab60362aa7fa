#include "kernels/ascend/stock/bank_key.h"

#include <bit>
#include <cstring>
#include <string>

#include "base/arithmetic.h"

namespace tiletune {
namespace {

template <typename T>
void Pack(std::string& bytes, std::initializer_list<T> values) {
  static_assert(std::endian::native == std::endian::little);
  for (const T& value : values) bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace

std::string BankKey::Bytes() const {
  std::string bytes;
  Pack<int64_t>(bytes, {m, k, n, 1, 1, 1, 1, 1, 1, 1, 1});
  const float doubled = doubles_ub ? 1 : 0;
  Pack<float>(bytes, {0, doubled, doubled, 0});
  for (const int64_t code : {a_dtype, b_dtype, out_dtype, a_format, b_format, out_format})
    Pack<int32_t>(bytes, {static_cast<int32_t>(code)});
  Pack<bool>(bytes, {trans_a, trans_b, bias, per_channel, m_aligned, k_aligned, n_aligned});
  Pack<uint64_t>(bytes, {0, 0, 0, 0, 0, 0});
  return bytes;
}

BankKey BankKey::Of(const v1::Matmul& matmul) {
  const auto code = [](v1::Dtype dtype) {
    return dtype == v1::DTYPE_F32 ? kF32 : dtype == v1::DTYPE_I8 ? kI8 : kF16;
  };
  // Sizes are rounded up to whole fractals: 16 along M and N, and 32 bytes along K.
  constexpr int64_t kFractal = 16;
  const int64_t input = code(matmul.dtype());
  BankKey key = {.m = RoundUp(matmul.m(), kFractal),
                 .k = RoundUp(matmul.k(), input == kF32  ? 8
                                          : input == kI8 ? 32
                                                         : 16),
                 .n = RoundUp(matmul.n(), kFractal),
                 .a_dtype = input,
                 .b_dtype = input,
                 .out_dtype = code(matmul.out_dtype()),
                 .a_format = kNd,
                 .b_format = matmul.b_format() == v1::WEIGHT_FORMAT_NZ ? kNz : kNd,
                 .out_format = kNd,
                 .trans_a = matmul.trans_a(),
                 .trans_b = matmul.trans_b(),
                 .bias = matmul.bias() && (input != kI8 || matmul.bias_dtype() == v1::DTYPE_I32),
                 .per_channel = matmul.has_scales()};
  key.m_aligned = key.m == matmul.m();
  key.k_aligned = key.k == matmul.k();
  key.n_aligned = key.n == matmul.n();
  return key;
}

uint32_t BankKey::Id() const {
  const std::string bytes = Bytes();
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
  if (a_dtype == kI8) {
    matmul.set_dtype(v1::DTYPE_I8);
    matmul.set_scales(v1::SCALES_CHANNEL);
    if (bias) matmul.set_bias_dtype(v1::DTYPE_I32);
  }
  if (b_format == kNz) matmul.set_b_format(v1::WEIGHT_FORMAT_NZ);
  return matmul;
}

}  // namespace tiletune
