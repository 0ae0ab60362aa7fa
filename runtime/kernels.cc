// The C ABI's CPU kernels.

#include <unistd.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "api/field_rules.h"
#include "api/json.h"
#include "base/core_waits.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/ascend/host/toolkit.h"
#include "kernels/ascend/model/soc.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/matmul/row_quantiser.h"
#include "kernels/cpu/simd/quantise_ops.h"
#include "kernels/cpu/target.h"
#include "ops/operands.h"
#include "runtime/calls.h"
#include "runtime/choice.h"
#include "tiletune/cpu_kernel.h"
#include "tiletune/runtime.h"

// NOLINTBEGIN(readability-identifier-naming): the C header names these types.
struct tiletune_kernel {
  std::unique_ptr<tiletune::cpu::Kernel> kernel;
  std::optional<tiletune::cpu::WeightPacker> packer;
  std::optional<tiletune::cpu::RowQuantiser> quantiser;
  std::string answer;
  std::atomic<bool> nan_if_masked = false;
};

struct tiletune_threads {
  std::optional<tiletune::cpu::ThreadPool> pool;
  tiletune_parallel_for parallel_for = nullptr;
  void* context = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace tiletune::cpu {
namespace {

using runtime::RequireGiven;

const v1::Device& Host() { return runtime::HostCatalog().devices().front(); }

absl::StatusOr<int> CoresOf(const char* name, int32_t given) {
  if (given >= 0 && given <= kMaxCores) return given == 0 ? Host().cores() : given;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be from 0 to ", kMaxCores, ", not ", given));
}

absl::Status Prepare(const char* problem_json, const char* answer_json, int32_t cores,
                     tiletune_kernel** out) {
  TT_RETURN_IF_ERROR(RequireGiven("kernel", static_cast<void*>(out)));
  *out = nullptr;
  TT_RETURN_IF_ERROR(RequireGiven("problem", problem_json));
  v1::Problem problem;
  v1::Answer known;
  TT_RETURN_IF_ERROR(WithContext("problem", ParseJson(problem_json, problem)));
  if (answer_json != nullptr) {
    TT_RETURN_IF_ERROR(WithContext("answer", ParseJson(answer_json, known)));
    if (!known.has_tiling()) return absl::InvalidArgumentError("the answer has no tiling");
  }
  TT_ASSIGN_OR_RETURN(const int most_cores, CoresOf("cores", cores));
  TT_ASSIGN_OR_RETURN(const v1::Answer chosen, runtime::ChooseTiling(problem, known, most_cores));
  auto prepared = std::make_unique<tiletune_kernel>();
  TT_ASSIGN_OR_RETURN(prepared->kernel, Kernel::Create(chosen.problem(), chosen.tiling()));
  if (chosen.problem().matmul().b_format() == v1::WEIGHT_FORMAT_PACKED) {
    TT_ASSIGN_OR_RETURN(prepared->packer, WeightPacker::Create(chosen.problem()));
  }
  prepared->quantiser = RowQuantiser::For(chosen.problem(), chosen.tiling());
  prepared->answer = ToJson(chosen);
  *out = prepared.release();
  return absl::OkStatus();
}

absl::Status Convert(const tiletune_kernel* kernel, const void* from, void* to, bool packs) {
  TT_RETURN_IF_ERROR(RequireGiven("kernel", kernel));
  TT_RETURN_IF_ERROR(RequireGiven(packs ? "plain" : "packed", from));
  TT_RETURN_IF_ERROR(RequireGiven(packs ? "packed" : "plain", to));
  if (!kernel->packer) return absl::InvalidArgumentError("the kernel's weights are not packed");
  packs ? kernel->packer->Pack(from, to) : kernel->packer->Unpack(from, to);
  return absl::OkStatus();
}

absl::StatusOr<Element> FloatsOf(int32_t dtype) {
  if (v1::Dtype_IsValid(dtype) && IsFloat(static_cast<v1::Dtype>(dtype)))
    return ElementOf(static_cast<v1::Dtype>(dtype));
  return absl::InvalidArgumentError(absl::StrCat("dtype must be 1, 2 or 3, not ", dtype));
}

absl::Status Quantise(int32_t dtype, const void* values, int64_t rows, int64_t columns,
                      int8_t* quantized, float* scales) {
  TT_ASSIGN_OR_RETURN(const Element element, FloatsOf(dtype));
  TT_RETURN_IF_ERROR(RequireAtLeast("rows", rows, 1));
  TT_RETURN_IF_ERROR(RequireAtLeast("columns", columns, 1));
  TT_RETURN_IF_ERROR(RequireGiven("values", values));
  TT_RETURN_IF_ERROR(RequireGiven("quantized", quantized));
  TT_RETURN_IF_ERROR(RequireGiven("scales", scales));
  QuantiseOpsForHost()[element]({.data = static_cast<const std::byte*>(values),
                                 .stride = columns,
                                 .rows = rows,
                                 .columns = columns},
                                /*bounded=*/false, quantized, scales);
  return absl::OkStatus();
}

absl::Status StartThreads(int32_t count, tiletune_threads** out) {
  TT_RETURN_IF_ERROR(RequireGiven("threads", static_cast<void*>(out)));
  *out = nullptr;
  TT_ASSIGN_OR_RETURN(const int size, CoresOf("count", count));
  auto threads = std::make_unique<tiletune_threads>();
  if (const int started = threads->pool.emplace(size).size(); started < size) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the system allowed only ", started, " of ", size, " threads"));
  }
  *out = threads.release();
  return absl::OkStatus();
}

absl::Status BorrowThreads(tiletune_parallel_for parallel_for, void* context,
                           tiletune_threads** out) {
  TT_RETURN_IF_ERROR(RequireGiven("threads", static_cast<void*>(out)));
  *out = nullptr;
  if (parallel_for == nullptr) return absl::InvalidArgumentError("parallel_for is null");
  *out = new tiletune_threads{.parallel_for = parallel_for, .context = context};
  return absl::OkStatus();
}

// A tiletune_parallel_for whose context is GOMP_parallel.
int32_t ForOnOpenMp(int64_t begin, int64_t end, int64_t /*grain*/, tiletune_task task,
                    void* task_context, void* parallel) {
  std::atomic<int64_t> next = begin;
  auto work = [&] {
    for (int64_t i = next++; i < end; i = next++) task(i, i + 1, task_context);
  };
  if (end - begin <= 1) {
    work();
    return 0;
  }
  // The team keeps its usual size, since OpenMP would end the threads that a smaller one leaves
  // out.
  reinterpret_cast<tiletune_openmp_parallel>(parallel)(
      [](void* data) { (*static_cast<decltype(work)*>(data))(); }, &work, 0, 0);
  return 0;
}

void RunTasks(int64_t first, int64_t last, void* task) {
  for (int64_t i = first; i < last; ++i)
    (*static_cast<absl::FunctionRef<void(int)>*>(task))(static_cast<int>(i));
}

// How a launch rounds an input of floats.
struct Rounding {
  int32_t dtype;
  bool full_range;
};

absl::Status RunOn(ThreadPool& pool, const tiletune_kernel& kernel,
                   std::optional<Rounding> rounding, const Operands& operands,
                   std::span<std::byte> memory) {
  if (!rounding) return kernel.kernel->Run(operands, memory, pool);
  TT_ASSIGN_OR_RETURN(const Element element, FloatsOf(rounding->dtype));
  if (!kernel.quantiser) {
    return absl::InvalidArgumentError(
        "the kernel needs token scales, and an A that is dense and not transposed");
  }
  TT_RETURN_IF_ERROR(RequireGiven("operands.input", operands.input));
  if (const int64_t needed = tiletune_workspace_bytes(&kernel); std::ssize(memory) < needed) {
    return absl::InvalidArgumentError(
        absl::StrCat("the workspace has ", memory.size(), " bytes, but needs ", needed));
  }
  std::byte* const buffer = memory.data() + kernel.kernel->workspace_bytes();
  return kernel.kernel->Run(
      kernel.quantiser->Run(operands, element, rounding->full_range, buffer, pool), memory, pool);
}

absl::Status Launch(const tiletune_kernel* kernel, std::optional<Rounding> rounding,
                    const tiletune_operands* given, void* workspace, int64_t workspace_bytes,
                    tiletune_threads* threads) {
  TT_RETURN_IF_ERROR(RequireGiven("kernel", kernel));
  TT_RETURN_IF_ERROR(RequireGiven("operands", given));
  TT_RETURN_IF_ERROR(RequireGiven("workspace", workspace));
  const Operands operands = {.input = given->input,
                             .weights = given->weights,
                             .bias = given->bias,
                             .output = given->output,
                             .leaky_relu_slope = given->leaky_relu_slope,
                             .channel_scales = given->channel_scales,
                             .token_scales = given->token_scales,
                             .nan_if_masked = kernel->nan_if_masked};
  const std::span memory(static_cast<std::byte*>(workspace), std::max<int64_t>(workspace_bytes, 0));
  if (threads != nullptr && threads->pool)
    return RunOn(*threads->pool, *kernel, rounding, operands, memory);

  int32_t failure = 0;
  const auto lend = [&](int count, absl::FunctionRef<void(int)> task) {
    if (threads == nullptr) return RunTasks(0, count, &task);
    if (failure == 0)
      failure = threads->parallel_for(0, count, 1, RunTasks, &task, threads->context);
  };
  const ThreadPool::Lender lender = lend;
  ThreadPool borrowed(lender);
  TT_RETURN_IF_ERROR(RunOn(borrowed, *kernel, rounding, operands, memory));
  return failure == 0 ? absl::OkStatus()
                      : absl::InternalError(absl::StrCat("parallel_for returned ", failure));
}

}  // namespace
}  // namespace tiletune::cpu

