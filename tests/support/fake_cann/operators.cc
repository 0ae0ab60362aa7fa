#include "tests/support/fake_cann/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "tests/support/fake_cann/bank.h"

namespace tiletune::fake {
namespace {

constexpr int kInvalidParameter = 161002;
constexpr int64_t kCores = 4;

// What an operator does with a product.
struct Work {
  int64_t cores = 2;
  int64_t block_m = 64, block_n = 32, block_k = 0;
  int64_t base_m = 64, base_n = 32, base_k = 48;
  int64_t buffers = 2;
  int64_t depth = 0;  // How much of K is summed.
  // The part of C that is written, and of each block's rows and columns.
  int64_t most_blocks = INT64_MAX, most_rows = INT64_MAX, most_columns = INT64_MAX;
  bool is_valid = true;
};

int64_t DepthOf(const Product& p) { return p.a->columns(); }

const Fields* FindEntry(const std::string& op, const Product& p) {
  static std::map<std::string, Bank> banks;
  const Bank& bank = banks.try_emplace(op, op).first->second;
  // "nz_undoubled" makes MatMulV2 spell the key of NZ weights as an older tiler does.
  const float doubled = op == "MatMulV2" && p.b->nz && Setting("nz_undoubled") > 0 ? 0 : 1;
  const bool quantised = p.channel_scales != nullptr;
  const int32_t type = p.a->type == kBf16 ? kF16 : p.a->type;
  const auto bf16_code = static_cast<int32_t>(std::max(Setting("bf16_code"), 1.0));
  const int64_t k = RoundUp(DepthOf(p), type == kF32 ? 8 : quantised ? 32 : 16);
  const Fields* found =
      bank.Find({.m = RoundUp(p.c->rows(), 16),
                 .k = k,
                 .n = RoundUp(p.c->columns(), 16),
                 .fusion = {0, doubled, doubled, 0},
                 .dtypes = {type, type,
                            p.c->type != kBf16 ? p.c->type
                            : quantised        ? bf16_code
                                               : kF16},
                 .formats = {2, p.b->nz ? 29 : 2, 2},
                 .trans_a = p.a->transposed(),
                 .trans_b = p.b->transposed(),
                 .bias = p.bias != nullptr && (!quantised || p.bias->type == kI32),
                 .reserved = quantised,
                 .m_aligned = p.c->rows() % 16 == 0,
                 .k_aligned = k == DepthOf(p),
                 .n_aligned = p.c->columns() % 16 == 0});
  return p.c->count() > 1 ? nullptr : found;
}

Work WorkOfMatMulV3(const Product& p, const Fields& t) {
  Work work = {.cores = t.at("usedCoreNum"),
               .block_m = t.at("singleCoreM"),
               .block_n = t.at("singleCoreN"),
               .block_k = t.at("singleCoreK"),
               .base_m = t.at("baseM"),
               .base_n = t.at("baseN"),
               .base_k = t.at("baseK"),
               .buffers = t.at("dbL0A"),
               .depth = DepthOf(p)};
  const int64_t blocks_m = CeilDiv(p.c->rows(), work.block_m);
  const int64_t blocks_n = CeilDiv(p.c->columns(), work.block_n);
  const int64_t slices = CeilDiv(DepthOf(p), work.block_k);
  if (t.at("tilingEnable") == 3) {
    if (work.cores < 2 || work.cores > slices) work.most_blocks = 0;
    return work;
  }
  // The other templates give a block one base tile, whatever its own size.
  work.most_rows = work.base_m;
  work.most_columns = work.base_n;
  if (t.at("tilingEnable") == 0) work.depth = work.block_k;
  work.is_valid = (t.at("l2MTileCnt") - 1) * t.at("l2MTileBlock") < blocks_m &&
                  (t.at("l2NTileCnt") - 1) * t.at("l2NTileBlock") < blocks_n &&
                  (t.at("tilingEnable") != 4 || blocks_m * blocks_n * slices == work.cores);
  return work;
}

// Each core takes one block, so any beyond the cores stay unwritten.
Work WorkOfGemmEntry(const Product& p, const Fields& t) {
  Work work = {.cores = kCores,
               .block_k = DepthOf(p),
               .base_m = 16 * t.at("m_l0"),
               .base_n = 16 * t.at("n_l0"),
               .base_k = (p.a->type == kI8 ? 32 : 16) * t.at("k_l0"),
               .depth = DepthOf(p),
               .most_blocks = kCores};
  const int64_t m = p.c->rows();
  const int64_t n = p.c->columns();
  work.block_m =
      RoundUp(CeilDiv(m, t.at("m_dim")), p.a->transposed() && m >= work.base_m ? work.base_m : 16);
  work.block_n =
      RoundUp(CeilDiv(n, t.at("n_dim")), !p.b->transposed() && n >= work.base_n ? work.base_n : 16);
  return work;
}

Work WorkOf(const Product& p) {
  const bool quantised = p.channel_scales != nullptr;
  const bool is_v3 = !quantised && DepthOf(p) >= 64;
  const Fields* entry = FindEntry(quantised ? "QuantBatchMatmulV3"
                                  : is_v3   ? "MatMulV3"
                                            : "MatMulV2",
                                  p);
  if (entry == nullptr || (quantised && p.c->rows() > 256))
    return {.block_k = DepthOf(p), .depth = DepthOf(p)};
  Work work = is_v3 ? WorkOfMatMulV3(p, *entry) : WorkOfGemmEntry(p, *entry);
  if (static_cast<double>(work.base_k) == Setting("bad_base_k")) --work.depth;
  return work;
}

// The rows of A or the columns of B. Test operands repeat a few, and each is multiplied only once.
struct Lines {
  Lines(const Tensor& tensor, int64_t item, bool rows, int64_t depth) {
    std::map<std::vector<float>, size_t> seen;
    std::vector<float> line(RoundUp(depth, 8));
    for (int64_t i = 0; i < (rows ? tensor.rows() : tensor.columns()); ++i) {
      for (int64_t k = 0; k < depth; ++k)
        line[k] = rows ? tensor.At(item, i, k) : tensor.At(item, k, i);
      const auto [place, is_new] = seen.try_emplace(line, distinct.size());
      if (is_new) distinct.push_back(line);
      index.push_back(place->second);
    }
  }

