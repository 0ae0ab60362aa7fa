#include "tests/support/amx_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "kernels/cpu/amx/micro_kernel.h"

namespace tiletune::test {
namespace {

absl::Status TileFault(absl::string_view name, absl::string_view reason) {
  return absl::FailedPreconditionError(absl::StrCat(name, ": ", reason));
}

// TDPBF16PS reads and writes denormals as zeros, whatever MXCSR says.
float Flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

float HalfOfWord(uint32_t word, int half) {
  return Flushed(std::bit_cast<float>(word >> (16 * half) << 16));
}

}  // namespace

absl::Status TileUnit::LoadConfig(const cpu::AmxConfig& config) {
  if (config.palette > 1) return TileFault("#GP", "unknown palette");
  if (config.palette == 1) {
    if (std::ranges::any_of(config.reserved, [](uint8_t byte) { return byte != 0; }))
      return TileFault("#GP", "a reserved byte is set");
    for (size_t tile = 0; tile < config.rows.size(); ++tile) {
      const int side = tile < tiles_.size() ? cpu::kAmxSide : 0;
      const int rows = config.rows[tile];
      const int row_bytes = config.row_bytes[tile];
      if (rows > side || row_bytes > 4 * side) return TileFault("#GP", "a tile is too large");
      if ((rows == 0) != (row_bytes == 0)) return TileFault("#GP", "a tile has only one side");
    }
  }
  config_ = config.palette == 0 ? cpu::AmxConfig() : config;
  tiles_ = {};
  return absl::OkStatus();
}

absl::Status TileUnit::RequireConfigured(int tile) const {
  if (tile >= 0 && tile < cpu::kAmxTiles && config_.rows[tile] > 0) return absl::OkStatus();
  return TileFault("#UD", "the tile is not configured");
}

absl::Status TileUnit::RequireWords(int tile) const {
  TT_RETURN_IF_ERROR(RequireConfigured(tile));
  if (config_.row_bytes[tile] % 4 == 0) return absl::OkStatus();
  return TileFault("#UD", "a row is not whole words");
}

absl::Status TileUnit::RequireMovable(int tile) const {
  TT_RETURN_IF_ERROR(RequireWords(tile));
  if (config_.start_row < config_.rows[tile]) return absl::OkStatus();
  return TileFault("#UD", "the start row is beyond the tile");
}

absl::Status TileUnit::Zero(int tile) {
  TT_RETURN_IF_ERROR(RequireConfigured(tile));
  tiles_[tile] = {};
  config_.start_row = 0;
  return absl::OkStatus();
}

absl::Status TileUnit::Load(int tile, const void* from, int64_t stride) {
  TT_RETURN_IF_ERROR(RequireMovable(tile));
  for (int row = config_.start_row; row < cpu::kAmxSide; ++row) {
    tiles_[tile][row] = {};
    if (row >= RowsOf(tile)) continue;
    std::memcpy(tiles_[tile][row].data(), static_cast<const std::byte*>(from) + row * stride,
                config_.row_bytes[tile]);
  }
  config_.start_row = 0;
  return absl::OkStatus();
}

absl::Status TileUnit::Store(int tile, void* to, int64_t stride) {
  TT_RETURN_IF_ERROR(RequireMovable(tile));
  for (int row = config_.start_row; row < RowsOf(tile); ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * stride, tiles_[tile][row].data(),
                config_.row_bytes[tile]);
  }
  config_.start_row = 0;
  return absl::OkStatus();
}

// dot(sum, a, b, depth) gives a new sum from a row of A and a column of B.
template <class Dot>
absl::Status TileUnit::AddProducts(int sums, int a, int b, Dot dot) {
  if (sums == a || sums == b || a == b) return TileFault("#UD", "a tile is named twice");
  for (const int tile : {sums, a, b}) TT_RETURN_IF_ERROR(RequireWords(tile));
  const int depth = config_.rows[b];
  if (config_.rows[sums] != config_.rows[a] || config_.row_bytes[sums] != config_.row_bytes[b] ||
      config_.row_bytes[a] != 4 * depth) {
    return TileFault("#UD", "the shapes do not match");
  }
  Tile result{};
  for (int n = 0; n < config_.row_bytes[sums] / 4; ++n) {
    Row column{};
    for (int k = 0; k < depth; ++k) column[k] = tiles_[b][k][n];
    for (int m = 0; m < RowsOf(sums); ++m)
      result[m][n] = dot(tiles_[sums][m][n], tiles_[a][m], column, depth);
  }
  tiles_[sums] = result;
  config_.start_row = 0;
  return absl::OkStatus();
}

