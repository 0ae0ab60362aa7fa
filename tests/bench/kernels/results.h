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
  std::string best_peer;  // Empty if no rival can compute the problem.
  double best_peer_us = 0;
  std::optional<double> f32_us;  // For 16-bit inputs: our tuned kernel of the same problem in f32.
};

std::string JsonLine(const Result& result);

// A Markdown table, and the ratios' geometric mean.
std::string TableHead();
std::string TableRow(const Result& result);
std::string Summary(std::span<const Result> results);

// An SVG chart of the speeds against the best peer.
std::string Plot(std::span<const Result> results);

}  // namespace tiletune::bench
