#include "client/report/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ops/matmul/block_schedule.h"
#include "tiletune/describe.h"
#include "ops/matmul/shape.h"
#include "ops/softmax/shape.h"
#include "base/arithmetic.h"

// Sizes become coordinates throughout.
// NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::report {
namespace {

constexpr double kWidth = 340;
constexpr double kHeight = 190;
constexpr int64_t kMostBlocksDrawn = 1500;

// Neighbouring cores get hues far apart.
std::string ColourOf(int64_t core) {
  return absl::StrFormat("hsl(%d,55%%,68%%)", (210 + core * 137) % 360);
}

class Svg {
 public:
  Svg(double width, double height, const char* label)
      : text_(absl::StrFormat(R"(<svg viewBox="0 0 %g %g" width="%g" role="img" aria-label="%s">)",
                              width, height, width, label)) {}

  void Rect(double x, double y, double width, double height, const std::string& fill,
            const char* style = "") {
    absl::StrAppendFormat(
        &text_, R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s" class="%s"/>)", x,
        y, width, height, fill, style);
  }

  void Path(const std::string& steps, const char* style) {
    absl::StrAppend(&text_, R"(<path d=")", steps, R"(" class=")", style, R"("/>)");
  }

  void Text(double x, double y, const std::string& words, const char* anchor = "start") {
    absl::StrAppendFormat(&text_, R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y,
                          anchor, words);
  }

  std::string Finish() const { return text_ + "</svg>"; }

 private:
  std::string text_;
};

// A matrix on the page, and its captions.
class Canvas {
 public:
  Canvas(int64_t rows, int64_t columns, const char* row_name, const char* column_name)
      : rows_(rows), columns_(columns) {
    svg_.Text(kLeft + kAcross / 2, 11, absl::StrCat(column_name, " = ", columns), "middle");
    svg_.Text(kLeft - 4, kTop + kDown / 2 - 3, row_name, "end");
    svg_.Text(kLeft - 4, kTop + kDown / 2 + 10, absl::StrCat(rows), "end");
    svg_.Rect(kLeft, kTop, kAcross, kDown, "#8883");
  }

  void Box(double row, double column, double rows, double columns, const std::string& fill,
           const char* style = "block") {
    svg_.Rect(kLeft + column / columns_ * kAcross, kTop + row / rows_ * kDown,
              columns / columns_ * kAcross, rows / rows_ * kDown, fill, style);
  }

  std::string Finish(const std::string& caption, int64_t blocks) {
    svg_.Text(kWidth / 2, kHeight - 17, caption, "middle");
    if (blocks > kMostBlocksDrawn) {
      svg_.Text(kWidth / 2, kHeight - 3,
                absl::StrCat("the first ", kMostBlocksDrawn, " of ", blocks, " are drawn"),
                "middle");
    }
    return svg_.Finish();
  }

 private:
  static constexpr double kLeft = 60, kTop = 17, kAcross = 270, kDown = 138;

  double rows_, columns_;
  Svg svg_{kWidth, kHeight, "The split among cores"};
};

// A split block is drawn as stripes, one for each slice of K.
std::string MatmulSplit(const MatmulShape& shape, const v1::MatmulTiling& tiling) {
  const BlockSchedule blocks(shape, tiling);
  Canvas canvas(shape.m, shape.n, "M", "N");
  int64_t drawn = 0;
  for (int64_t tile = 0; tile < blocks.tiles_per_product() && drawn < kMostBlocksDrawn; ++tile) {
    const Block box = blocks.Tile(tile);
    const int64_t slices = tile < blocks.whole_tiles() ? 1 : blocks.slices();
    for (int64_t slice = 0; slice < slices; ++slice, ++drawn) {
      canvas.Box(box.m0 + 1.0 * box.m * slice / slices, box.n0, 1.0 * box.m / slices, box.n,
                 ColourOf(blocks.SliceItem(tile, slice) % tiling.used_cores()),
                 slices == 1 ? "block" : "");
    }
    if (slices > 1) canvas.Box(box.m0, box.n0, box.m, box.n, "none");
  }
  const Block first = blocks.Tile(0);
  canvas.Box(0, 0, std::min<int64_t>(tiling.base_m(), first.m),
             std::min<int64_t>(tiling.base_n(), first.n), "none", "base");
  return canvas.Finish(blocks.split_tiles() > 0 ? absl::StrCat("stripes: ", blocks.slices(),
                                                               " slices of K; dashed: a base tile")
                                                : "a colour for each core; dashed: a base tile",
                       blocks.items() / shape.batch);
}

// Each core takes a run of consecutive tiles.
std::string SoftmaxSplit(const SoftmaxShape& shape, const v1::SoftmaxTiling& tiling) {
  const bool strips = shape.a0 > 1;
  const bool splits_rows = tiling.template_() == v1::SOFTMAX_TEMPLATE_AR_SPLIT_ROW;
  const int64_t columns = strips ? shape.a0 : shape.r;
  const int64_t width = strips ? tiling.tile_a() : splits_rows ? tiling.tile_r() : shape.r;
  const int64_t height = strips ? 1 : tiling.tile_a();
  const int64_t across = CeilDiv(columns, width);
  const int64_t tiles = CeilDiv(shape.a1, height) * across;
  Canvas canvas(shape.a1, columns, "A1", strips ? "A0" : "R");
  for (int64_t tile = 0; tile < std::min(tiles, kMostBlocksDrawn); ++tile) {
    const int64_t row = tile / across * height;
    const int64_t column = tile % across * width;
    canvas.Box(row, column, std::min(height, shape.a1 - row), std::min(width, columns - column),
               ColourOf(tile * tiling.used_cores() / tiles), tiles > 60 ? "" : "block");
  }
  return canvas.Finish("a colour for each core", tiles);
}

}  // namespace

