// The report's charts, as inline SVG. They hold no text from a user, so nothing in them is escaped.
#pragma once

#include <string>
#include <vector>

#include "client/report/analysis.h"

namespace tiletune::report {

// Any text as HTML or SVG that shows it.
std::string Escaped(const std::string& text);

// A bar from 1 to the ratio, with its interval, on a log scale up to `largest`.
std::string GainBar(const v1::Gain& gain, double largest);

// Plots each trial's time, and the best time so far.
std::string ConvergenceChart(const std::vector<v1::Trial>& trials);

std::string KnobChart(const std::vector<Knob>& knobs);

// Draws how an answer's tiling divides the output, with a colour for each core.
std::string SplitChart(const v1::Answer& answer);

// A band for each row of a table, along a log scale of its sizes.
std::string TableChart(const v1::Table& table);

}  // namespace tiletune::report
