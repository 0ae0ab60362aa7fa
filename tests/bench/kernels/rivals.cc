#include "tests/bench/kernels/rivals.h"

#include <array>
#include <cstdlib>

#include "base/parse.h"
#include "base/shared_library.h"
#include "base/status_macros.h"
#include "cblas.h"
#include "dnnl.h"
#include "ops/matmul/shape.h"
#include "ops/operands.h"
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
    // OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE could hold OpenBLAS to an older processor's kernels.
    unsetenv("OPENBLAS_CORETYPE");
    unsetenv("OPENBLAS_L2_SIZE");
    TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libopenblas.so.0"));
    decltype(&openblas_set_num_threads) set_threads = nullptr;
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
      sgemm_(CblasRowMajor, Form(s.trans_a), Form(s.trans_b), Int(s.m), Int(s.n), Int(s.k), 1, a,
             Int(s.a.stride), b, Int(s.b.stride), 0, c, Int(s.c.stride));
    };
    const auto gemv = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemv_(CblasRowMajor, Form(!s.trans_b), Int(s.b.rows), Int(s.b.columns), 1, b,
             Int(s.b.stride), a, s.trans_a ? Int(s.a.stride) : 1, 0, c, 1);
    };
    std::vector<Entrant> entrants = {ByItem("OpenBLAS sgemm", problem.matmul(), gemm)};
    if (problem.matmul().m() == 1)
      entrants.push_back(ByItem("OpenBLAS sgemv", problem.matmul(), gemv));
    return entrants;
  }

 private:
  static CBLAS_TRANSPOSE Form(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }
  static blasint Int(int64_t size) { return static_cast<blasint>(size); }

  decltype(&cblas_sgemm) sgemm_ = nullptr;
  decltype(&cblas_sgemv) sgemv_ = nullptr;
  decltype(&openblas_get_config) config_ = nullptr;
};

// oneDNN, through the C API of version 3. The few small handles made for each problem are not freed
// before the process exits.
class OneDnn final : public Rival {
 public:
  absl::Status Load(int threads) {
    setenv("OMP_NUM_THREADS", std::to_string(threads).c_str(), 1);
    TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libdnnl.so.3"));
    decltype(&dnnl_engine_create) create_engine = nullptr;
    decltype(&dnnl_stream_create) create_stream = nullptr;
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
    const bool ready = create_engine(&engine_, dnnl_cpu, 0) == dnnl_success &&
                       create_stream(&stream_, engine_, dnnl_stream_in_order) == dnnl_success;
    return ready ? absl::OkStatus() : absl::InternalError("oneDNN has no CPU engine");
  }

  std::string Version() const override {
    const dnnl_version_t& version = *version_();
    return absl::StrCat("oneDNN ", version.major, ".", version.minor, ".", version.patch);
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
  // The layouts of the input, weights, bias and output. An operand that is absent has a null
  // layout.
  using Layouts = std::array<dnnl_memory_desc_t, 4>;

  static dnnl_data_type_t TypeOf(v1::Dtype dtype) {
    switch (dtype) {
      case v1::DTYPE_F16:
        return dnnl_f16;
      case v1::DTYPE_BF16:
        return dnnl_bf16;
      case v1::DTYPE_F32:
        return dnnl_f32;
      case v1::DTYPE_I32:
        return dnnl_s32;
      case v1::DTYPE_I8:
        return dnnl_s8;
      default:
        return dnnl_data_type_undef;
    }
  }

  dnnl_memory_desc_t Describe(v1::Dtype dtype, std::vector<int64_t> sizes,
                              std::vector<int64_t> strides) const {
    dnnl_memory_desc_t layout = nullptr;
    describe_(&layout, static_cast<int>(sizes.size()), sizes.data(), TypeOf(dtype),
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
    const Layouts layouts = {layout(s.a, s.trans_a), layout(s.b, s.trans_b),
                             s.bias.count > 0 ? layout(s.bias, false) : nullptr,
                             layout(s.c, false)};
    dnnl_primitive_desc_t plan = nullptr;
    plan_matmul_(&plan, engine_, layouts[0], layouts[1], layouts[2], layouts[3], nullptr);
    Add("oneDNN matmul", plan, layouts, entrants);
  }

  void AddSoftmax(const SoftmaxShape& s, std::vector<Entrant>& entrants) const {
    std::vector<int64_t> sizes = {s.a1, s.r};
    if (s.a0 > 1) sizes.push_back(s.a0);
    const Layouts layouts = {Describe(s.dtype, sizes, {}), nullptr, nullptr,
                             Describe(s.out_dtype, sizes, {})};
    dnnl_primitive_desc_t plan = nullptr;
    plan_softmax_(&plan, engine_, dnnl_forward_inference, dnnl_softmax_accurate, layouts[0],
                  layouts[3], 1, nullptr);
    Add("oneDNN softmax", plan, layouts, entrants);
  }

  // Adds an entrant that runs `plan`, unless oneDNN has no kernel for the problem.
  void Add(const char* name, dnnl_primitive_desc_t plan, const Layouts& layouts,
           std::vector<Entrant>& entrants) const {
    dnnl_primitive_t primitive = nullptr;
    if (plan == nullptr || create_primitive_(&primitive, plan) != dnnl_success) return;
    std::array<dnnl_exec_arg_t, 4> arguments = {{{.arg = DNNL_ARG_SRC},
                                                 {.arg = DNNL_ARG_WEIGHTS},
                                                 {.arg = DNNL_ARG_BIAS},
                                                 {.arg = DNNL_ARG_DST}}};
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (layouts[i] != nullptr) create_memory_(&arguments[i].memory, layouts[i], engine_, nullptr);
    }
    const auto launch = [this, primitive, arguments](const cpu::Operands& in) {
      const std::array<const void*, 4> data = {in.input, in.weights, in.bias, in.output};
      for (size_t i = 0; i < data.size(); ++i) {
        if (arguments[i].memory == nullptr) continue;
        // oneDNN takes every buffer as writable, but writes only to the output.
        set_data_(arguments[i].memory, const_cast<void*>(data[i]));
      }
      const dnnl_status_t status = execute_(primitive, stream_, arguments.size(), arguments.data());
      return status == dnnl_success ? absl::OkStatus() : absl::InternalError("oneDNN failed");
    };
    entrants.push_back({.name = name, .launch = launch});
  }

  dnnl_engine_t engine_ = nullptr;
  dnnl_stream_t stream_ = nullptr;
  decltype(&dnnl_version) version_ = nullptr;
  decltype(&dnnl_memory_desc_create_with_strides) describe_ = nullptr;
  decltype(&dnnl_memory_create) create_memory_ = nullptr;
  decltype(&dnnl_memory_set_data_handle) set_data_ = nullptr;
  decltype(&dnnl_matmul_primitive_desc_create) plan_matmul_ = nullptr;
  decltype(&dnnl_softmax_forward_primitive_desc_create) plan_softmax_ = nullptr;
  decltype(&dnnl_primitive_create) create_primitive_ = nullptr;
  decltype(&dnnl_primitive_execute) execute_ = nullptr;
  decltype(&dnnl_sgemm) sgemm_ = nullptr;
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