namespace cpu = tiletune::cpu;
namespace runtime = tiletune::runtime;

const char* tiletune_target() { return cpu::Host().target().c_str(); }

const char* tiletune_kernel_version() { return cpu::Host().kernel_version().c_str(); }

const char* tiletune_cann_version() {
  static const std::string version =
      tiletune::ascend::FindToolkit().value_or(tiletune::ascend::Toolkit()).version;
  return version.c_str();
}

int32_t tiletune_describe_chip(const char* target, tiletune_chip* chip) {
  return runtime::Report([&] {
    TT_RETURN_IF_ERROR(runtime::RequireGiven("target", target));
    TT_RETURN_IF_ERROR(runtime::RequireGiven("chip", chip));
    TT_ASSIGN_OR_RETURN(const tiletune::ascend::Soc soc, tiletune::ascend::FindSoc(target));
    *chip = {.cube_cores = soc.cube_cores,
             .vector_cores = soc.vector_cores,
             .l1_bytes = soc.l1_bytes,
             .l0c_bytes = soc.l0c_bytes,
             .ub_bytes = soc.ub_bytes};
    return absl::OkStatus();
  });
}

double tiletune_core_waits() { return tiletune::CoreWaits(getpid()).Seconds(); }

int32_t tiletune_give_nan_if_masked(tiletune_kernel* kernel) {
  return runtime::Report([&] {
    TT_RETURN_IF_ERROR(runtime::RequireGiven("kernel", kernel));
    kernel->nan_if_masked = true;
    return absl::OkStatus();
  });
}

