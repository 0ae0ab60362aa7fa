#include "client/cli/views.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "client/cli/record_notes.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/provisional.h"
#include "ops/table.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune::cli {
namespace {

using Row = std::vector<std::string>;

std::string TimeOrDash(bool present, double time_us) {
  return present ? DescribeMicroseconds(time_us) : "-";
}

// The rate in brackets, or nothing for a problem whose work is unknown.
std::string Throughput(const v1::Problem& problem, double time_us) {
  const Work work = OperatorOf(problem).WorkOf(problem);
  if (work.amount == 0) return "";
  return absl::StrFormat(" (%.*f %s)", work.rate_decimals, work.amount / time_us / 1e3,
                         work.rate_unit);
}

std::string DescribeGain(const v1::Answer& answer) {
  if (IsProvisional(answer)) return "unknown: the device was busy";
  if (!answer.has_default_time_us()) return "unknown: the default has no time";
  if (!answer.has_gain()) {
    return answer.time_us() == answer.default_time_us() ? "none: this is the default tiling"
                                                        : "unknown: too few rounds to tell";
  }
  const v1::Gain& gain = answer.gain();
  return absl::StrFormat("%.2fx over the default's %s (95%%: %.2f to %.2f, %d rounds)",
                         gain.ratio(), DescribeMicroseconds(answer.default_time_us()), gain.low(),
                         gain.high(), gain.rounds());
}

std::string DescribeSearch(const v1::SearchSummary& search) {
  return absl::StrFormat(
      "%d of %d candidates in %.1f s, %d failed, %s", search.candidates_tried(),
      search.candidates_total(), search.elapsed_seconds(), search.candidates_failed(),
      search.converged() && !search.device_busy() ? "converged" : "not converged");
}

std::string DescribeTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", absl::FromUnixSeconds(time.seconds()),
                          absl::UTCTimeZone());
}

std::string GainOrDash(const v1::Answer& answer) {
  if (IsProvisional(answer)) return "provisional";
  if (!answer.has_default_time_us()) return "-";
  if (answer.search().entry_ignored()) return "ignored";
  std::string text = absl::StrFormat("%.2fx", answer.has_gain() ? answer.gain().ratio() : 1);
  if (const v1::Rival& rival = answer.rival(); rival.has_gain())
    absl::StrAppendFormat(&text, " (%.2fx %s)", rival.gain().ratio(), rival.name());
  return text;
}

Row RecordRow(const v1::Answer& record) {
  return {
      Describe(KeyOf(record)),
      record.target(),
      record.kernel_version(),
      TimeOrDash(record.has_time_us(), record.time_us()),
      GainOrDash(record),
      record.has_table() ? "a table: " + DescribeTable(record.table()) : Describe(record.tiling())};
}

Row AnswerRow(const v1::Answer& answer) {
  return {Describe(KeyOf(answer)), Word(answer.source()),
          TimeOrDash(answer.has_time_us(), answer.time_us()), GainOrDash(answer),
          Describe(answer.tiling())};
}

Row CandidateRow(const v1::Answer& candidate) {
  return {Describe(candidate.tiling()),
          candidate.source() == v1::SOURCE_DEFAULT ? "(default)" : ""};
}

Row TrialRow(const v1::Trial& trial) {
  return {absl::StrFormat("%.3f s", trial.elapsed_seconds()),
          Word(trial.stage()),
          Word(trial.outcome()),
          TimeOrDash(trial.has_time_us(), trial.time_us()),
          absl::StrCat(trial.samples()),
          Describe(trial.tiling()),
          trial.detail()};
}

Row DeviceRow(const v1::Device& device) {
  return {device.id(),
          device.target(),
          absl::StrCat(device.cores()),
          device.kernel_version(),
          device.has_job_id()  ? absl::StrCat("job ", device.job_id())
          : device.has_fault() ? "set aside"
          : device.reserved()  ? "reserved"
                               : "idle",
          device.has_fault() ? device.fault() : device.description()};
}

