#include "kernels/cpu/panel_loader.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/layout.h"

namespace tiletune::cpu {

void PanelLoader::Begin(const Region& source, int64_t advances) {
  source_ = source;
  loading_ = true;
  lines_per_advance_ =
      CeilDiv(source.rows * CeilDiv(source.columns * options_.element_bytes, kLineBytes), advances);
  prefetched_rows_ = prefetched_bytes_ = packed_rows_ = 0;
}

void PanelLoader::Advance() {
  if (!loading_) return;
  const int64_t rows_at_once =
      options_.form == Form::kTransposedStrips ? options_.strip_width : kMaxLanes;
  if (prefetched_rows_ - packed_rows_ >= rows_at_once) {
    PackUpTo(RoundDown(prefetched_rows_, rows_at_once));
  }
  const int64_t row_bytes = source_.columns * options_.element_bytes;
  for (int64_t i = 0; i < lines_per_advance_ && prefetched_rows_ < source_.rows; ++i) {
    const std::byte* row =
        source_.data + prefetched_rows_ * source_.stride * options_.element_bytes;
    __builtin_prefetch(row + prefetched_bytes_, 0, 2);
    prefetched_bytes_ += kLineBytes;
    if (prefetched_bytes_ >= row_bytes) {
      prefetched_bytes_ = 0;
      ++prefetched_rows_;
    }
  }
}

void PanelLoader::Finish() {
  if (!loading_) return;
  loading_ = false;
  PackUpTo(source_.rows);
  current_ = options_.form == Form::kInPlace
                 ? source_.data
                 : reinterpret_cast<const std::byte*>(options_.buffers[0]);
  std::swap(options_.buffers[0], options_.buffers[1]);
}

void PanelLoader::PackUpTo(int64_t end_row) {
  const int64_t first = std::exchange(packed_rows_, end_row);
  if (first == end_row) return;
  const auto rows = [&](int64_t from, int64_t count) {
    return Region{.data = source_.data + from * source_.stride * options_.element_bytes,
                  .stride = source_.stride,
                  .rows = count,
                  .columns = source_.columns};
  };
  float* const buffer = options_.buffers[0];
  const int64_t stride = options_.stride;
  const int64_t width = options_.strip_width;
  switch (options_.form) {
    case Form::kInPlace:
      return;
    case Form::kRows:
      return ops_.widen[options_.element](rows(first, end_row - first), buffer + first * stride,
                                          stride);
    case Form::kTransposedRows:
      return ops_.transpose[options_.element](rows(first, end_row - first), buffer + first, stride);
    case Form::kStrips:
      return ops_.strips[options_.element](rows(first, end_row - first), width,
                                           buffer + first * width, stride);
    case Form::kTransposedStrips:
      for (int64_t row = first; row < end_row; row += width) {
        float* strip = buffer + row / width * stride;
        const int64_t count = std::min(width, end_row - row);
        // Stale subnormals in the unused lanes would slow the micro-kernel down.
        if (count < width) std::fill_n(strip, source_.columns * width, 0.0F);
        ops_.transpose[options_.element](rows(row, count), strip, width);
      }
      return;
  }
}

}  // namespace tiletune::cpu
