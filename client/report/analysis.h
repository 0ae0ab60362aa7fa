// The figures of a report.
#pragma once

#include <string>
#include <vector>

#include "client/report/report.h"

namespace tiletune::report {

// Ratio, low and high are all 1 where the default stayed, or nothing was measured.
v1::Gain GainOf(const v1::Answer& answer);

// The time with defaults over the time with these answers, taking weights as shares of the former.
double WeightedGain(const std::vector<Entry>& entries);

struct Knob {
  std::string name;
  double share;  // Of the variance of log time that its value alone explains, beyond chance.
};

// From the search's trials, the most telling first. Those that explain nothing are left out.
std::vector<Knob> KnobsOf(const std::vector<v1::Trial>& trials);

}  // namespace tiletune::report
