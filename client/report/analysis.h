// Computes the figures that a report shows.
#pragma once

#include <string>
#include <vector>

#include "client/report/report.h"

namespace tiletune::report {

// An answer's gain. Its ratio, low and high are all 1 where the default stayed, nothing was
// measured, or the measurement is provisional.
v1::Gain GainOf(const v1::Answer& answer);

// How many times faster a whole workload runs with these answers than with defaults. Each weight is
// taken as the problem's share of the time with defaults.
double WeightedGain(const std::vector<Entry>& entries);

struct Knob {
  std::string name;
  double share;  // The share of the variance of log time that the knob explains, beyond chance.
};

// The knobs that explain the times of a search's trials, the most telling first.
std::vector<Knob> KnobsOf(const std::vector<v1::Trial>& trials);

}  // namespace tiletune::report
