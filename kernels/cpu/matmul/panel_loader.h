#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/simd/dot_ops.h"
#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

// Brings one operand's panels within reach of the micro-kernel, one after another. With two
// buffers, the next panel can be loaded bit by bit while the current one is in use.
class PanelLoader {
 public:
  enum class Form : uint8_t {
    kInPlace,           // Nothing is copied; loading only prefetches.
    kRows,              // A is packed as f32 rows.
    kTransposedRows,    // A is stored transposed, and packed as f32 rows.
    kStrips,            // B is packed as f32 strips of one register tile's width.
    kTransposedStrips,  // B is stored transposed, and packed as f32 strips.
  };

  struct Options {
    Form form = Form::kInPlace;
    Element element = kF32;
    int64_t element_bytes = 0;
    int64_t stride = 0;  // The distance in floats between packed rows or strips.
    int64_t strip_width = 0;
    // The buffers for packed panels. Without double buffering, both pointers are to one buffer.
    std::array<float*, 2> buffers{};
    // If set, packs the rows of A in a dot product's own form.
    LoadRowsOp load_rows = nullptr;
  };

  PanelLoader(const CopyOps& ops, const Options& options) : ops_(ops), options_(options) {}

  // Starts to load the next panel from `source`, a region of the stored operand.
  void Begin(const Region& source);

  // The number of cache lines in the panel that is being loaded, or 0 if none is.
  int64_t lines() const;

  // Packs the rows that have been prefetched, and returns the lookahead for the remaining rows, or
  // null if none remain. Needs two buffers, because the current panel is still in use.
  Lookahead* Advance();

  // Completes the panel that is being loaded, and makes it the current panel.
  void Finish();

  bool loading() const { return loading_; }
  const std::byte* current() const { return current_; }

 private:
  void PackUpTo(int64_t end_row);

  const CopyOps& ops_;
  Options options_;
  Region source_;
  bool loading_ = false;
  const std::byte* current_ = nullptr;
  Lookahead lookahead_;
  int64_t packed_rows_ = 0;
};

}  // namespace tiletune::cpu
