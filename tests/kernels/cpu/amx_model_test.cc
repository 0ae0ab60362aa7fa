// The model of AMX is held against Intel's manual here, since the kernel's tests rest on it.
#include "tests/support/amx_model.h"

#include <bit>

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

auto FaultsWith(const char* text) { return FailsWith(absl::StatusCode::kFailedPrecondition, text); }

// Tile 0 takes the product of tiles 1 and 2.
cpu::AmxConfig ProductConfig(uint8_t rows, uint16_t words, uint8_t depth) {
  const auto row_bytes = static_cast<uint16_t>(4 * words);
  return {.palette = 1,
          .row_bytes = {row_bytes, static_cast<uint16_t>(4 * depth), row_bytes},
          .rows = {rows, rows, depth}};
}

TileUnit WithOneWordEach(uint32_t sum, uint32_t a, uint32_t b) {
  TileUnit unit;
  EXPECT_OK(unit.LoadConfig(ProductConfig(1, 1, 1)));
  EXPECT_OK(unit.Load(0, &sum, 0));
  EXPECT_OK(unit.Load(1, &a, 0));
  EXPECT_OK(unit.Load(2, &b, 0));
  return unit;
}

TEST(AmxModelTest, RefusesBadConfigurations) {
  TileUnit unit;
  for (const cpu::AmxConfig& config : {cpu::AmxConfig{.palette = 2},
                                       {.palette = 1, .reserved = {1}},
                                       {.palette = 1, .row_bytes = {68}, .rows = {1}},
                                       {.palette = 1, .row_bytes = {4}, .rows = {17}},
                                       {.palette = 1, .row_bytes = {4}},
                                       {.palette = 1,
                                        .row_bytes = {0, 0, 0, 0, 0, 0, 0, 0, 4},
                                        .rows = {0, 0, 0, 0, 0, 0, 0, 0, 1}}}) {
    EXPECT_THAT(unit.LoadConfig(config), FaultsWith("#GP"));
    EXPECT_EQ(unit.config().palette, 0);
  }
}

TEST(AmxModelTest, RefusesUnconfiguredTilesAndShapesThatDoNotMatch) {
  TileUnit unit;
  TileUnit::Tile memory{};
  EXPECT_THAT(unit.Zero(0), FaultsWith("#UD: the tile is not configured"));
  ASSERT_OK(unit.LoadConfig(ProductConfig(2, 3, 4)));
  EXPECT_OK(unit.AddBf16(0, 1, 2));
  EXPECT_THAT(unit.Load(3, &memory, 64), FaultsWith("not configured"));
  EXPECT_THAT(unit.AddBf16(0, 1, 1), FaultsWith("named twice"));
  unit.Release();
  EXPECT_THAT(unit.Store(0, &memory, 64), FaultsWith("not configured"));
  for (int tile = 0; tile < 3; ++tile) {
    cpu::AmxConfig taller = ProductConfig(2, 3, 4);
    cpu::AmxConfig wider = taller;
    ++taller.rows[tile];
    wider.row_bytes[tile] += 4;
    for (const cpu::AmxConfig& config : {taller, wider}) {
      ASSERT_OK(unit.LoadConfig(config));
      EXPECT_THAT(unit.AddSignedTimesUnsigned(0, 1, 2), FaultsWith("do not match"));
    }
  }
}

TEST(AmxModelTest, MovesOnlyTheConfiguredShapeAndZeroesTheRest) {
  TileUnit unit;
  TileUnit::Tile sevens;
  for (TileUnit::Row& row : sevens) row.fill(7);
  ASSERT_OK(unit.LoadConfig(ProductConfig(2, 3, 4)));
  ASSERT_OK(unit.Load(0, &sevens, 64));
  EXPECT_EQ(unit.tile(0), (TileUnit::Tile{{{7, 7, 7}, {7, 7, 7}}}));

  ASSERT_OK(unit.LoadConfig(unit.config()));
  TileUnit::Tile stored = sevens;
  ASSERT_OK(unit.Store(0, &stored, 64));
  for (const int row : {0, 1}) std::fill_n(sevens[row].begin(), 3, 0);
  EXPECT_EQ(stored, sevens) << "loading a configuration erases the tiles";
}

TEST(AmxModelTest, BytesOfAAreSignedAndSumsWrapAround) {
  TileUnit unit = WithOneWordEach(0x80000000, 0x00000280, 0x000003FF);
  ASSERT_OK(unit.AddSignedTimesUnsigned(0, 1, 2));
  EXPECT_EQ(unit.tile(0)[0][0], 0x80000000U - 128 * 255 + 2 * 3);
}

TEST(AmxModelTest, Bf16FlushesDenormals) {
  const auto result = [](float sum, uint32_t a, uint32_t b) {
    TileUnit unit = WithOneWordEach(std::bit_cast<uint32_t>(sum), a, b);
    EXPECT_OK(unit.AddBf16(0, 1, 2));
    return std::bit_cast<float>(unit.tile(0)[0][0]);
  };
  EXPECT_EQ(result(1, 0x4000'4040, 0x40A0'40E0), 1 + 2 * 5 + 3 * 7);
  EXPECT_EQ(result(0, 0x0040, 0x7E80), 0) << "2^-127 is read as zero, even beside 2^126";
  EXPECT_EQ(result(0, 0x0080, 0x3F00), 0) << "half of 2^-126 is written as zero";
  EXPECT_EQ(result(0x1p-130F, 0, 0), 0);
}

}  // namespace
}  // namespace tiletune::test
