// OpenBLAS and MKL. They have the same function names, so each is loaded into a scope of its own.
#include <cstdlib>

#include "base/shared_library.h"
#include "base/status_macros.h"
#include "cblas.h"
#include "tests/bench/kernels/rivals.h"

namespace tiletune::bench {
namespace {

CBLAS_TRANSPOSE Form(bool transposed) { return transposed ? CblasTrans : CblasNoTrans; }
int Int(int64_t size) { return static_cast<int>(size); }

class Blas : public Rival {
 public:
  std::string Version() const override { return version_; }

  std::vector<Entrant> EntrantsFor(const v1::Problem& problem, bool /*may_pack*/) const override {
    if (!IsBareProduct(problem, v1::DTYPE_F32)) return {};
    const auto gemm = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemm_(CblasRowMajor, Form(s.trans_a), Form(s.trans_b), Int(s.m), Int(s.n), Int(s.k), 1, a,
             Int(s.a.stride), b, Int(s.b.stride), 0, c, Int(s.c.stride));
    };
    const auto gemv = [this](const MatmulShape& s, const float* a, const float* b, float* c) {
      sgemv_(CblasRowMajor, Form(!s.trans_b), Int(s.b.rows), Int(s.b.columns), 1, b,
             Int(s.b.stride), a, s.trans_a ? Int(s.a.stride) : 1, 0, c, 1);
    };
    std::vector entrants = {ByItem<float, float>((name_ + " sgemm").c_str(), problem, gemm)};
    if (problem.matmul().m() == 1)
      entrants.push_back(ByItem<float, float>((name_ + " sgemv").c_str(), problem, gemv));
    return entrants;
  }

  absl::Status Bind(const SharedLibrary& library, std::string name, std::string version) {
    name_ = std::move(name);
    version_ = std::move(version);
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemm", sgemm_));
    return library.Find("cblas_sgemv", sgemv_);
  }

 private:
  std::string name_, version_;
  decltype(&cblas_sgemm) sgemm_ = nullptr;
  decltype(&cblas_sgemv) sgemv_ = nullptr;
};

// MKL's values for "this operand is packed", "the operand to pack is B" and "one offset for C".
constexpr int kPacked = 151;
constexpr int kMatrixB = 162;
constexpr int kOneOffset = 173;

// MKL adds pre-packed weights, bf16 and int8. Its int8 product takes A as unsigned.
class Mkl final : public Blas {
 public:
  absl::Status BindExtensions(const SharedLibrary& library) {
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemm_pack_get_size", f32_size_));
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemm_pack", f32_pack_));
    TT_RETURN_IF_ERROR(library.Find("cblas_sgemm_compute", f32_compute_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_bf16bf16f32", bf16_gemm_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_bf16bf16f32_pack_get_size", bf16_size_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_bf16bf16f32_pack", bf16_pack_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_bf16bf16f32_compute", bf16_compute_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_s8u8s32", i8_gemm_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_s8u8s32_pack_get_size", i8_size_));
    TT_RETURN_IF_ERROR(library.Find("cblas_gemm_s8u8s32_pack", i8_pack_));
    return library.Find("cblas_gemm_s8u8s32_compute", i8_compute_);
  }

  std::vector<Entrant> EntrantsFor(const v1::Problem& problem, bool may_pack) const override {
    std::vector<Entrant> entrants = Blas::EntrantsFor(problem, may_pack);
    if (!problem.has_matmul()) return entrants;
    const MatmulShape s(problem.matmul());
    const bool packs = may_pack && s.b.count == 1;
    if (IsBareProduct(problem, v1::DTYPE_F32) && packs) {
      entrants.push_back(Product<float>("MKL packed", problem, f32_compute_, kPacked));
      entrants.back().weights = {
          .bytes = static_cast<int64_t>(f32_size_(kMatrixB, Int(s.m), Int(s.n), Int(s.k))),
          .convert =
              [this, s](const std::byte* plain, std::byte* to) {
                f32_pack_(CblasRowMajor, kMatrixB, Form(s.trans_b), Int(s.m), Int(s.n), Int(s.k), 1,
                          plain, Int(s.b.stride), to);
              },
          .stays_in_place = true};
    }
    if (IsBareProduct(problem, v1::DTYPE_BF16)) {
      v1::Problem to_f32 = problem;
      to_f32.mutable_matmul()->set_out_dtype(v1::DTYPE_F32);
      entrants.push_back(Product<uint16_t>("MKL bf16", to_f32, bf16_gemm_, Form(s.trans_b)));
      if (packs) {
        entrants.push_back(Product<uint16_t>("MKL bf16 packed", to_f32, bf16_compute_, kPacked));
        entrants.back().weights = LayoutOf(s, bf16_size_, bf16_pack_);
      }
    }
    if (IsBareProduct(problem, v1::DTYPE_I8)) {
      entrants.push_back(Product<int8_t>("MKL u8", problem, i8_gemm_, Form(s.trans_b)));
      if (packs) {
        entrants.push_back(Product<int8_t>("MKL u8 packed", problem, i8_compute_, kPacked));
        entrants.back().weights = LayoutOf(s, i8_size_, i8_pack_);
      }
    }
    return entrants;
  }

