#include "server/monitor/metrics.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "tiletune/words.h"

namespace tiletune {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

struct Metrics::State {
  template <typename Builder>
  auto& Family(Builder builder, const char* name, const char* help) {
    return builder.Name(absl::StrCat("tiletune_", name)).Help(help).Register(*registry);
  }

  State() {
    auto& by_source = Family(prometheus::BuildCounter(), "lookups_total",
                             "Lookups, by the source of the answer.");
    for (const v1::Source source :
         {v1::SOURCE_MEASURED, v1::SOURCE_COVERED, v1::SOURCE_BORROWED, v1::SOURCE_DEFAULT}) {
      lookups[source] = &by_source.Add({{"source", Word(source)}});
    }
    lookups[v1::SOURCE_UNSPECIFIED] = &by_source.Add({{"source", "error"}});

    auto& latency = Family(prometheus::BuildHistogram(), "lookup_duration_seconds",
                           "The daemon's time for a call that looks up.");
    // The latency buckets run in steps of about half a decade from 10 microseconds, for one lookup,
    // to a second, for a large batch.
    const Histogram::BucketBoundaries buckets = {1e-5, 3e-5, 1e-4, 3e-4, 1e-3,
                                                 3e-3, 0.01, 0.03, 0.1,  1};
    lookup_seconds = &latency.Add({{"method", "Lookup"}}, buckets);
    batch_seconds = &latency.Add({{"method", "BatchLookup"}}, buckets);

    auto& by_outcome = Family(prometheus::BuildCounter(), "trials_total", "Trials, by outcome.");
    for (int outcome = 1; outcome <= v1::Outcome_MAX; ++outcome) {
      trials[outcome] = &by_outcome.Add({{"outcome", Word(static_cast<v1::Outcome>(outcome))}});
    }
    auto& ended =
        Family(prometheus::BuildCounter(), "jobs_ended_total", "Jobs that a device has ended.");
    jobs_ended = {&ended.Add({{"result", "failed"}}), &ended.Add({{"result", "succeeded"}})};
    restarts =
        &Family(prometheus::BuildCounter(), "worker_restarts_total", "Workers that were replaced.")
             .Add({});

    records = &Family(prometheus::BuildGauge(), "records", "Stored winners.").Add({});
    auto& jobs = Family(prometheus::BuildGauge(), "jobs", "Unfinished jobs.");
    waiting = &jobs.Add({{"state", "waiting"}});
    running = &jobs.Add({{"state", "running"}});
    auto& devices = Family(prometheus::BuildGauge(), "devices", "Devices that may be tuned on.");
    usable = &devices.Add({{"state", "usable"}});
    faulty = &devices.Add({{"state", "set_aside"}});
    database_up = &Family(prometheus::BuildGauge(), "database_up", "0 while writes fail.").Add({});
  }

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::array<Counter*, v1::Source_ARRAYSIZE> lookups{};
  std::array<Counter*, v1::Outcome_ARRAYSIZE> trials{};
  std::array<Counter*, 2> jobs_ended{};
  Counter* restarts;
  Histogram *lookup_seconds, *batch_seconds;
  Gauge *records, *waiting, *running, *usable, *faulty, *database_up;
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics() : state_(std::make_unique<State>()) {}
Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Expose(const std::string& address) {
  try {
    state_->exposer = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address, ": it is in use, or not this host's"));
  }
  state_->exposer->RegisterCollectable(state_->registry);
  return state_->exposer->GetListeningPorts().front();
}

void Metrics::CountLookups(v1::Source source, int count) {
  if (count > 0) state_->lookups[source]->Increment(count);
}

void Metrics::ObserveLookup(double seconds) { state_->lookup_seconds->Observe(seconds); }
void Metrics::ObserveBatch(double seconds) { state_->batch_seconds->Observe(seconds); }
void Metrics::CountTrial(v1::Outcome outcome) { state_->trials[outcome]->Increment(); }
void Metrics::CountJob(bool succeeded) { state_->jobs_ended[succeeded ? 1 : 0]->Increment(); }
void Metrics::CountWorkerRestarts(int count) { state_->restarts->Increment(count); }

void Metrics::Set(const Levels& levels) {
  state_->records->Set(static_cast<double>(levels.records));
  state_->waiting->Set(static_cast<double>(levels.waiting_jobs));
  state_->running->Set(static_cast<double>(levels.running_jobs));
  state_->usable->Set(static_cast<double>(levels.usable_devices));
  state_->faulty->Set(static_cast<double>(levels.faulty_devices));
  state_->database_up->Set(levels.database_ok ? 1 : 0);
}

}  // namespace tiletune
