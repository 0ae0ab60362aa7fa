#include "server/doctor/device_exam.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "api/finding.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/job_kind.h"
#include "server/tuning/resident_driver.h"
#include "server/tuning/restart_driver.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune {
namespace {

// A probe takes milliseconds, so a step that lasts this long has hung.
constexpr double kStepSeconds = 60;

constexpr const char* kReportIt = "report this message";

}  // namespace

DeviceExam::DeviceExam(const Catalog& catalog, const Backend& backend,
                       const SchedulerOptions& options, const v1::Device& device,
                       const Report& report, const StillWanted& still_wanted)
    : catalog_(catalog),
      plan_(backend.PlanForDoctor()),
      description_(device),
      report_(report),
      assume_quiet_(options.assume_quiet),
      device_(
          options.worker_program, device, options.backends,
          [&still_wanted] { return !still_wanted().ok(); }, backend.WorkerEnvironment()) {}

absl::Status DeviceExam::RunProbes(bool thorough) {
  std::map<std::string, std::vector<v1::Query>> keys_with_banks;
  for (v1::Query probe : plan_.probes) {
    probe.set_target(description_.target());
    const absl::StatusOr<v1::Query> key = catalog_.MakeKey(probe);
    const std::unique_ptr<const JobKind> kind = JobKindOf(probe);
    if (kind->reads_tilings_at_start()) {
      // A target may have no bank for an operator, and then no key.
      if (key.ok() && kind->RequireAbleDevice({&description_, 1}, "").ok())
        keys_with_banks[key->kernel()].push_back(*key);
    } else if (!faulty_) {
      TT_RETURN_IF_ERROR(key.ok() ? RunFamilies(*key) : key.status());
    }
  }
  for (const auto& [kernel, keys] : keys_with_banks) {
    if (!faulty_) TT_RETURN_IF_ERROR(RunStockOperator(keys, thorough));
  }
  device_.Stop();
  return absl::OkStatus();
}

absl::Status DeviceExam::RunSearches(double seconds) {
  bool has_examined = false;
  for (v1::Query query : plan_.searches) {
    if (faulty_) break;
    query.set_target(description_.target());
    TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
    const absl::StatusOr<std::string> result = Search(key, seconds);
    TT_RETURN_IF_ERROR(Note("tune " + Describe(key.problem()), result, kReportIt));
    if (!result.ok() || std::exchange(has_examined, true)) continue;
    const auto findings = device_.Examine(device_.Now() + 5 * kStepSeconds);
    if (!findings.ok()) TT_RETURN_IF_ERROR(Note("timing", findings.status(), kReportIt));
    for (v1::Finding finding : findings.value_or(std::vector<v1::Finding>())) {
      finding.set_step(absl::StrCat(description_.id(), ": ", finding.step()));
      TT_RETURN_IF_ERROR(report_(finding));
    }
  }
  return absl::OkStatus();
}

