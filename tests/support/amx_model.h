// A software model of the AMX instructions that the kernels use, after the pseudo-code and the
// exceptions in Intel's manual. It runs the shipped micro-kernel on any processor.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "kernels/cpu/amx/ops.h"

namespace tiletune::test {

// One thread's tiles. An instruction that would fault changes nothing, and returns an error that
// starts with the fault's name: #GP or #UD.
class TileUnit {
 public:
  using Row = std::array<uint32_t, cpu::kAmxSide>;
  using Tile = std::array<Row, cpu::kAmxSide>;

  const cpu::AmxConfig& config() const { return config_; }  // STTILECFG
  const Tile& tile(int number) const { return tiles_.at(number); }

  absl::Status LoadConfig(const cpu::AmxConfig& config);          // LDTILECFG
  void Release() { *this = {}; }                                  // TILERELEASE
  absl::Status Zero(int tile);                                    // TILEZERO
  absl::Status Load(int tile, const void* from, int64_t stride);  // TILELOADD and TILELOADDT1
  absl::Status Store(int tile, void* to, int64_t stride);         // TILESTORED
  absl::Status AddBf16(int sums, int a, int b);                   // TDPBF16PS
  absl::Status AddSignedTimesUnsigned(int sums, int a, int b);    // TDPBSUD

 private:
  int RowsOf(int tile) const { return config_.rows[tile]; }
  absl::Status RequireConfigured(int tile) const;
  absl::Status RequireWords(int tile) const;
  absl::Status RequireMovable(int tile) const;
  template <class Dot>
  absl::Status AddProducts(int sums, int a, int b, Dot dot);

  cpu::AmxConfig config_;
  std::array<Tile, cpu::kAmxTiles> tiles_{};
};

// The calling thread's tiles.
TileUnit& ThreadTiles();

// Gives the host the model's AMX while it lives. Only one may live at a time.
class ModelledAmx {
 public:
  // What all threads have done since the model was installed.
  struct Log {
    std::string first_fault;
    int64_t requests = 0;  // Requests for permission.
    int64_t products = 0;
    int64_t streamed_loads = 0;
    int64_t configured_threads = 0;  // Threads that a kernel has configured and not released.
  };

  // As under Linux, touching a tile faults until permission has been asked for and granted.
  explicit ModelledAmx(bool grants_permission = true);
  ModelledAmx(const ModelledAmx&) = delete;
  ModelledAmx& operator=(const ModelledAmx&) = delete;
  ~ModelledAmx();

  static Log ReadLog();
};

}  // namespace tiletune::test
