#include "kernels/cpu/matmul/panel_loader.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/cpu/layout.h"

namespace tiletune::cpu {

void PanelLoader::Begin(const Region& source) {
  source_ = source;
  loading_ = true;
  packed_rows_ = 0;
  lookahead_ = Lookahead(source.data, source.rows, source.columns * options_.element_bytes,
                         source.stride * options_.element_bytes);
}

int64_t PanelLoader::lines() const {
  return loading_ ? source_.rows * CeilDiv(source_.columns * options_.element_bytes, kLineBytes)
                  : 0;
}

Lookahead* PanelLoader::Advance() {
  if (!loading_) return nullptr;
  const int64_t rows_at_once =
      options_.form == Form::kTransposedStrips ? options_.strip_width : kMaxLanes;
  // The row that was prefetched last is probably still on its way, so it is not packed yet.
  const int64_t arrived = source_.rows - lookahead_.rows_left() - 1;
  if (options_.form != Form::kInPlace && arrived - packed_rows_ >= rows_at_once) {
    PackUpTo(RoundDown(arrived, rows_at_once));
  }
  return lookahead_.rows_left() > 0 ? &lookahead_ : nullptr;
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
  if (options_.load_rows != nullptr) {
    // Dot products have few rows of A, so those are packed all at once.
    if (end_row == source_.rows)
      options_.load_rows(source_, options_.form == Form::kTransposedRows, buffer, stride);
    return;
  }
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
        // A narrow strip is zeroed, as stale subnormals in its unused lanes slow the micro-kernel.
        if (count < width) std::fill_n(strip, source_.columns * width, 0.0F);
        ops_.transpose[options_.element](rows(row, count), strip, width);
      }
      return;
  }
}

}  // namespace tiletune::cpu
