#include "tests/bench/kernels/rivals.h"

#include <array>
#include <cstdlib>

#include "base/parse.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "ops/operands.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"

namespace tiletune::bench {
namespace {

bool SuitsSgemm(const v1::Problem& problem) {
  const v1::Matmul& matmul = problem.matmul();
  return matmul.dtype() == v1::DTYPE_F32 && matmul.out_dtype() == v1::DTYPE_F32 && !matmul.bias() &&
         matmul.activation() == v1::ACTIVATION_NONE;
}

// Calls multiply(shape, a, b, c) for each item of the batch.
template <typename Multiply>
Entrant ByItem(const char* name, const v1::Matmul& matmul, Multiply multiply) {
  return {.name = name, .launch = [s = MatmulShape(matmul), multiply](const cpu::Operands& in) {
            for (int64_t item = 0; item < s.batch; ++item) {
              multiply(s, static_cast<const float*>(in.input) + s.a.Offset(item),
                       static_cast<const float*>(in.weights) + s.b.Offset(item),
                       static_cast<float*>(in.output) + s.c.Offset(item));
            }
            return absl::OkStatus();
          }};
}

class OpenBlas final : public Rival {
 public:
  absl::Status Load(int threads) {
    // These would hold it to an older processor's kernels.
    unsetenv("OPENBLAS_CORETYPE");
    unsetenv("OPENBLAS_L2_SIZE");
    TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libopenblas.so.0"));
    void (*set_threads)(int) = nullptr;
    TT_RETURN_IF_ERROR(library.Find("openblas_set_num_threads", set_threads));
    set_threads(threads);
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemm", sgemm_));
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemv", sgemv_));
    return library.Find("openblas_get_config", config_);
  }

  std::string Version() const override { return config_(); }

  std::vector<Entrant> EntrantsFor(const v1::Problem& problem) const override {
    if (!SuitsSgemm(problem)) return {};
    const auto gemm = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemm_(kRowMajor, Form(s.trans_a), Form(s.trans_b), Int(s.m), Int(s.n), Int(s.k), 1, a,
             Int(s.a.stride), b, Int(s.b.stride), 0, c, Int(s.c.stride));
    };
    const auto gemv = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemv_(kRowMajor, Form(!s.trans_b), Int(s.b.rows), Int(s.b.columns), 1, b, Int(s.b.stride), a,
             s.trans_a ? Int(s.a.stride) : 1, 0, c, 1);
    };
    std::vector<Entrant> entrants = {ByItem("OpenBLAS sgemm", problem.matmul(), gemm)};
    if (problem.matmul().m() == 1)
      entrants.push_back(ByItem("OpenBLAS sgemv", problem.matmul(), gemv));
    return entrants;
  }

 private:
  static constexpr int kRowMajor = 101;
  static int Form(bool transposed) { return transposed ? 112 : 111; }
  static int Int(int64_t size) { return static_cast<int>(size); }

  void (*sgemm_)(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int) = nullptr;
  void (*sgemv_)(int, int, int, int, float, const float*, int, const float*, int, float, float*,
                 int) = nullptr;
  const char* (*config_)() = nullptr;
};

