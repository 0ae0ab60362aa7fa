// A double of aclnnMatmul, which reads the bank once in a process and computes just the blocks that
// the problem's entry describes. The simulated time follows from the blocks. A problem without an
// entry runs on two cores.
//
// A problem whose K is below 64 goes to another operator, which reads no bank. If the folder
// TILETUNE_TEST_ACL has a file "bad_base_k", entries with that baseK drop the last element of K.
#include <algorithm>
#include <memory>
#include <vector>

#include "base/arithmetic.h"
#include "tests/support/ascendc/narrow.h"
#include "tests/support/fake_cann/bank.h"

extern "C" void tiletune_test_spend(double microseconds);

namespace {

using tiletune::CeilDiv;
using tiletune::RoundUp;
using tiletune::fake::Fields;

constexpr int kInvalidParameter = 161002;
constexpr uint64_t kWorkspaceBytes = 4096;

struct Tensor {
  template <typename Function>
  void With(int64_t row, int64_t column, Function function) const {
    const int64_t at = row * strides.front() + column * strides.back();
    if (dtype == 0) function(static_cast<float*>(data)[at]);
    if (dtype == 1) function(static_cast<standin::Narrow<10>*>(data)[at]);
    if (dtype == 27) function(static_cast<standin::Narrow<7>*>(data)[at]);
  }

  double At(int64_t row, int64_t column) const {
    double value = 0;
    With(row, column, [&](const auto& element) { value = static_cast<float>(element); });
    return value;
  }

  std::vector<int64_t> sizes, strides;
  int dtype;
  void* data;
};

struct Product {
  int64_t m() const { return c->sizes[0]; }
  int64_t n() const { return c->sizes[1]; }
  int64_t k() const { return a->sizes[1]; }

