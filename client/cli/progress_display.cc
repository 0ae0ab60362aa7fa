#include "client/cli/progress_display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/printable.h"
#include "tiletune/describe.h"
#include "tiletune/words.h"

namespace tiletune::cli {
namespace {

// In a log, a line of progress this often shows that a job is alive without flooding the log.
constexpr double kSecondsBetweenLines = 3;
// A bar this wide leaves room for the figures on a terminal of 80 columns.
constexpr size_t kBarWidth = 16;
constexpr const char* kEraseLine = "\r\033[K";

// The progress line is cut to the terminal's width, because a line that wraps cannot be redrawn.
size_t UsableColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

std::string Bar(double done) {
  const auto filled = static_cast<size_t>(std::clamp(done, 0.0, 1.0) * kBarWidth);
  return absl::StrCat("[", std::string(filled, '#'), std::string(kBarWidth - filled, ' '), "]");
}

std::string SweepLine(const v1::SweepProgress& sweep) {
  const int done = sweep.stored() + sweep.tuned() + sweep.failed() + sweep.skipped();
  return absl::StrCat(Bar(1.0 * done / std::max(sweep.total(), 1)), " ", done, "/", sweep.total(),
                      sweep.failed() > 0 ? absl::StrCat(", ", sweep.failed(), " failed") : "",
                      "  ETA ", absl::FormatDuration(absl::Seconds(std::ceil(sweep.eta_seconds()))),
                      sweep.has_current() ? "  " + Describe(sweep.current()) : "");
}

}  // namespace

std::string ProgressLine(const v1::Job& job) {
  if (job.has_sweep()) return SweepLine(job.sweep());
  const v1::Progress& progress = job.progress();
  const v1::SearchSummary& search = progress.search();
  if (job.state() == v1::JOB_STATE_QUEUED)
    return absl::StrCat("job ", job.id(), " is waiting for the device");
  if (progress.stage() == v1::STAGE_COMPILE) {
    return absl::StrFormat("job %d is opening the device and compiling (%.0f s)", job.id(),
                           search.elapsed_seconds());
  }
  if (search.budget_seconds() <= 0) return absl::StrCat("job ", job.id(), " is starting");
  std::string line = absl::StrFormat("%s %.1f/%.1f s  %s  %d tried",
                                     Bar(search.elapsed_seconds() / search.budget_seconds()),
                                     search.elapsed_seconds(), search.budget_seconds(),
                                     Word(progress.stage()), search.candidates_tried());
  if (search.candidates_failed() > 0)
    absl::StrAppend(&line, ", ", search.candidates_failed(), " failed");
  if (progress.has_best_time_us())
    absl::StrAppend(&line, "  best ", DescribeMicroseconds(progress.best_time_us()));
  if (progress.has_default_time_us()) {
    absl::StrAppend(&line, " (default ", DescribeMicroseconds(progress.default_time_us()), ")");
  }
  return line;
}

ProgressDisplay::ProgressDisplay()
    : terminal_(isatty(STDERR_FILENO) != 0),
      next_line_at_(MonotonicSeconds() + kSecondsBetweenLines) {}

ProgressDisplay::~ProgressDisplay() {
  if (terminal_) std::cerr << kEraseLine;
}

void ProgressDisplay::Show(const v1::Job& job) {
  if (terminal_) {
    std::cerr << kEraseLine + Printable(ProgressLine(job)).substr(0, UsableColumns());
  } else if (MonotonicSeconds() >= next_line_at_) {
    next_line_at_ = MonotonicSeconds() + kSecondsBetweenLines;
    std::cerr << Printable(ProgressLine(job)) + '\n';
  }
}

}  // namespace tiletune::cli
