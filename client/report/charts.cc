#include "client/report/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/printable.h"
#include "ops/operator.h"
#include "tiletune/describe.h"

// The charts turn integer sizes into floating-point coordinates throughout, with no harm in
// rounding. NOLINTBEGIN(bugprone-narrowing-conversions)
namespace tiletune::report {
namespace {

// The size of a chart in pixels. Three fit side by side on the page.
constexpr double kWidth = 340;
constexpr double kHeight = 190;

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
                          anchor, Escaped(words));
  }

  std::string Finish() const { return text_ + "</svg>"; }

 private:
  std::string text_;
};

const char* StyleOf(SplitPicture::Outline outline) {
  using Outline = SplitPicture::Outline;
  return outline == Outline::kSolid ? "block" : outline == Outline::kDashed ? "base" : "";
}

}  // namespace

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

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
  if (times.empty())
    return "<p>No trials are stored here: the record was imported, or the device was busy.</p>";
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
  if (knobs.empty())
    return "<p>No one setting explains the times, or there are too few trials to tell.</p>";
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
  const SplitPicture picture =
      OperatorOf(answer.tiling()).PictureOf(answer.problem(), answer.tiling());
  if (picture.boxes.empty()) return absl::StrCat("<p>", Escaped(picture.caption), "</p>");
  // The output's place in the chart, which leaves room for the labels around it.
  constexpr double kLeft = 60;
  constexpr double kTop = 17;
  constexpr double kAcross = 270;
  constexpr double kDown = 138;
  Svg svg(kWidth, kHeight, "The split among cores");
  svg.Text(kLeft + kAcross / 2, 11, absl::StrCat(picture.column_name, " = ", picture.columns),
           "middle");
  svg.Text(kLeft - 4, kTop + kDown / 2 - 3, picture.row_name, "end");
  svg.Text(kLeft - 4, kTop + kDown / 2 + 10, absl::StrCat(picture.rows), "end");
  svg.Rect(kLeft, kTop, kAcross, kDown, "#8883");
  for (const SplitPicture::Box& box : picture.boxes) {
    svg.Rect(kLeft + box.column / picture.columns * kAcross, kTop + box.row / picture.rows * kDown,
             box.columns / picture.columns * kAcross, box.rows / picture.rows * kDown,
             box.core ? ColourOf(*box.core) : "none", StyleOf(box.outline));
  }
  svg.Text(kWidth / 2, kHeight - 17, picture.caption, "middle");
  if (picture.pieces > SplitPicture::kMostBoxes) {
    svg.Text(
        kWidth / 2, kHeight - 3,
        absl::StrCat("the first ", SplitPicture::kMostBoxes, " of ", picture.pieces, " are drawn"),
        "middle");
  }
  return svg.Finish();
}

std::string TableChart(const v1::Table& table) {
  if (table.rows().empty()) return "";
  constexpr double kLength = 1000;
  // A label needs this much room, and a turn of the hue by this angle keeps neighbours apart.
  constexpr double kLabelRoom = 36;
  constexpr int kHueStep = 137;
  const auto place = [&, least = static_cast<double>(table.rows(0).least())](int64_t size) {
    return kLength * std::log(static_cast<double>(size) / least) /
           std::log(static_cast<double>(table.rows().rbegin()->greatest() + 1) / least);
  };
  std::string svg = R"(<svg viewBox="0 0 1040 44" role="img" aria-label="The rows of the table">)";
  double free_from = 0;
  for (int hue = 0; const v1::TableRow& row : table.rows()) {
    const double left = place(row.least());
    absl::StrAppendFormat(
        &svg,
        R"svg(<rect class="block" x="%.1f" width="%.1f" height="26" fill="hsl(%d 55%% 62%%)"/>)svg",
        left, place(row.greatest() + 1) - left, hue);
    hue = (hue + kHueStep) % 360;
    if (left < free_from) continue;
    absl::StrAppendFormat(&svg, R"(<text x="%.1f" y="40">%d</text>)", left, row.least());
    free_from = left + kLabelRoom;
  }
  return svg + "</svg>";
}

}  // namespace tiletune::report
// NOLINTEND(bugprone-narrowing-conversions)