 private:
  using Size = size_t(int, int, int, int);
  using Pack = void(int, int, int, int, int, int, const void*, int, void*);
  using FloatPack = void(int, int, int, int, int, int, float, const void*, int, void*);
  using FloatProduct = void(int, int, int, int, int, int, const void*, int, const void*, int, float,
                            void*, int);
  using Bf16Product = void(int, int, int, int, int, int, float, const void*, int, const void*, int,
                           float, void*, int);
  using ByteProduct = void(int, int, int, int, int, int, int, float, const void*, int, int8_t,
                           const void*, int, int8_t, float, void*, int, const int32_t*);

  template <typename In, typename Function>
  static Entrant Product(const char* name, const v1::Problem& problem, Function* multiply,
                         int b_form) {
    Entrant entrant = ByItem<In, float>(
        name, problem, [=](const MatmulShape& s, const In* a, const In* b, float* c) {
          const int lda = Int(s.a.stride);
          const int ldb = Int(s.b.stride);
          const int ldc = Int(s.c.stride);
          if constexpr (sizeof(In) == 4) {
            multiply(CblasRowMajor, Form(s.trans_a), b_form, Int(s.m), Int(s.n), Int(s.k), a, lda,
                     b, ldb, 0, c, ldc);
          } else if constexpr (sizeof(In) == 2) {
            multiply(CblasRowMajor, Form(s.trans_a), b_form, Int(s.m), Int(s.n), Int(s.k), 1, a,
                     lda, b, ldb, 0, c, ldc);
          } else {
            const int32_t offset = 0;
            multiply(CblasRowMajor, Form(s.trans_a), b_form, kOneOffset, Int(s.m), Int(s.n),
                     Int(s.k), 1, a, lda, 0, b, ldb, 0, 0, c, ldc, &offset);
          }
        });
    entrant.reads_a_unsigned = sizeof(In) == 1;
    return entrant;
  }

  static cpu::WeightLayout LayoutOf(const MatmulShape& s, Size* size, Pack* pack) {
    return {.bytes = static_cast<int64_t>(size(kMatrixB, Int(s.m), Int(s.n), Int(s.k))),
            .convert =
                [s, pack](const std::byte* plain, std::byte* to) {
                  pack(CblasRowMajor, kMatrixB, Form(s.trans_b), Int(s.m), Int(s.n), Int(s.k),
                       plain, Int(s.b.stride), to);
                },
            .stays_in_place = true};
  }

  Size *f32_size_ = nullptr, *bf16_size_ = nullptr, *i8_size_ = nullptr;
  FloatPack* f32_pack_ = nullptr;
  Pack *bf16_pack_ = nullptr, *i8_pack_ = nullptr;
  FloatProduct* f32_compute_ = nullptr;
  Bf16Product *bf16_gemm_ = nullptr, *bf16_compute_ = nullptr;
  ByteProduct *i8_gemm_ = nullptr, *i8_compute_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Rival>> LoadOpenBlas(int threads) {
  // OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE could hold OpenBLAS to an older processor's kernels.
  unsetenv("OPENBLAS_CORETYPE");
  unsetenv("OPENBLAS_L2_SIZE");
  setenv("OPENBLAS_THREAD_TIMEOUT", "23", 1);  // The base-2 logarithm of the cycles to spin.
  setenv("OPENBLAS_NUM_THREADS", std::to_string(threads).c_str(), 1);
  TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libopenblas.so.0"));
  decltype(&openblas_get_config) config = nullptr;
  TT_RETURN_IF_ERROR(library.Find("openblas_get_config", config));
  auto rival = std::make_unique<Blas>();
  TT_RETURN_IF_ERROR(rival->Bind(library, "OpenBLAS", config()));
  return rival;
}

absl::StatusOr<std::unique_ptr<Rival>> LoadMkl(int threads) {
  setenv("MKL_NUM_THREADS", std::to_string(threads).c_str(), 1);
  // MKL would otherwise use only one of a core's two threads, where every other entrant uses both.
  setenv("MKL_DYNAMIC", "FALSE", 1);
  TT_ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libmkl_rt.so"));
  void (*describe)(char*, int) = nullptr;
  TT_RETURN_IF_ERROR(library.Find("MKL_Get_Version_String", describe));
  std::array<char, 200> version{};
  describe(version.data(), version.size() - 1);
  auto rival = std::make_unique<Mkl>();
  TT_RETURN_IF_ERROR(rival->Bind(library, "MKL", version.data()));
  TT_RETURN_IF_ERROR(rival->BindExtensions(library));
  return rival;
}

}  // namespace tiletune::bench
