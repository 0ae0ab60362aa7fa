#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tiletune {

// How a tiling divides a problem's output among the cores, for the report to draw. The unit of
// every position and size is one element of the output.
struct SplitPicture {
  // More boxes than this would be too small to see, and would make the report slow to open.
  static constexpr int64_t kMostBoxes = 1500;

  enum class Outline { kNone, kSolid, kDashed };

  struct Box {
    double row, column, rows, columns;
    std::optional<int64_t> core;  // Chooses the colour. A box without a core is not filled.
    Outline outline = Outline::kSolid;
  };

  int64_t rows = 0, columns = 0;
  const char* row_name = "";
  const char* column_name = "";
  std::vector<Box> boxes;  // Empty if there is nothing to draw; the caption then says why.
  int64_t pieces = 0;      // How many pieces of work there are, drawn or not.
  std::string caption;
};

}  // namespace tiletune
