#include "client/report/report.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/report/charts.h"
#include "ops/key.h"
#include "ops/provisional.h"
#include "ops/table.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"
#include "workload/native_csv.h"

namespace tiletune::report {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>tiletune report</title>
<style>
:root{color-scheme:light dark}
body{font:14px/1.45 system-ui,sans-serif;max-width:1120px;margin:2em auto;padding:0 1em}
h3{margin:0} a{color:inherit} small,figcaption,th{opacity:.7;font-weight:normal}
.cards,.charts{display:flex;flex-wrap:wrap;gap:1em 2em} .cards b{display:block;font-size:2em}
.wide{overflow-x:auto} table{border-collapse:collapse;width:100%}
th,td{padding:.3em .6em;text-align:left;border-bottom:1px solid #8884}
.n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}
section{border-top:1px solid #8884;padding:1em 0} section p{margin:.3em 0;overflow-wrap:anywhere}
figure{margin:.5em 0;width:340px;max-width:100%} figure svg{max-width:100%}
svg text{font-size:11px;fill:currentColor} path{fill:none}
.axis{stroke:currentColor} .block{stroke:Canvas;stroke-width:.8}
.base{stroke:currentColor;stroke-dasharray:4 3} .best{stroke:#2f7ed8;stroke-width:2}
.dots{stroke:#888a;stroke-width:3.5;stroke-linecap:round}
</style></head><body><h1>tiletune report</h1>
)";

bool IsMeasured(const Entry& entry) { return entry.answer.source() == v1::SOURCE_MEASURED; }

// Whether a problem's time was compared with the default's, on a quiet device.
bool HasComparison(const Entry& entry) {
  return entry.answer.has_default_time_us() && !IsProvisional(entry.answer);
}

bool HasGain(const Entry& entry) { return entry.answer.has_gain() && !IsProvisional(entry.answer); }

bool IsFailure(const v1::Trial& trial) {
  return trial.outcome() != v1::OUTCOME_OK && trial.outcome() != v1::OUTCOME_DISTURBED;
}

std::string TitleOf(const Entry& entry) {
  return absl::StrCat(Escaped(Describe(KeyOf(entry.answer))), " <small>", Escaped(entry.item.name),
                      "</small>");
}

std::string RemarksOf(const Entry& entry) {
  const v1::SearchSummary& search = entry.answer.search();
  if (entry.answer.source() == v1::SOURCE_COVERED)
    return search.device_busy() ? "covered, provisional" : "covered";
  if (!IsMeasured(entry)) return "not tuned";
  return absl::StrCat(
      IsConverged(entry.answer) ? "converged" : "not converged",
      search.device_busy() ? ", provisional" : "",
      search.candidates_failed() > 0 ? absl::StrCat(", ", search.candidates_failed(), " failed")
                                     : "",
      entry.answer.has_rival() ? "<br>" + Escaped(Describe(entry.answer.rival())) : "");
}

void WriteSummary(const std::vector<Entry>& entries, std::ostream& out) {
  const bool has_times = std::ranges::any_of(entries, HasComparison);
  int64_t failures = 0;
  for (const Entry& entry : entries) failures += entry.answer.search().candidates_failed();
  out << absl::StrFormat(
      R"(<div class="cards"><div><b>%s</b>weighted gain over the default</div>)"
      "<div><b>%d of %d</b>problems measured</div><div><b>%d</b>beat the default</div>"
      "<div><b>%d</b>failed candidates</div><div><b>%d</b>provisional</div></div>\n",
      has_times ? absl::StrFormat("%.2fx", WeightedGain(entries)) : "no",
      std::ranges::count_if(entries, IsMeasured), entries.size(),
      std::ranges::count_if(entries, [](const Entry& entry) { return HasGain(entry); }), failures,
      std::ranges::count_if(entries,
                            [](const Entry& entry) { return IsProvisional(entry.answer); }));
}

void WriteGains(const std::vector<Entry>& entries, std::ostream& out) {
  double largest = 1.2;
  double weight = 0;
  for (const Entry& entry : entries) {
    largest = std::max(largest, GainOf(entry.answer).high());
    weight += entry.item.weight;
  }
  out << R"(<h2>Gain by problem</h2><div class="wide"><table><tr><th>Problem<th class="n">Weight)"
         R"(<th class="n">Default<th class="n">Tuned<th class="n">Gain<th class="n">95% interval)"
         "<th><th>Search\n";
  for (size_t i = 0; i < entries.size(); ++i) {
    const v1::Answer& answer = entries[i].answer;
    const v1::Gain gain = GainOf(answer);
    const auto time = [](double time_us) {
      return time_us > 0 ? DescribeMicroseconds(time_us) : "";
    };
    const bool linked = i < kDetailedEntries && IsMeasured(entries[i]);
    out << absl::StrFormat(
        R"(<tr><td><a%s>%s</a><td class="n">%.1f%%<td class="n">%s<td class="n">%s<td class="n">%s)"
        R"(<td class="n">%s<td>%s<td>%s)"
        "\n",
        linked ? absl::StrCat(R"( href="#p)", i, "\"") : "", TitleOf(entries[i]),
        weight > 0 ? 100 * entries[i].item.weight / weight : 0, time(answer.default_time_us()),
        time(answer.time_us()),
        HasComparison(entries[i]) ? absl::StrFormat("%.2fx", gain.ratio()) : "",
        HasGain(entries[i]) ? absl::StrFormat("%.2f to %.2f", gain.low(), gain.high()) : "",
        HasGain(entries[i]) ? GainBar(gain, largest) : "", RemarksOf(entries[i]));
  }
  out << "</table></div>\n";
}

void WriteFailures(const std::vector<Entry>& entries, std::ostream& out) {
  // A broken kernel can fail thousands of trials in the same way, so only the first are listed.
  constexpr int kMostListed = 200;
  out << R"(<h2>Failures</h2><div class="wide"><table>)";
  int failures = 0;
  for (const Entry& entry : entries) {
    for (const v1::Trial& trial : entry.trials) {
      if (!IsFailure(trial) || ++failures > kMostListed) continue;
      out << "<tr><td>" << TitleOf(entry) << "<td>" << Word(trial.outcome()) << "<td>"
          << Escaped(Describe(trial.tiling())) << "<td>" << Escaped(trial.detail()) << '\n';
    }
  }
  out << "</table></div>";
  if (failures == 0) out << "<p>No stored trial failed.</p>\n";
  if (failures > kMostListed) out << "<p>And " << failures - kMostListed << " more.</p>\n";
}

void WriteDetails(const std::vector<Entry>& entries, std::ostream& out) {
  out << "<h2>Details</h2>\n";
  for (size_t i = 0; i < std::min(entries.size(), kDetailedEntries); ++i) {
    const Entry& entry = entries[i];
    if (!IsMeasured(entry)) continue;
    out << absl::StrFormat(
        R"(<section id="p%d"><h3>%s</h3><p>%s<br><small>%s, %s %s</small></p><div class="charts">)"
        "<figure><figcaption>Convergence</figcaption>%s</figure>"
        "<figure><figcaption>Which settings mattered (variance explained)</figcaption>%s</figure>"
        "<figure><figcaption>The chosen split</figcaption>%s</figure></div></section>\n",
        i, TitleOf(entry), Escaped(Describe(entry.answer.tiling())), Escaped(entry.answer.target()),
        Escaped(entry.answer.kernel()), Escaped(entry.answer.kernel_version()),
        ConvergenceChart(entry.trials), KnobChart(KnobsOf(entry.trials)), SplitChart(entry.answer));
  }
  if (entries.size() > kDetailedEntries) {
    out << "<p>Details and failures are those of the " << kDetailedEntries << " heaviest.</p>\n";
  }
}

void WriteTilingTables(const std::vector<v1::Answer>& tables, std::ostream& out) {
  if (!tables.empty()) out << "<h2>Tables</h2>\n";
  for (const v1::Answer& stored : tables) {
    const v1::Table& table = stored.table();
    out << absl::StrFormat(
        R"(<section><h3>%s <small>%s%s</small></h3>%s<div class="wide"><table>)"
        R"(<tr><th class="n">From<th class="n">To<th class="n">Written for<th>Tiling)",
        Escaped(Describe(KeyOf(stored))), Escaped(DescribeTable(table)),
        IsProvisional(stored) ? ", provisional" : "", TableChart(table));
    for (const v1::TableRow& row : table.rows()) {
      out << absl::StrFormat(R"(<tr><td class="n">%d<td class="n">%d<td class="n">%d<td>%s)",
                             row.least(), row.greatest(), row.written_for(),
                             Escaped(Describe(row.tiling())));
    }
    out << "</table></div></section>\n";
  }
}

}  // namespace

void WriteHtml(const std::vector<Entry>& entries, std::ostream& out,
               const std::vector<v1::Answer>& tables) {
  out << kHead;
  WriteSummary(entries, out);
  WriteGains(entries, out);
  WriteTilingTables(tables, out);
  WriteFailures(entries, out);
  WriteDetails(entries, out);
  out << "</body></html>\n";
}

void WriteTable(const std::vector<Entry>& entries, std::ostream& out) {
  std::vector<WorkItem> items;
  for (const Entry& entry : entries) {
    items.push_back(entry.item);
    CopyKey(entry.answer, items.back().query);
  }
  std::vector<workload::Cells> table = NativeTable(items);
  table[0].insert(table[0].end(), {"source", "time_us", "default_time_us", "gain", "gain_low",
                                   "gain_high", "tried", "failed", "converged", "tiling",
                                   "provisional", "rival", "rival_time_us", "gain_over_rival"});
  for (size_t i = 0; i < entries.size(); ++i) {
    const v1::Answer& answer = entries[i].answer;
    const v1::Gain gain = GainOf(answer);
    const auto number = [](bool present, double value) {
      return present ? absl::StrCat(value) : "";
    };
    table[i + 1].insert(
        table[i + 1].end(),
        {Word(answer.source()), number(answer.has_time_us(), answer.time_us()),
         number(answer.has_default_time_us(), answer.default_time_us()),
         number(HasComparison(entries[i]), gain.ratio()), number(HasGain(entries[i]), gain.low()),
         number(HasGain(entries[i]), gain.high()), absl::StrCat(answer.search().candidates_tried()),
         absl::StrCat(answer.search().candidates_failed()), IsConverged(answer) ? "1" : "0",
         Describe(answer.tiling()), IsProvisional(answer) ? "1" : "0", answer.rival().name(),
         number(answer.rival().has_time_us(), answer.rival().time_us()),
         number(answer.rival().has_gain(), answer.rival().gain().ratio())});
  }
  WriteCsv(table, out);
}

}  // namespace tiletune::report