int32_t tiletune_prepare(const char* problem, const char* answer, int32_t cores,
                         tiletune_kernel** kernel) {
  return runtime::ReportBetweenForks([&] { return cpu::Prepare(problem, answer, cores, kernel); });
}

void tiletune_release(tiletune_kernel* kernel) { delete kernel; }

const char* tiletune_answer(const tiletune_kernel* kernel) {
  return kernel == nullptr ? "" : kernel->answer.c_str();
}

int64_t tiletune_workspace_bytes(const tiletune_kernel* kernel) {
  if (kernel == nullptr) return 0;
  return kernel->kernel->workspace_bytes() +
         (kernel->quantiser ? kernel->quantiser->buffer_bytes() : 0);
}

int64_t tiletune_packed_bytes(const tiletune_kernel* kernel) {
  return kernel != nullptr && kernel->packer ? kernel->packer->packed_bytes() : 0;
}

int32_t tiletune_pack(const tiletune_kernel* kernel, const void* plain, void* packed) {
  return runtime::Report([&] { return cpu::Convert(kernel, plain, packed, /*packs=*/true); });
}

int32_t tiletune_unpack(const tiletune_kernel* kernel, const void* packed, void* plain) {
  return runtime::Report([&] { return cpu::Convert(kernel, packed, plain, /*packs=*/false); });
}

int32_t tiletune_quantize_rows(int32_t dtype, const void* values, int64_t rows, int64_t columns,
                               int8_t* quantized, float* scales) {
  return runtime::Report(
      [&] { return cpu::Quantise(dtype, values, rows, columns, quantized, scales); });
}

int32_t tiletune_start_threads(int32_t count, tiletune_threads** threads) {
  return runtime::Report([&] { return cpu::StartThreads(count, threads); });
}

int32_t tiletune_borrow_threads(tiletune_parallel_for parallel_for, void* context,
                                tiletune_threads** threads) {
  return runtime::Report([&] { return cpu::BorrowThreads(parallel_for, context, threads); });
}

int32_t tiletune_borrow_openmp(tiletune_openmp_parallel parallel, tiletune_threads** threads) {
  return tiletune_borrow_threads(parallel != nullptr ? cpu::ForOnOpenMp : nullptr,
                                 reinterpret_cast<void*>(parallel), threads);
}

void tiletune_release_threads(tiletune_threads* threads) { delete threads; }

int32_t tiletune_launch(const tiletune_kernel* kernel, const tiletune_operands* operands,
                        void* workspace, int64_t workspace_bytes, tiletune_threads* threads) {
  return runtime::Report([&] {
    return cpu::Launch(kernel, std::nullopt, operands, workspace, workspace_bytes, threads);
  });
}

int32_t tiletune_quantize_and_launch(const tiletune_kernel* kernel, int32_t dtype,
                                     int32_t full_range, const tiletune_operands* operands,
                                     void* workspace, int64_t workspace_bytes,
                                     tiletune_threads* threads) {
  const cpu::Rounding rounding = {.dtype = dtype, .full_range = full_range != 0};
  return runtime::Report(
      [&] { return cpu::Launch(kernel, rounding, operands, workspace, workspace_bytes, threads); });
}