// Through the C API of version 3. Its few small handles for each problem are left to the exit.
class OneDnn final : public Rival {
 public:
  absl::Status Load(int threads) {
    setenv("OMP_NUM_THREADS", std::to_string(threads).c_str(), 1);
    TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libdnnl.so.3"));
    int (*create_engine)(Handle*, int, size_t) = nullptr;
    int (*create_stream)(Handle*, Handle, unsigned) = nullptr;
    TT_RETURN_IF_ERROR(library.Find("dnnl_engine_create", create_engine));
    TT_RETURN_IF_ERROR(library.Find("dnnl_stream_create", create_stream));
    TT_RETURN_IF_ERROR(library.Find("dnnl_version", version_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_memory_desc_create_with_strides", describe_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_memory_create", create_memory_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_memory_set_data_handle", set_data_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_matmul_primitive_desc_create", plan_matmul_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_softmax_forward_primitive_desc_create", plan_softmax_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_primitive_create", create_primitive_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_primitive_execute", execute_));
    TT_RETURN_IF_ERROR(library.Find("dnnl_sgemm", sgemm_));
    constexpr int kCpu = 1;
    constexpr unsigned kInOrder = 1;
    const bool ready =
        create_engine(&engine_, kCpu, 0) == 0 && create_stream(&stream_, engine_, kInOrder) == 0;
    return ready ? absl::OkStatus() : absl::InternalError("oneDNN has no CPU engine");
  }

  std::string Version() const override {
    return absl::StrCat("oneDNN ", version_()[0], ".", version_()[1], ".", version_()[2]);
  }

  std::vector<Entrant> EntrantsFor(const v1::Problem& problem) const override {
    std::vector<Entrant> entrants;
    if (problem.has_softmax()) {
      AddSoftmax(SoftmaxShape(problem.softmax()), entrants);
    } else if (problem.matmul().activation() == v1::ACTIVATION_NONE) {
      AddMatmul(MatmulShape(problem.matmul()), entrants);
    }
    const auto gemm = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemm_(s.trans_a ? 'T' : 'N', s.trans_b ? 'T' : 'N', s.m, s.n, s.k, 1, a, s.a.stride, b,
             s.b.stride, 0, c, s.c.stride);
    };
    if (SuitsSgemm(problem)) entrants.push_back(ByItem("oneDNN sgemm", problem.matmul(), gemm));
    return entrants;
  }

 private:
  using Handle = void*;
  struct Argument {
    int role;
    Handle memory;
  };

  Handle Describe(v1::Dtype dtype, std::vector<int64_t> sizes, std::vector<int64_t> strides) const {
    constexpr std::array kTypes = {v1::DTYPE_F16, v1::DTYPE_BF16, v1::DTYPE_F32, v1::DTYPE_I32,
                                   v1::DTYPE_I8};
    const auto type = static_cast<int>(std::ranges::find(kTypes, dtype) - kTypes.begin()) + 1;
    Handle layout = nullptr;
    describe_(&layout, static_cast<int>(sizes.size()), sizes.data(), type,
              strides.empty() ? nullptr : strides.data());
    return layout;
  }

  void AddMatmul(const MatmulShape& s, std::vector<Entrant>& entrants) const {
    const auto layout = [&](const OperandLayout& x, bool transposed) {
      std::vector<int64_t> sizes = {x.count, x.rows, x.columns};
      std::vector<int64_t> strides = {x.rows * x.stride, x.stride, 1};
      if (transposed) {
        std::swap(sizes[1], sizes[2]);
        std::swap(strides[1], strides[2]);
      }
      if (s.batch == 1) return Describe(x.dtype, {sizes[1], sizes[2]}, {strides[1], strides[2]});
      return Describe(x.dtype, sizes, strides);
    };
    const std::array<Handle, 4> layouts = {layout(s.a, s.trans_a), layout(s.b, s.trans_b),
                                           s.bias.count > 0 ? layout(s.bias, false) : nullptr,
                                           layout(s.c, false)};
    Handle plan = nullptr;
    plan_matmul_(&plan, engine_, layouts[0], layouts[1], layouts[2], layouts[3], nullptr);
    Add("oneDNN matmul", plan, layouts, entrants);
  }

  void AddSoftmax(const SoftmaxShape& s, std::vector<Entrant>& entrants) const {
    constexpr int kInference = 96;
    constexpr int kAccurate = 0x30000;
    std::vector<int64_t> sizes = {s.a1, s.r};
    if (s.a0 > 1) sizes.push_back(s.a0);
    const std::array<Handle, 4> layouts = {Describe(s.dtype, sizes, {}), nullptr, nullptr,
                                           Describe(s.out_dtype, sizes, {})};
    Handle plan = nullptr;
    plan_softmax_(&plan, engine_, kInference, kAccurate, layouts[0], layouts[3], 1, nullptr);
    Add("oneDNN softmax", plan, layouts, entrants);
  }

  // The layouts are of input, weights, bias and output. It adds nothing if oneDNN has no such
  // kernel.
  void Add(const char* name, Handle plan, const std::array<Handle, 4>& layouts,
           std::vector<Entrant>& entrants) const {
    Handle primitive = nullptr;
    if (plan == nullptr || create_primitive_(&primitive, plan) != 0) return;
    std::array<Argument, 4> arguments = {{{.role = 1}, {.role = 33}, {.role = 41}, {.role = 17}}};
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (layouts[i] != nullptr) create_memory_(&arguments[i].memory, layouts[i], engine_, nullptr);
    }
    const auto launch = [this, primitive, arguments](const cpu::Operands& in) {
      const std::array<const void*, 4> data = {in.input, in.weights, in.bias, in.output};
      for (size_t i = 0; i < data.size(); ++i) {
        if (arguments[i].memory != nullptr) set_data_(arguments[i].memory, data[i]);
      }
      const int failure = execute_(primitive, stream_, arguments.size(), arguments.data());
      return failure == 0 ? absl::OkStatus() : absl::InternalError("oneDNN failed");
    };
    entrants.push_back({.name = name, .launch = launch});
  }

  Handle engine_ = nullptr;
  Handle stream_ = nullptr;
  const int* (*version_)() = nullptr;
  int (*describe_)(Handle*, int, const int64_t*, int, const int64_t*) = nullptr;
  int (*create_memory_)(Handle*, Handle, Handle, void*) = nullptr;
  int (*set_data_)(Handle, const void*) = nullptr;
  int (*plan_matmul_)(Handle*, Handle, Handle, Handle, Handle, Handle, Handle) = nullptr;
  int (*plan_softmax_)(Handle*, Handle, int, int, Handle, Handle, int, Handle) = nullptr;
  int (*create_primitive_)(Handle*, Handle) = nullptr;
  int (*execute_)(Handle, Handle, int, const Argument*) = nullptr;
  int (*sgemm_)(char, char, int64_t, int64_t, int64_t, float, const float*, int64_t, const float*,
                int64_t, float, float*, int64_t) = nullptr;
};

template <typename Library>
absl::StatusOr<std::unique_ptr<Rival>> Load(int threads) {
  auto rival = std::make_unique<Library>();
  TT_RETURN_IF_ERROR(WithContext("deploy/bench.sh installs the rivals", rival->Load(threads)));
  return rival;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Rival>> LoadOneDnn(int threads) { return Load<OneDnn>(threads); }
absl::StatusOr<std::unique_ptr<Rival>> LoadOpenBlas(int threads) { return Load<OpenBlas>(threads); }

}  // namespace tiletune::bench