Row JobRow(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  return {absl::StrCat(job.id()),
          Word(job.kind()),
          Word(job.state()),
          job.has_sweep() ? absl::StrFormat("%d of %d problems done",
                                            job.sweep().stored() + job.sweep().tuned() +
                                                job.sweep().failed() + job.sweep().skipped(),
                                            job.sweep().total())
                          : Describe(job.query()),
          absl::StrFormat("%.1f s", progress.search().elapsed_seconds()),
          absl::StrCat(progress.search().candidates_tried()),
          TimeOrDash(progress.has_best_time_us(), progress.best_time_us()),
          job.error().message()};
}

}  // namespace

Table AnswerView(const v1::Answer& answer) {
  Table table;
  v1::Query unnamed = KeyOf(answer);
  unnamed.clear_kernel();
  table.Add({"problem", Describe(unnamed)});
  table.Add({"target", answer.target()});
  table.Add({"kernel", absl::StrCat(answer.kernel(), " ", answer.kernel_version())});
  table.Add({"source", Word(answer.source()) +
                           (answer.source() == v1::SOURCE_DEFAULT ? " (not tuned)" : "")});
  if (answer.has_borrowed_from()) table.Add({"from", Describe(answer.borrowed_from())});
  if (answer.has_measured_for()) table.Add({"note", DescribeMeasuredFor(answer)});
  table.Add({"tiling", Describe(answer.tiling())});
  // A stock operator's kernel is the vendor's, and sees to this itself.
  if (answer.ascend().needs_intrinsics_check() && !answer.ascend().has_bank_entry())
    table.Add({"needs", "intrinsicsCheck in the kernel; without it the output is wrong"});
  if (answer.has_time_us()) {
    table.Add({"time", absl::StrCat(DescribeMicroseconds(answer.time_us()),
                                    Throughput(answer.problem(), answer.time_us()))});
    table.Add({"gain", DescribeGain(answer)});
    if (answer.has_rival()) table.Add({"rival", Describe(answer.rival())});
  }
  if (answer.search().candidates_total() > 0)
    table.Add({"search", DescribeSearch(answer.search())});
  if (answer.search().entry_ignored()) table.Add({"warning", kEntryIgnored});
  if (answer.search().device_busy())
    table.Add({"warning", "provisional: the device was busy with other work"});
  if (answer.has_provenance()) {
    table.Add({"measured", absl::StrCat(DescribeTime(answer.provenance().time()), " on ",
                                        answer.provenance().host())});
  }
  return table;
}

ListView<v1::Answer> RecordsView() {
  return {.heading = {"PROBLEM", "TARGET", "VERSION", "TIME", "GAIN", "TILING"},
          .row = RecordRow,
          .when_empty = "no records"};
}

ListView<v1::Answer> AnswersView() {
  return {.heading = {"PROBLEM", "SOURCE", "TIME", "GAIN", "TILING"},
          .row = AnswerRow,
          .when_empty = "no answers"};
}

ListView<v1::Answer> CandidatesView() {
  return {.heading = {"TILING"}, .row = CandidateRow, .when_empty = "no candidates"};
}

ListView<v1::Trial> TrialsView() {
  return {.heading = {"AT", "STAGE", "OUTCOME", "TIME", "SAMPLES", "TILING", "DETAIL"},
          .row = TrialRow,
          .when_empty = "no trials"};
}

ListView<v1::Device> DevicesView() {
  return {.heading = {"DEVICE", "TARGET", "CORES", "VERSION", "STATE", "DESCRIPTION"},
          .row = DeviceRow,
          .when_empty = "no devices"};
}

ListView<v1::Job> JobsView() {
  return {.heading = {"ID", "KIND", "STATE", "PROBLEM", "ELAPSED", "TRIED", "BEST", "ERROR"},
          .row = JobRow,
          .when_empty = "no jobs"};
}

}  // namespace tiletune::cli
