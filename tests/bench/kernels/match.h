#pragma once

#include <memory>
#include <optional>
#include <ostream>
#include <vector>

#include "kernels/catalog.h"
#include "tests/bench/kernels/peaks.h"
#include "tests/bench/kernels/results.h"
#include "tests/bench/kernels/rivals.h"

namespace tiletune::bench {

// Tunes problems with the product's search, and times each winner against the default, the peers
// and the machine's limit.
class Matches {
 public:
  // Loads the rivals, and describes them and the machine in `notes`.
  absl::Status Start(std::ostream& notes);

  absl::StatusOr<Result> Run(v1::Query query, std::optional<double> budget_seconds);

 private:
  absl::StatusOr<v1::Answer> Tune(const v1::Query& query, std::optional<double> budget_seconds);
  absl::StatusOr<Entrant> Ours(const v1::Query& key, const v1::Tiling& tiling);
  absl::Status GiveData(v1::Query key, Entrant& entrant) const;
  absl::StatusOr<std::vector<Entrant>> StrongestPeers(const v1::Query& key) const;

  Catalog catalog_{BuiltInBackends()};
  cpu::Target target_ = cpu::HostTarget();
  cpu::ThreadPool pool_{target_.cores};
  std::optional<Peaks> peaks_;
  std::vector<std::unique_ptr<Rival>> rivals_;
};

}  // namespace tiletune::bench
