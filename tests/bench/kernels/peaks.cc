#include "tests/bench/kernels/peaks.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "kernels/cpu/amx/ops.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/rules.h"
#include "ops/operator.h"
#include "server/measure/statistics.h"
#include "tests/bench/kernels/multiply_adds.h"
#include "tiletune/words.h"

namespace tiletune::bench {
namespace {

// Pieces are read in turn, so each has long left the caches.
constexpr int64_t kPieceBytes = 32 * kMiB;
constexpr int64_t kPieces = 16;
// Enough steps that the time to wake the threads is negligible.
constexpr int64_t kSteps = 500'000;
// A product is large if each of its sizes is at least this.
constexpr int64_t kLargeSize = 256;
constexpr int64_t kFewRows = 4;

double MedianSeconds(absl::FunctionRef<void()> work) {
  std::vector<double> seconds;
  for (int attempt = 0; attempt < 15; ++attempt) {
    const double start = MonotonicSeconds();
    work();
    seconds.push_back(MonotonicSeconds() - start);
  }
  return Median(seconds);
}

// Runs the largest AMX register tile on operands that stay in L1, and returns the number of
// operations. All rows of A are one row, and both strips one strip.
double RunAmxProducts(cpu::Element element) {
  constexpr int64_t kSide = int64_t{2} * cpu::kAmxSide;
  constexpr int64_t kStepsInL1 = 384;  // A strip of 24 KiB.
  alignas(cpu::kLineBytes) std::array<float, kStepsInL1 * cpu::kStripColumns> operand;
  operand.fill(1.2345F);  // Zeros would draw less power than real data, and allow a higher clock.
  alignas(cpu::kLineBytes) std::array<float, kSide * kSide> sums;
  const std::array<int32_t, kSide> row_starts{};
  cpu::AmxScope tiles(*cpu::AmxOpsForHost());
  for (int64_t done = 0; done < kSteps; done += kStepsInL1) {
    const auto* const b = reinterpret_cast<const std::byte*>(operand.data());
    tiles.Multiply({.strips = {.a = operand.data(),
                               .row_starts = row_starts.data(),
                               .b = b,
                               .c = sums.data(),
                               .c_stride = kSide,
                               .steps = kStepsInL1},
                    .element = element,
                    .rows = kSide,
                    .columns = kSide,
                    .register_m = kSide});
  }
  return static_cast<double>(2 * kSide * kSide * RoundUp(kSteps, kStepsInL1) *
                             cpu::StepDepth(element));
}

}  // namespace

absl::StatusOr<Peaks> Peaks::Create(cpu::ThreadPool& pool) {
  TT_ASSIGN_OR_RETURN(cpu::GuardedBuffer memory,
                      cpu::GuardedBuffer::Allocate(kPieces * kPieceBytes));
  std::ranges::fill(memory.data(), std::byte{1});
  Peaks peaks(pool, std::move(memory));
  std::vector<std::pair<double, int>> timed;
  for (const int streams : {1, 2, 4, 8}) {
    peaks.streams_ = streams;
    timed.emplace_back(MedianSeconds([&] { peaks.ReadNextPiece(); }), streams);
  }
  peaks.streams_ = std::ranges::min(timed).second;
  return peaks;
}

void Peaks::ReadNextPiece() {
  const std::byte* piece = memory_.data().data() + next_piece_++ % kPieces * kPieceBytes;
  const int64_t share = RoundDown(kPieceBytes / pool_.size(), streams_ * cpu::kLineBytes);
  pool_.Run(pool_.size(), [&](int core) { cpu::ReadBytes(piece + core * share, share, streams_); });
}

double Peaks::Multiply(v1::CpuMicroKernel kind, v1::Dtype dtype) {
  std::atomic<double> operations = 0;
  pool_.Run(pool_.size(), [&](int /*core*/) {
    operations += cpu::UsesAmx(kind) ? RunAmxProducts(cpu::ElementOf(dtype))
                                     : cpu::RunMultiplyAdds(cpu::ArithmeticOf(kind),
                                                            cpu::ElementOf(dtype), kSteps);
  });
  return operations;
}

v1::CpuMicroKernel Peaks::FastestKind(v1::Dtype dtype) {
  std::vector<std::pair<double, v1::CpuMicroKernel>> rates;
  for (const v1::CpuMicroKernel kind :
       {v1::CPU_MICRO_KERNEL_STRIP, v1::CPU_MICRO_KERNEL_STRIP_DOT,
        v1::CPU_MICRO_KERNEL_STRIP_MATRIX, v1::CPU_MICRO_KERNEL_STRIP_AMX}) {
    if (!cpu::HasInstructionsFor(kind, dtype, cpu::HostInstructionSet())) continue;
    if (cpu::UsesAmx(kind) && !cpu::AskForAmx()) continue;
    rates.emplace_back(Multiply(kind, dtype) / MedianSeconds([&] { Multiply(kind, dtype); }), kind);
  }
  return std::ranges::max(rates).second;
}

std::optional<Limit> Peaks::LimitOf(const v1::Problem& problem) {
  if (!problem.has_matmul()) return std::nullopt;
  const MatmulShape shape(problem.matmul());
  if (shape.m <= kFewRows) {
    const auto read = [this](const cpu::Operands& /*operands*/) {
      ReadNextPiece();
      return absl::OkStatus();
    };
    return Limit{.entrant = {.name = "bandwidth", .launch = read},
                 .scale = static_cast<double>(shape.b.Bytes()) / kPieceBytes};
  }
  if (std::min({shape.m, shape.n, shape.k}) < kLargeSize) return std::nullopt;
  const v1::CpuMicroKernel kind = FastestKind(shape.a.dtype);
  const auto multiply = [this, kind, dtype = shape.a.dtype](const cpu::Operands& /*operands*/) {
    Multiply(kind, dtype);
    return absl::OkStatus();
  };
  return Limit{.entrant = {.name = "peak", .launch = multiply},
               .scale = OperatorOf(problem).WorkOf(problem).amount / Multiply(kind, shape.a.dtype)};
}

std::string Peaks::Describe() {
  std::string text = absl::StrFormat("reads %.1f GB/s; peaks in GOP/s:",
                                     1e-9 * kPieceBytes / MedianSeconds([&] { ReadNextPiece(); }));
  for (const v1::Dtype dtype : {v1::DTYPE_F32, v1::DTYPE_BF16, v1::DTYPE_I8}) {
    const v1::CpuMicroKernel kind = FastestKind(dtype);
    absl::StrAppendFormat(
        &text, " %s %.0f", Word(dtype),
        1e-9 * Multiply(kind, dtype) / MedianSeconds([&] { Multiply(kind, dtype); }));
  }
  return text;
}

}  // namespace tiletune::bench
