#include "tests/bench/kernels/results.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/json.h"
#include "ops/problem.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune::bench {
namespace {

// Two table cells: GFLOP/s, which only a matmul has, and GB/s over the bytes of all operands.
std::string Rates(const Result& result) {
  const v1::Problem& problem = result.tuned.problem();
  const v1::Matmul& m = problem.matmul();
  const double flops = 2.0 * m.m() * m.n() * m.k() * m.batch();
  return absl::StrFormat("%s | %.0f",
                         flops > 0 ? absl::StrFormat("%.0f", 1e-3 * flops / result.tuned_us) : "",
                         1e-3 * static_cast<double>(OperandBytes(problem)) / result.tuned_us);
}

}  // namespace

std::string JsonLine(const Result& result) {
  std::string line = absl::StrFormat(R"({"problem":%s,"tiling":%s,"tuned_us":%g,"default_us":%g)",
                                     ToJson(result.tuned.problem()), ToJson(result.tuned.tiling()),
                                     result.tuned_us, result.default_us);
  if (result.f32_us) absl::StrAppend(&line, R"(,"f32_us":)", *result.f32_us);
  if (result.packed_us) absl::StrAppend(&line, R"(,"packed_us":)", *result.packed_us);
  if (!result.limit.empty()) absl::StrAppend(&line, ",\"", result.limit, "_us\":", result.limit_us);
  if (result.best_peer.empty()) return line + R"(,"best_peer_us":null})";
  return absl::StrFormat(R"(%s,"best_peer":"%s","best_peer_us":%g})", line, result.best_peer,
                         result.best_peer_us);
}

std::string TableHead() {
  return "| Problem | Tuned | GFLOP/s | GB/s | Tuned against peer | Default against peer | Best "
         "peer | Share of limit |\n"
         "|---|---|---|---|---|---|---|---|";
}

std::string TableRow(const Result& result) {
  const auto against = [&](double us) {
    return result.best_peer.empty() ? "" : absl::StrFormat("%.2fx", result.best_peer_us / us);
  };
  const auto beside = [&](std::optional<double> us, const char* name) {
    return us ? absl::StrFormat(" (%.2fx %s)", *us / result.tuned_us, name) : "";
  };
  return absl::StrFormat(
      "| %s | %s%s | %s | %s | %s | %s | %s |", Describe(result.tuned.problem()),
      DescribeMicroseconds(result.tuned_us),
      beside(result.f32_us, "f32") + beside(result.packed_us, "packed"), Rates(result),
      against(result.tuned_us), against(result.default_us), result.best_peer,
      result.limit.empty()
          ? ""
          : absl::StrFormat("%.0f%% of %s", 100 * result.limit_us / result.tuned_us, result.limit));
}

std::string Summary(std::span<const Result> results) {
  // The ratios of each kind of problem, by what they compare.
  std::map<std::string, std::map<std::string, std::vector<double>>> kinds;
  for (const Result& result : results) {
    const v1::Matmul& matmul = result.tuned.problem().matmul();
    auto& ratios =
        kinds[matmul.m() == 0 ? "softmax" : Word(matmul.dtype()) + " " + Word(matmul.b_format())];
    if (!result.limit.empty())
      ratios["share of " + result.limit].push_back(result.limit_us / result.tuned_us);
    ratios["against the default"].push_back(result.default_us / result.tuned_us);
    if (result.packed_us) ratios["against packed"].push_back(*result.packed_us / result.tuned_us);
    if (result.best_peer.empty()) continue;
    ratios["against the best peer"].push_back(result.AgainstPeer());
    ratios["default against it"].push_back(result.best_peer_us / result.default_us);
  }
  std::string text = "Geometric means, and the worst in brackets:\n";
  for (const auto& [kind, ratios] : kinds) {
    absl::StrAppend(&text, kind, ":");
    for (const auto& [name, values] : ratios) {
      double logs = 0;
      for (const double value : values) logs += std::log(value);
      absl::StrAppendFormat(&text, " %s %.2f (%.2f);", name,
                            std::exp(logs / static_cast<double>(values.size())),
                            std::ranges::min(values));
    }
    text += '\n';
  }
  return text;
}

std::string Plot(std::span<const Result> results) {
  constexpr int kRowHeight = 18;
  constexpr int kTop = 44;
  constexpr int kParityX = 340;  // The x coordinate of a speed ratio of 1.
  const auto x = [](double ratio) {
    return kParityX + 110 * std::log2(std::clamp(ratio, 0.5, 16.0));
  };
  const auto bottom = static_cast<int>(kTop + kRowHeight * results.size());
  std::string svg = absl::StrFormat(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 %d" font-family="sans-serif" font-size="11">)"
      R"(<rect width="100%%" height="100%%" fill="white"/>)"
      R"(<text x="%d" y="14">Speed against the best peer. Bar: tuned. Dot: default.</text>)"
      "\n",
      bottom + 6, kParityX);
  for (const double tick : {0.5, 1.0, 2.0, 4.0, 8.0, 16.0}) {
    absl::StrAppendFormat(
        &svg,
        R"(<path d="M%.0f %dV%d" stroke="#ccc"/><text x="%.0f" y="%d" text-anchor="middle">%gx</text>)"
        "\n",
        x(tick), kTop - 4, bottom, x(tick), kTop - 8, tick);
  }
  int y = kTop + kRowHeight / 2;
  for (const Result& result : results) {
    if (result.best_peer.empty()) continue;
    absl::StrAppendFormat(
        &svg,
        R"(<text x="222" y="%d" text-anchor="end">%s</text><path d="M%d %dH%.0f" stroke="%s" stroke-width="12"/>)"
        R"(<circle cx="%.0f" cy="%d" r="2.5"/>)"
        "\n",
        y + 4, Describe(result.tuned.problem()), kParityX, y, x(result.AgainstPeer()),
        result.AgainstPeer() < 1 ? "#d9808f" : "#7facdb",
        x(result.best_peer_us / result.default_us), y);
    y += kRowHeight;
  }
  return svg + "</svg>\n";
}

}  // namespace tiletune::bench