// The even and the odd elements are summed apart, and only then added to the tile.
absl::Status TileUnit::AddBf16(int sums, int a, int b) {
  return AddProducts(sums, a, b, [](uint32_t sum, const Row& row, const Row& column, int depth) {
    std::array<float, 2> halves{};
    for (int k = 0; k < depth; ++k) {
      for (const int half : {0, 1}) {
        halves[half] =
            Flushed(std::fma(HalfOfWord(row[k], half), HalfOfWord(column[k], half), halves[half]));
      }
    }
    const float both = Flushed(halves[0] + halves[1]);
    return std::bit_cast<uint32_t>(Flushed(Flushed(std::bit_cast<float>(sum)) + both));
  });
}

absl::Status TileUnit::AddSignedTimesUnsigned(int sums, int a, int b) {
  return AddProducts(sums, a, b, [](uint32_t sum, const Row& row, const Row& column, int depth) {
    for (int k = 0; k < depth; ++k) {
      for (const int shift : {0, 8, 16, 24}) {
        sum += static_cast<uint32_t>(static_cast<int8_t>(row[k] >> shift) *
                                     static_cast<uint8_t>(column[k] >> shift));
      }
    }
    return sum;
  });
}

TileUnit& ThreadTiles() {
  thread_local TileUnit tiles;
  return tiles;
}

namespace {

struct ModelledProcess {
  Mutex mutex;
  bool grants ABSL_GUARDED_BY(mutex) = false;
  bool permitted ABSL_GUARDED_BY(mutex) = false;
  ModelledAmx::Log log ABSL_GUARDED_BY(mutex);
};

ModelledProcess& TheProcess() {
  static ModelledProcess process;
  return process;
}

// Logs an instruction's outcome, and adds `amount` to one of the log's counts.
void LogInstruction(const absl::Status& status, int64_t ModelledAmx::Log::* count = nullptr,
                    int amount = 1) {
  ModelledProcess& process = TheProcess();
  const MutexLock lock(process.mutex);
  if (count != nullptr) process.log.*count += amount;
  if (!process.log.first_fault.empty()) return;
  process.log.first_fault =
      process.permitted ? std::string(status.message()) : "SIGILL: no permission";
}

struct ModelledInstructions {
  using Log = ModelledAmx::Log;

  static bool AskPermission() {
    ModelledProcess& process = TheProcess();
    const MutexLock lock(process.mutex);
    ++process.log.requests;
    process.permitted = process.grants;
    return process.permitted;
  }

  static cpu::AmxConfig StoreConfig() { return ThreadTiles().config(); }
  static void LoadConfig(const cpu::AmxConfig& config) {
    const int before = ThreadTiles().config().palette;
    const absl::Status status = ThreadTiles().LoadConfig(config);
    LogInstruction(status, &Log::configured_threads, ThreadTiles().config().palette - before);
  }
  static void Release() {
    LogInstruction(absl::OkStatus(), &Log::configured_threads, -ThreadTiles().config().palette);
    ThreadTiles().Release();
  }

  template <int kTile>
  static void Zero() {
    LogInstruction(ThreadTiles().Zero(kTile));
  }
  template <int kTile>
  static void Load(const void* from, int64_t stride) {
    LogInstruction(ThreadTiles().Load(kTile, from, stride));
  }
  template <int kTile>
  static void Stream(const void* from, int64_t stride) {
    LogInstruction(ThreadTiles().Load(kTile, from, stride), &Log::streamed_loads);
  }
  template <int kTile>
  static void Store(void* to, int64_t stride) {
    LogInstruction(ThreadTiles().Store(kTile, to, stride));
  }
  template <int kSums, int kA, int kB>
  static void AddBf16() {
    LogInstruction(ThreadTiles().AddBf16(kSums, kA, kB), &Log::products);
  }
  template <int kSums, int kA, int kB>
  static void AddSignedTimesUnsigned() {
    LogInstruction(ThreadTiles().AddSignedTimesUnsigned(kSums, kA, kB), &Log::products);
  }
};

constexpr cpu::AmxOps kModelledOps = {
    .ask_permission = ModelledInstructions::AskPermission,
    .read_config = ModelledInstructions::StoreConfig,
    .restore_config = cpu::AmxMicroKernel<ModelledInstructions>::Restore,
    .multiply = cpu::AmxMicroKernel<ModelledInstructions>::Multiply};

}  // namespace

ModelledAmx::ModelledAmx(bool grants_permission) {
  ModelledProcess& process = TheProcess();
  const MutexLock lock(process.mutex);
  process.grants = grants_permission;
  process.permitted = false;
  process.log = {};
  ThreadTiles().Release();
  cpu::UseAmxOpsForTest(&kModelledOps);
}

ModelledAmx::~ModelledAmx() { cpu::UseAmxOpsForTest(nullptr); }

ModelledAmx::Log ModelledAmx::ReadLog() {
  ModelledProcess& process = TheProcess();
  const MutexLock lock(process.mutex);
  return process.log;
}

}  // namespace tiletune::test