  std::vector<std::vector<float>> distinct;
  std::vector<size_t> index;
};

double Dot(const std::vector<float>& a, const std::vector<float>& b) {
  std::array<double, 8> sums{};
  for (size_t k = 0; k < a.size(); k += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += double{a[k + i]} * b[k + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double Finish(const Product& p, double sum, int64_t row, int64_t column) {
  const double bias = p.bias == nullptr ? 0 : p.bias->At(0, 0, column);
  if (p.channel_scales == nullptr) return sum + bias;
  const double scale = double{p.channel_scales->At(0, 0, column)} *
                       (p.token_scales == nullptr ? 1 : p.token_scales->At(0, 0, row));
  return p.bias != nullptr && p.bias->type == kI32 ? (sum + bias) * scale : sum * scale + bias;
}

void Multiply(const Product& p, const Work& work, int64_t item) {
  const Lines a(*p.a, item, true, work.depth);
  const Lines b(*p.b, item, false, work.depth);
  std::vector<double> sums;
  for (const std::vector<float>& row : a.distinct) {
    for (const std::vector<float>& column : b.distinct) sums.push_back(Dot(row, column));
  }
  const int64_t blocks_m = CeilDiv(p.c->rows(), work.block_m);
  for (int64_t row = 0; row < p.c->rows(); ++row) {
    for (int64_t column = 0; column < p.c->columns(); ++column) {
      if (row % work.block_m >= work.most_rows || column % work.block_n >= work.most_columns ||
          row / work.block_m + column / work.block_n * blocks_m >= work.most_blocks) {
        continue;
      }
      p.c->Set(item, row, column,
               Finish(p, sums[a.index[row] * b.distinct.size() + b.index[column]], row, column));
    }
  }
}

double MicrosecondsOf(const Product& p, const Work& work) {
  const int64_t blocks = p.c->count() * CeilDiv(p.c->rows(), work.block_m) *
                         CeilDiv(p.c->columns(), work.block_n) * CeilDiv(DepthOf(p), work.block_k);
  const int64_t steps = CeilDiv(std::min(work.block_m, p.c->rows()), work.base_m) *
                        CeilDiv(std::min(work.block_n, p.c->columns()), work.base_n) *
                        CeilDiv(work.block_k, work.base_k);
  const int64_t step = 200 + work.base_m * work.base_n * work.base_k / 256 / work.buffers;
  return static_cast<double>(CeilDiv(blocks, work.cores) * steps * step) / 100;
}

}  // namespace

Launch PlanProduct(const Product& product) {
  return [product, work = WorkOf(product)] {
    if (!work.is_valid) return kInvalidParameter;
    // Only a launch into poisoned output is checked. Computing the rest would slow the tests.
    const bool is_checked = std::isnan(product.c->At(0, 0, 0));
    for (int64_t item = 0; is_checked && item < product.c->count(); ++item)
      Multiply(product, work, item);
    tiletune_test_spend(MicrosecondsOf(product, work));
    return 0;
  };
}

}  // namespace tiletune::fake
