#include <algorithm>
#include <sstream>

#include "absl/strings/str_split.h"
#include "client/report/analysis.h"
#include "client/report/charts.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

report::Entry EntryWith(double weight, double gain) {
  report::Entry entry = {.item = {.weight = weight}, .answer = Parse<v1::Answer>(R"(
      problem {matmul {m: 8 n: 8 k: 8 batch: 1 dtype: DTYPE_F32 out_dtype: DTYPE_F32}}
      source: SOURCE_MEASURED time_us: 1 default_time_us: 1
      tiling {matmul {used_cores: 2 single_core_m: 8 single_core_n: 8 single_core_k: 4
                      schedule: SCHEDULE_SPLIT_K}})")};
  if (gain > 1) entry.answer.mutable_gain()->set_ratio(gain);
  return entry;
}

TEST(ReportTest, TheWeightedGainIsOfTotalTime) {
  EXPECT_DOUBLE_EQ(report::WeightedGain({EntryWith(3, 3), EntryWith(1, 1)}), 2);
}

TEST(ReportTest, AKnobMattersByTheVarianceThatItExplains) {
  std::vector<v1::Trial> trials(40);
  for (int i = 0; v1::Trial& trial : trials) {
    trial.set_stage(v1::STAGE_SEARCH);
    trial.mutable_tiling()->mutable_matmul()->mutable_cpu()->set_pack_b(i % 2 == 0);
    trial.mutable_tiling()->mutable_matmul()->set_base_m(i / 2);
    trial.set_time_us(1 + i++ % 2);
  }
  const std::vector<report::Knob> knobs = report::KnobsOf(trials);
  ASSERT_EQ(knobs.size(), 1);
  EXPECT_EQ(knobs[0].name, "pack_b");
  EXPECT_NEAR(knobs[0].share, 1, 1e-9);
}

TEST(ReportTest, UsersTextStaysText) {
  report::Entry entry = EntryWith(1, 2);
  entry.item.name = "=<script>";
  entry.answer.set_kernel("<img>");
  entry.trials.push_back(Parse<v1::Trial>("outcome: OUTCOME_CRASHED detail: '<iframe>'"));
  std::ostringstream html;
  report::WriteHtml({entry}, html);
  for (const std::string tag : {"script", "img", "iframe"}) {
    EXPECT_THAT(html.str(), testing::Not(HasSubstr("<" + tag)));
    EXPECT_THAT(html.str(), HasSubstr("&lt;" + tag + "&gt;"));
  }
  EXPECT_THAT(html.str(), HasSubstr("2 slices of K"));
  std::ostringstream csv;
  report::WriteTable({entry}, csv);
  EXPECT_THAT(csv.str(), HasSubstr(",'=<script>,"));
}

TEST(ReportTest, NoColumnDrivesATerminalOrASpreadsheet) {
  const std::string text = "\x1b=2+2\xc2\x9b\r\n";
  report::Entry entry = EntryWith(1, 2);
  entry.item.name = text;
  entry.answer.set_target(text);
  entry.answer.set_kernel(text);
  entry.answer.set_kernel_version(text);
  entry.answer.mutable_rival()->set_name(text);
  std::ostringstream csv;
  report::WriteTable({entry}, csv);
  const std::vector<std::string> cells = absl::StrSplit(csv.str(), ',');
  EXPECT_EQ(std::ranges::count(cells, "' =2+2   "), 5) << csv.str();
}

TEST(ReportTest, AChartsLabelsStayText) {
  EXPECT_THAT(report::KnobChart({{.name = "<b>", .share = 1}}), HasSubstr("&lt;b&gt;"));
}

TEST(ReportTest, FewTrialsExplainNothing) {
  std::vector<v1::Trial> trials(7);
  for (int i = 0; v1::Trial& trial : trials) {
    trial.set_stage(v1::STAGE_SEARCH);
    trial.mutable_tiling()->mutable_matmul()->set_base_m(i % 2);
    trial.set_time_us(1 + i++ % 2);
  }
  EXPECT_TRUE(report::KnobsOf(trials).empty());
}

TEST(ReportTest, NoGainIsHeadlinedWithoutAQuietMeasurement) {
  report::Entry busy = EntryWith(1, 36);
  busy.answer.mutable_search()->set_device_busy(true);
  report::Entry untuned = EntryWith(1, 1);
  untuned.answer.set_source(v1::SOURCE_DEFAULT);
  untuned.answer.clear_default_time_us();
  std::ostringstream html;
  report::WriteHtml({busy, untuned}, html);
  EXPECT_THAT(html.str(), HasSubstr("<b>no</b>weighted gain"));
  EXPECT_THAT(html.str(), HasSubstr("<b>1</b>provisional"));
  EXPECT_THAT(html.str(), testing::Not(HasSubstr("36.00x")));
}

}  // namespace
}  // namespace tiletune::test