std::string GainBar(const v1::Gain& gain, double largest) {
  constexpr double kBarWidth = 130;
  const auto x = [&](double ratio) {
    return 4 + (kBarWidth - 8) * std::clamp(std::log(ratio) / std::log(largest), 0.0, 1.0);
  };
  Svg svg(kBarWidth, 14, "The gain and its interval");
  svg.Rect(x(1), 2, x(gain.ratio()) - x(1), 10, ColourOf(0));
  svg.Path(absl::StrFormat("M%.1f 3v8m0 -4H%.1fm0 -4v8", x(gain.low()), x(gain.high())), "axis");
  return svg.Finish();
}

std::string ConvergenceChart(const std::vector<v1::Trial>& trials) {
  std::vector<double> times;
  for (const v1::Trial& trial : trials) {
    if (trial.stage() == v1::STAGE_SEARCH && trial.has_time_us()) times.push_back(trial.time_us());
  }
  if (times.empty()) return "<p>No trials are stored here: the record was imported.</p>";
  constexpr double kLeft = 62;
  constexpr double kBottom = kHeight - 22;
  const double low = std::ranges::min(times);
  const double high = std::clamp(std::ranges::max(times), 1.1 * low, 2 * std::max(low, times[0]));
  const auto x = [&](size_t trial) {
    return kLeft + 5 + (kWidth - kLeft - 12) * trial / times.size();
  };
  const auto y = [&](double time) {
    return kBottom - 5 -
           (kBottom - 15) * std::log(std::min(time, high) / low) / std::log(high / low);
  };
  Svg svg(kWidth, kHeight, "Each trial's time, and the best so far");
  std::string dots;
  std::string best = absl::StrFormat("M%.1f %.1f", x(0), y(times[0]));
  double least = times[0];
  const size_t stride = times.size() / 500 + 1;
  for (size_t i = 0; i < times.size(); ++i) {
    if (i % stride == 0) absl::StrAppendFormat(&dots, "M%.0f %.0fh0", x(i), y(times[i]));
    if (times[i] < least) absl::StrAppendFormat(&best, "H%.1fV%.1f", x(i), y(times[i]));
    least = std::min(least, times[i]);
  }
  svg.Path(absl::StrFormat("M%g 4V%gH%g", kLeft, kBottom, kWidth), "axis");
  svg.Path(absl::StrFormat("M%g %.1fH%g", kLeft, y(times[0]), kWidth), "base");
  svg.Path(dots, "dots");
  svg.Path(absl::StrFormat("%sH%.1f", best, x(times.size())), "best");
  svg.Text(kLeft - 4, y(high) + 4, DescribeMicroseconds(high), "end");
  svg.Text(kLeft - 4, y(low) + 4, DescribeMicroseconds(low), "end");
  svg.Text((kLeft + kWidth) / 2, kHeight - 5,
           absl::StrCat(times.size(), " trials; dashed: the default"), "middle");
  return svg.Finish();
}

std::string KnobChart(const std::vector<Knob>& knobs) {
  constexpr size_t kMostKnobs = 8;
  constexpr double kLeft = 110;
  if (knobs.empty()) return "<p>No one setting explains the times.</p>";
  Svg svg(kWidth, kHeight, "The share of the variance that each setting explains");
  for (size_t i = 0; i < std::min(knobs.size(), kMostKnobs); ++i) {
    const double top = 6 + 22.0 * i;
    const double width = knobs[i].share * (kWidth - kLeft - 36);
    svg.Text(kLeft - 6, top + 11, knobs[i].name, "end");
    svg.Rect(kLeft, top, width, 14, ColourOf(0));
    svg.Text(kLeft + width + 4, top + 11, absl::StrFormat("%.0f%%", 100 * knobs[i].share));
  }
  return svg.Finish();
}

std::string SplitChart(const v1::Answer& answer) {
  if (answer.tiling().matmul().ascend().no_entry()) return "<p>The operator chooses the split.</p>";
  const v1::Problem& problem = answer.problem();
  return problem.has_matmul()
             ? MatmulSplit(MatmulShape(problem.matmul()), answer.tiling().matmul())
             : SoftmaxSplit(SoftmaxShape(problem.softmax()), answer.tiling().softmax());
}

}  // namespace tiletune::report
// NOLINTEND(bugprone-narrowing-conversions)
