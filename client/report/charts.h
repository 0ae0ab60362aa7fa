// Inline SVG. None of it holds a user's text.
#pragma once

#include <string>
#include <vector>

#include "client/report/analysis.h"

namespace tiletune::report {

// A bar from 1 to the ratio, with its interval, on a log scale up to `largest`.
std::string GainBar(const v1::Gain& gain, double largest);

// Each trial's time, and the best so far.
std::string ConvergenceChart(const std::vector<v1::Trial>& trials);

std::string KnobChart(const std::vector<Knob>& knobs);

// The blocks of the output, coloured by core.
std::string SplitChart(const v1::Answer& answer);

}  // namespace tiletune::report
