#pragma once

#include <optional>
#include <span>
#include <string>

#include "tiletune/v1/record.pb.h"

namespace tiletune::bench {

struct Result {
  double AgainstPeer() const { return best_peer_us / tuned_us; }

  v1::Answer tuned;
  double tuned_us = 0;
  double default_us = 0;
  std::string best_peer;  // The fastest rival's name, or empty if no rival computes the problem.
  double best_peer_us = 0;
  // "bandwidth" or "peak", if the problem is bound by one, and the time that it would allow.
  std::string limit;
  double limit_us = 0;
  // For a problem with plain 16-bit weights, the time of tiletune's tuned kernel for the problem in
  // f32.
  std::optional<double> f32_us;
  std::optional<double> packed_us;  // For plain weights: our own time with packed ones.
};

std::string JsonLine(const Result& result);

// The head and rows of a Markdown table of results, and a line for each type and weight format with
// the geometric means of the speed ratios.
std::string TableHead();
std::string TableRow(const Result& result);
std::string Summary(std::span<const Result> results);

// An SVG chart of the speeds against the best peer.
std::string Plot(std::span<const Result> results);

}  // namespace tiletune::bench
