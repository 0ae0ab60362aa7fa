// A double of the aclnn library: its tensors, its executors, and its functions' checks.
//
// Test files: "plan_us" is the host's time for planning a launch, with "one_shot" no executor can
// be made repeatable, and with "operators_fault" every launch raises a core exception.
#include <cmath>
#include <limits>
#include <memory>

#include "tests/support/fake_cann/hooks.h"
#include "tests/support/fake_cann/operators.h"

namespace {

using tiletune::fake::kF16;
using tiletune::fake::kF32;
using tiletune::fake::kI32;
using tiletune::fake::kI8;
using tiletune::fake::kU64;
using tiletune::fake::Launch;
using tiletune::fake::LoadOnce;
using tiletune::fake::PlanProduct;
using tiletune::fake::Product;
using tiletune::fake::Setting;
using tiletune::fake::Tensor;

constexpr int kInvalidParameter = 161002;
constexpr uint64_t kWorkspaceBytes = 4096;

struct Executor {
  Launch launch;
  bool repeatable = false;
};

int Plan(Launch launch, uint64_t* bytes, Executor** executor) {
  tiletune_test_delay_host(Setting("plan_us"));
  *bytes = kWorkspaceBytes;
  *executor = new Executor{.launch = std::move(launch)};
  return 0;
}

// A launch uses its executor up, unless that is repeatable.
int Run(const void* workspace, uint64_t bytes, Executor* executor) {
  static bool loaded = false;
  LoadOnce(loaded);
  if (Setting("operators_fault") > 0) tiletune_test_core_exception("a stock operator's fault");
  const std::unique_ptr<Executor> owned(executor->repeatable ? nullptr : executor);
  return workspace == nullptr || bytes != kWorkspaceBytes ? kInvalidParameter : executor->launch();
}

bool IsVector(const Tensor* tensor, int64_t size) {
  return tensor == nullptr || tensor->sizes == std::vector{size};
}

int PlanChecked(const Product& p, bool nz, uint64_t* bytes, Executor** executor) {
  if (p.a->rows() != p.c->rows() || p.b->columns() != p.c->columns() ||
      p.a->columns() != p.b->rows() || p.b->nz != nz ||
      p.b->storage.size() != (nz ? 4 : p.b->sizes.size()) || !IsVector(p.bias, p.c->columns()) ||
      !IsVector(p.channel_scales, p.c->columns()) || !IsVector(p.token_scales, p.c->rows())) {
    return kInvalidParameter;
  }
  return Plan(PlanProduct(p), bytes, executor);
}

template <bool kNz>
int PlanMatmul(const Tensor* a, const Tensor* b, const Tensor* c, int8_t math, uint64_t* bytes,
               Executor** executor) {
  return math != 0 ? kInvalidParameter
                   : PlanChecked({.a = a, .b = b, .c = c}, kNz, bytes, executor);
}

template <bool kNz>
int PlanAddmm(const Tensor* bias, const Tensor* a, const Tensor* b, const float* beta,
              const float* alpha, const Tensor* c, int8_t math, uint64_t* bytes,
              Executor** executor) {
  if (*beta != 1 || *alpha != 1 || math != 0) return kInvalidParameter;
  return PlanChecked({.a = a, .b = b, .c = c, .bias = bias}, kNz, bytes, executor);
}

// An f16 output without token scales takes 64-bit scales and only an i32 bias.
int PlanQuantised(const Product& p, bool nz, bool has_others, uint64_t* bytes,
                  Executor** executor) {
  const bool on_cube = p.c->type == kF16 && p.token_scales == nullptr;
  if (has_others || p.a->type != kI8 || p.b->type != kI8 || p.c->type == kF32 ||
      (p.channel_scales->type == kU64) != on_cube ||
      (on_cube && p.bias != nullptr && p.bias->type != kI32)) {
    return kInvalidParameter;
  }
  return PlanChecked(p, nz, bytes, executor);
}

int PlanLeakyRelu(const Tensor* x, float slope, uint64_t* bytes, Executor** executor) {
  const auto launch = [=] {
    for (int64_t i = 0; i < x->count() * x->rows() * x->columns(); ++i) {
      const float value = x->At(0, 0, i);
      x->Set(0, 0, i, value > 0 ? value : slope * value);
    }
    tiletune_test_spend(5);
    return 0;
  };
  return Plan(launch, bytes, executor);
}

// The softmax of the `length` elements that lie `step` apart from `first`.
void Softmax(const Tensor& x, const Tensor& y, int64_t first, int64_t length, int64_t step) {
  double largest = -std::numeric_limits<double>::infinity();
  for (int64_t i = 0; i < length; ++i)
    largest = std::max<double>(largest, x.At(0, 0, first + i * step));
  const auto weight = [&](int64_t i) { return std::exp(x.At(0, 0, first + i * step) - largest); };
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += weight(i);
  for (int64_t i = 0; i < length; ++i) y.Set(0, 0, first + i * step, weight(i) / sum);
}

}  // namespace

