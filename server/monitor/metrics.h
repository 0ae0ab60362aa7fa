// The daemon's Prometheus metrics. Only metrics.cc includes the Prometheus library.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// The daemon's counters, gauges and histograms. Thread-safe.
class Metrics {
 public:
  // The gauges, whose values are sampled rather than counted.
  struct Levels {
    int64_t records = 0;
    int64_t waiting_jobs = 0, running_jobs = 0;
    int64_t usable_devices = 0, faulty_devices = 0;
    bool database_ok = true;
  };

  Metrics();
  ~Metrics();

  // Serves /metrics at HOST:PORT, and returns the port.
  absl::StatusOr<int> Expose(const std::string& address);

  // Counts lookups by the source of their answer. SOURCE_UNSPECIFIED stands for a lookup that
  // failed.
  void CountLookups(v1::Source source, int count);
  void ObserveLookup(double seconds);
  void ObserveBatch(double seconds);
  void CountTrial(v1::Outcome outcome);
  void CountJob(bool succeeded);
  void CountWorkerRestarts(int count);
  void Set(const Levels& levels);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace tiletune
