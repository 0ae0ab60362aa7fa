#pragma once

#include <string>

#include "tiletune/v1/service.pb.h"

namespace tiletune::cli {

// A job's progress as one line, such as
// "[#####     ] 1.0/2.0 s  search  41 tried  best 12.10 ms (default 13.00 ms)".
std::string ProgressLine(const v1::Job& job);

// Shows a job on standard error: as a bar that is redrawn on a terminal, and otherwise as a line
// every few seconds, so that a long job never looks hung.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void Show(const v1::Job& job);

 private:
  bool terminal_;
  double next_line_at_;
};

}  // namespace tiletune::cli