  const Tensor *a, *b, *bias, *c;
  Fields tiling;
};

Fields TilingFor(const Product& p) {
  static const std::map<int64_t, Fields> kBank = tiletune::fake::ReadBank();
  const int32_t type = std::min(p.a->dtype, 1);
  const int64_t k = RoundUp(p.k(), type == 0 ? 8 : 16);
  const auto found = kBank.find(tiletune::fake::Hash({.m = RoundUp(p.m(), 16),
                                                      .k = k,
                                                      .n = RoundUp(p.n(), 16),
                                                      .dtypes = {type, type, type},
                                                      .trans_a = p.a->strides[1] != 1,
                                                      .trans_b = p.b->strides[1] != 1,
                                                      .bias = p.bias != nullptr,
                                                      .m_aligned = p.m() % 16 == 0,
                                                      .k_aligned = k == p.k(),
                                                      .n_aligned = p.n() % 16 == 0}));
  if (found != kBank.end() && p.k() >= 64) return found->second;
  return {{"usedCoreNum", 2}, {"singleCoreM", 64}, {"singleCoreN", 32}, {"singleCoreK", p.k()},
          {"baseM", 64},      {"baseN", 32},       {"baseK", 48},       {"dbL0A", 2},
          {"l2MTileCnt", 1},  {"l2NTileCnt", 1},   {"l2MTileBlock", 1}, {"l2NTileBlock", 1},
          {"tilingEnable", 0}};
}

int Plan(const Product& product, int8_t math, uint64_t* bytes, void** executor) {
  if (math != 0 || product.a->sizes != std::vector{product.m(), product.k()} ||
      product.b->sizes != std::vector{product.k(), product.n()} ||
      (product.bias != nullptr && product.bias->sizes != std::vector{product.n()})) {
    return kInvalidParameter;
  }
  auto planned = std::make_unique<Product>(product);
  planned->tiling = TilingFor(product);
  *bytes = kWorkspaceBytes;
  *executor = planned.release();
  return 0;
}

int64_t DepthOf(const Product& p) {
  int64_t bad = 0;
  const char* folder = std::getenv("TILETUNE_TEST_ACL");
  std::ifstream(std::string(folder == nullptr ? "" : folder) + "/bad_base_k") >> bad;
  const int64_t depth = p.tiling.at("tilingEnable") == 4 ? p.k() : p.tiling.at("singleCoreK");
  return depth - (p.tiling.at("baseK") == bad ? 1 : 0);
}

// A block gets one base tile, whatever its own size.
void Multiply(const Product& p) {
  const int64_t depth = DepthOf(p);
  std::vector<double> b(p.n() * depth);
  for (int64_t i = 0; i < std::ssize(b); ++i) b[i] = p.b->At(i % depth, i / depth);
  std::vector<double> a(depth);
  for (int64_t row = 0; row < p.m(); ++row) {
    if (row % p.tiling.at("singleCoreM") >= p.tiling.at("baseM")) continue;
    for (int64_t k = 0; k < depth; ++k) a[k] = p.a->At(row, k);
    for (int64_t column = 0; column < p.n(); ++column) {
      if (column % p.tiling.at("singleCoreN") >= p.tiling.at("baseN")) continue;
      double sum = p.bias == nullptr ? 0 : p.bias->At(0, column);
      for (int64_t k = 0; k < depth; ++k) sum += a[k] * b[column * depth + k];
      p.c->With(row, column, [&]<typename T>(T& element) { element = T(static_cast<float>(sum)); });
    }
  }
}

int Run(const void* workspace, uint64_t bytes, void* executor) {
  const std::unique_ptr<Product> p(static_cast<Product*>(executor));
  const Fields& t = p->tiling;
  const int64_t blocks_m = CeilDiv(p->m(), t.at("singleCoreM"));
  const int64_t blocks_n = CeilDiv(p->n(), t.at("singleCoreN"));
  const int64_t blocks = blocks_m * blocks_n * CeilDiv(p->k(), t.at("singleCoreK"));
  if (workspace == nullptr || bytes != kWorkspaceBytes ||
      (t.at("l2MTileCnt") - 1) * t.at("l2MTileBlock") >= blocks_m ||
      (t.at("l2NTileCnt") - 1) * t.at("l2NTileBlock") >= blocks_n ||
      (t.at("tilingEnable") == 4 && blocks != t.at("usedCoreNum"))) {
    return kInvalidParameter;
  }
  // Only a launch into poisoned output is checked. Computing the rest would slow the tests.
  if (std::isnan(p->c->At(0, 0))) Multiply(*p);
  const int64_t step = 200 + t.at("baseM") * t.at("baseN") * t.at("baseK") / 256 / t.at("dbL0A");
  const int64_t cycles =
      CeilDiv(blocks, t.at("usedCoreNum")) * CeilDiv(t.at("singleCoreK"), t.at("baseK")) * step;
  tiletune_test_spend(static_cast<double>(cycles) / 100);
  return 0;
}

}  // namespace

extern "C" {

Tensor* aclCreateTensor(const int64_t* view, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t /*offset*/, int /*format*/, const int64_t* /*storage*/,
                        uint64_t /*storage_rank*/, void* data) {
  return new Tensor{.sizes = {view, view + rank},
                    .strides = {strides, strides + rank},
                    .dtype = dtype,
                    .data = data};
}

int aclDestroyTensor(const Tensor* tensor) {
  delete tensor;
  return 0;
}

float* aclCreateScalar(void* value, int /*dtype*/) {
  return new float(*static_cast<float*>(value));
}

int aclDestroyScalar(const float* scalar) {
  delete scalar;
  return 0;
}

int aclnnMatmulGetWorkspaceSize(const Tensor* a, const Tensor* b, Tensor* c, int8_t math,
                                uint64_t* bytes, void** executor) {
  return Plan({.a = a, .b = b, .bias = nullptr, .c = c}, math, bytes, executor);
}

int aclnnAddmmGetWorkspaceSize(const Tensor* bias, const Tensor* a, const Tensor* b,
                               const float* beta, const float* alpha, Tensor* c, int8_t math,
                               uint64_t* bytes, void** executor) {
  if (*beta != 1 || *alpha != 1) return kInvalidParameter;
  return Plan({.a = a, .b = b, .bias = bias, .c = c}, math, bytes, executor);
}

int aclnnMatmul(void* workspace, uint64_t bytes, void* executor, void* /*stream*/) {
  return Run(workspace, bytes, executor);
}

int aclnnAddmm(void* workspace, uint64_t bytes, void* executor, void* /*stream*/) {
  return Run(workspace, bytes, executor);
}

}  // extern "C"