// The half of a function that launches.
#define TILETUNE_LAUNCH_HALF(name)                                                  \
  int name(void* workspace, uint64_t bytes, Executor* executor, void* /*stream*/) { \
    return Run(workspace, bytes, executor);                                         \
  }

// Both halves of the three matmul functions, for ND or for NZ weights.
#define TILETUNE_MATMULS(matmul, addmm, quantised, nz)                                             \
  int matmul##GetWorkspaceSize(const Tensor* a, const Tensor* b, const Tensor* c, int8_t math,     \
                               uint64_t* bytes, Executor** executor) {                             \
    return PlanMatmul<nz>(a, b, c, math, bytes, executor);                                         \
  }                                                                                                \
  int addmm##GetWorkspaceSize(const Tensor* bias, const Tensor* a, const Tensor* b,                \
                              const float* beta, const float* alpha, const Tensor* c, int8_t math, \
                              uint64_t* bytes, Executor** executor) {                              \
    return PlanAddmm<nz>(bias, a, b, beta, alpha, c, math, bytes, executor);                       \
  }                                                                                                \
  int quantised##GetWorkspaceSize(                                                                 \
      const Tensor* a, const Tensor* b, const Tensor* token, const Tensor* channel,                \
      const Tensor* y_scale, const Tensor* a_offset, const Tensor* b_offset,                       \
      const Tensor* y_offset, const Tensor* bias, bool trans_a, bool trans_b, int64_t group,       \
      const Tensor* c, uint64_t* bytes, Executor** executor) {                                     \
    return PlanQuantised(                                                                          \
        {a, b, c, bias, channel, token}, nz,                                                       \
        y_scale || a_offset || b_offset || y_offset || trans_a || trans_b || group != 0, bytes,    \
        executor);                                                                                 \
  }                                                                                                \
  TILETUNE_LAUNCH_HALF(matmul)                                                                     \
  TILETUNE_LAUNCH_HALF(addmm)                                                                      \
  TILETUNE_LAUNCH_HALF(quantised)

extern "C" {

Tensor* aclCreateTensor(const int64_t* view, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t /*offset*/, int format, const int64_t* storage,
                        uint64_t storage_rank, void* data) {
  return new Tensor{.sizes = {view, view + rank},
                    .strides = {strides, strides + rank},
                    .storage = {storage, storage + storage_rank},
                    .type = dtype,
                    .nz = format == 29,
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

int aclSetAclOpExecutorRepeatable(Executor* executor) {
  executor->repeatable = Setting("one_shot") == 0;
  return executor->repeatable ? 0 : kInvalidParameter;
}

int aclDestroyAclOpExecutor(Executor* executor) {
  delete executor;
  return 0;
}

TILETUNE_MATMULS(aclnnMatmul, aclnnAddmm, aclnnQuantMatmulV5, false)
TILETUNE_MATMULS(aclnnMatmulWeightNz, aclnnAddmmWeightNz, aclnnQuantMatmulWeightNz, true)

int aclnnInplaceReluGetWorkspaceSize(const Tensor* x, uint64_t* bytes, Executor** executor) {
  return PlanLeakyRelu(x, 0, bytes, executor);
}

int aclnnInplaceLeakyReluGetWorkspaceSize(const Tensor* x, const float* slope, uint64_t* bytes,
                                          Executor** executor) {
  return PlanLeakyRelu(x, *slope, bytes, executor);
}

int aclnnSoftmaxGetWorkspaceSize(const Tensor* x, int64_t axis, const Tensor* y, uint64_t* bytes,
                                 Executor** executor) {
  if (x->sizes != y->sizes || x->type != y->type) return kInvalidParameter;
  const auto launch = [=] {
    const int64_t step = x->strides[axis];
    const int64_t length = x->sizes[axis];
    for (int64_t line = 0; line < x->count() * x->rows() * x->columns() / length; ++line)
      Softmax(*x, *y, line / step * step * length + line % step, length, step);
    tiletune_test_spend(15);
    return 0;
  };
  return Plan(launch, bytes, executor);
}

TILETUNE_LAUNCH_HALF(aclnnInplaceRelu)
TILETUNE_LAUNCH_HALF(aclnnInplaceLeakyRelu)
TILETUNE_LAUNCH_HALF(aclnnSoftmax)

}  // extern "C"
