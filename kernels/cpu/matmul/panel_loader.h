#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/simd/ops.h"

namespace tiletune::cpu {

// Brings one operand's panels within reach of the micro-kernel, one after another. With two
// buffers, the next panel can be loaded bit by bit while the current one is in use.
class PanelLoader {
 public:
  enum class Form : uint8_t {
    kInPlace,           // Nothing is copied; loading only prefetches.
    kRows,              // A, as f32 rows.
    kTransposedRows,    // The same, from a transposed A.
    kStrips,            // B, as f32 strips of one register tile's width.
    kTransposedStrips,  // The same, from a transposed B.
  };

  struct Options {
    Form form = Form::kInPlace;
    Element element = kF32;
    int64_t element_bytes = 0;
    int64_t stride = 0;  // Between packed rows or strips.
    int64_t strip_width = 0;
    std::array<float*, 2> buffers{};  // Equal for single buffering.
  };

  PanelLoader(const CopyOps& ops, const Options& options) : ops_(ops), options_(options) {}

  // Names the next panel, as it is stored.
  void Begin(const Region& source);

  // The cache lines of the panel that was begun.
  int64_t lines() const;

  // Packs what has been prefetched, and returns what remains to be, or null. Needs two buffers.
  Lookahead* Advance();

  // Completes the panel that was begun, which becomes the current one.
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