absl::Status DeviceExam::RunFamilies(const v1::Query& key) {
  // A registered kernel that does not declare this problem has no candidates for it.
  const auto space = catalog_.MakeSpace(key);
  const auto candidates = space.ok() ? (*space)->Candidates() : space.status();
  if (!candidates.ok()) return absl::OkStatus();

  absl::Status ready = device_.Build(key, **space);
  if (ready.ok()) ready = device_.Prepare(key, 1, device_.Now() + kStepSeconds);
  TT_RETURN_IF_ERROR(Note("load " + key.kernel(),
                          ready.ok() ? absl::StatusOr<std::string>(Describe(key.problem())) : ready,
                          plan_.advice_for(ready)));
  std::set<std::string> seen;
  for (const v1::Tiling& tiling : *candidates) {
    if (!ready.ok() || faulty_ || !seen.insert(plan_.family_of(tiling)).second) continue;
    const absl::StatusOr<std::string> result = Launch(**space, tiling);
    TT_RETURN_IF_ERROR(Note(plan_.family_of(tiling), result,
                            IsDeviceFault(result.status())
                                ? plan_.advice_for(result.status())
                                : "tuning records such a failure and goes on with the other "
                                  "families; report this message"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> DeviceExam::Launch(const Space& space, const v1::Tiling& tiling) {
  TT_ASSIGN_OR_RETURN(const LaunchResult result,
                      device_.Launch({.tiling = tiling,
                                      .variant = space.VariantOf(tiling),
                                      .check = true,
                                      .watchdog_seconds = kStepSeconds,
                                      .deadline = device_.Now() + 2 * kStepSeconds}));
  if (result.outcome == v1::OUTCOME_OK) return "matches the reference";
  return absl::AbortedError(
      absl::StrCat(Word(result.outcome), ": ", result.detail, "; with ", Describe(tiling)));
}

// A closed selector may send a probe to another operator, so the bank fails only if all probes do.
absl::Status DeviceExam::RunStockOperator(const std::vector<v1::Query>& keys, bool thorough) {
  const std::string step = keys.front().kernel() + " bank";
  absl::StatusOr<std::string> result;
  for (const v1::Query& key : keys) {
    result = TryEntry(key);
    if (result.ok() || absl::IsNotFound(result.status()) || IsDeviceFault(result.status())) break;
  }
  if (absl::IsNotFound(result.status())) {
    v1::Finding absent = MakeFinding(absl::StrCat(description_.id(), ": ", step), result, "");
    absent.set_result(v1::STEP_RESULT_ABSENT);
    return report_(absent);
  }
  TT_RETURN_IF_ERROR(
      Note(step, result,
           absl::StrCat("only tuning ", keys.front().kernel(),
                        " needs this; report this message with the toolkit's version")));
  for (const v1::Query& key : keys) {
    if (thorough && !faulty_) TT_RETURN_IF_ERROR(ExamineBank(key));
  }
  return absl::OkStatus();
}

// Times a stock operator with no entry, with the controls, and with the default as its entry.
absl::StatusOr<std::string> DeviceExam::TryEntry(const v1::Query& key) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  JobSettings settings = {.key = key, .budget_seconds = 5 * kStepSeconds, .assume_quiet = true};
  TT_ASSIGN_OR_RETURN(settings.given, space->Default());
  Pace pace = StockJob::PaceFor(settings);
  // A diagnosis needs no gain, so it holds no playoff.
  pace.fewest_playoff_rounds = pace.most_playoff_rounds = 0;
  StockJob job(settings, *space, pace);
  while (job.PlanVisit()) TT_RETURN_IF_ERROR(StockJob::VisitAll(std::array{&job}, device_));
  TT_RETURN_IF_ERROR(job.Finish().answer.status());
  return "the operator reads our entry, and matches the reference, on " + Describe(key.problem());
}

// Times a stock operator on one problem with no bank entry, with a poor one, and with the best of
// each algorithm. Where the problem's key has two spellings, the poor entry is tried under each.
absl::Status DeviceExam::ExamineBank(const v1::Query& key) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Tiling> candidates, space->Candidates());
  const auto entry_of = [&](const v1::Tiling& tiling) {
    return space->MakeAnswer(key, v1::SOURCE_CANDIDATE, tiling);
  };
  std::vector<std::pair<std::string, v1::Answer>> entries = {
      {"no entry", entry_of(JobKindOf(key)->OwnChoice().value_or(v1::Tiling()))}};
  if (const std::optional<v1::Tiling> poor = space->Control()) {
    v1::Answer control = entry_of(*poor);
    const std::string twin = control.ascend().twin_bank_entry();
    control.mutable_ascend()->clear_twin_bank_entry();
    entries.emplace_back("a poor entry", control);
    control.mutable_ascend()->set_bank_entry(twin);
    if (!twin.empty()) entries.emplace_back("a poor entry, under its twin key", control);
  }
  for (size_t i = 0; i < space->CountLeaders(candidates); ++i)
    entries.emplace_back(Describe(candidates[i]), entry_of(candidates[i]));
  for (const auto& [label, entry] : entries) {
    if (faulty_) break;
    const absl::StatusOr<std::string> time = TimeEntry(key, entry);
    TT_RETURN_IF_ERROR(Note(
        absl::StrCat(key.kernel(), " ", Describe(key.problem())),
        time.ok() ? absl::StrCat(*time, " with ", label) : WithContext(label, time), kReportIt));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> DeviceExam::TimeEntry(const v1::Query& key, const v1::Answer& entry) {
  const double deadline = device_.Now() + 3 * kStepSeconds;
  TT_RETURN_IF_ERROR(device_.Restart(key, {&entry, 1}, deadline));
  TT_RETURN_IF_ERROR(device_.Prepare(key, 1, deadline));
  LaunchResult result;
  for (const bool check : {true, false}) {
    TT_ASSIGN_OR_RETURN(result, device_.Launch({.tiling = entry.tiling(),
                                                .check = check,
                                                .launches = 8,
                                                .watchdog_seconds = kStepSeconds,
                                                .deadline = deadline}));
    if (result.outcome != v1::OUTCOME_OK)
      return absl::AbortedError(absl::StrCat(Word(result.outcome), ": ", result.detail));
  }
  return DescribeMicroseconds(result.time_us);
}

absl::StatusOr<std::string> DeviceExam::Search(const v1::Query& key, double seconds) {
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
  TT_RETURN_IF_ERROR(device_.Build(key, *space));
  TT_ASSIGN_OR_RETURN(
      const v1::Answer answer,
      RunResident({.key = key, .budget_seconds = seconds, .assume_quiet = assume_quiet_}, *space,
                  device_)
          .answer);
  const v1::SearchSummary& search = answer.search();
  return absl::StrCat(DescribeMicroseconds(answer.time_us()), " with ", Describe(answer.tiling()),
                      answer.has_default_time_us()
                          ? "; the default takes " + DescribeMicroseconds(answer.default_time_us())
                          : "",
                      answer.has_rival() ? "; " + Describe(answer.rival()) : "", "; ",
                      search.candidates_failed(), " of ", search.candidates_tried(),
                      " candidates failed", search.device_busy() ? "; the device was busy" : "");
}

absl::Status DeviceExam::Note(const std::string& step, const absl::StatusOr<std::string>& result,
                              const std::string& advice) {
  faulty_ = IsDeviceFault(result.status());
  return report_(MakeFinding(absl::StrCat(description_.id(), ": ", step), result, advice));
}

}  // namespace tiletune
