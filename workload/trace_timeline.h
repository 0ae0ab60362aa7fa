// Shares a trace's time out among its operators.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "workload/trace_events.h"

namespace tiletune::workload {

// Takes events in any order. A kernel belongs to the operator within which its launch lies, on the
// same thread. An event's "External id" is not used, since not every kernel has its operator's.
class Timeline {
 public:
  // In the order in which events that start and end together are taken to enclose each other.
  enum class Kind {
    kWrapper,  // A product, unless it calls another.
    kProduct,  // Has the time of what it calls, except that of other products.
    kOther,
    kLaunch,
    kGraphLaunch,
  };

  struct Total {
    void NoteKernel(double duration_us, int type) {
      if (duration_us <= longest_us) return;
      longest_us = duration_us;
      longest_type = type;
    }

    int64_t events = 0;
    double time_us = 0;
    double longest_us = 0;  // Of one kernel.
    int longest_type = 0;
  };
  struct Totals {
    std::vector<Total> accounts;
    Total wrappers;  // Those that called another product.
    Total graphs;
    Total orphans;  // The kernels that no operator launched.
  };

  // `account` is the caller's number for all operators whose times are to be added up.
  void AddOperator(const TraceEvent& event, Kind kind, size_t account);
  void AddLaunch(const TraceEvent& event);
  // `type` is the caller's number for the kind of kernel.
  void AddKernel(const TraceEvent& event, int type = 0);

  // If so, the totals are the kernels' times, since an operator's own is only that of a launch.
  bool has_kernels() const { return !kernels_.empty(); }

  Totals Sum(size_t accounts) &&;

 private:
  struct Span {
    double start_us, duration_us;
    int64_t id;  // An operator's account, or a launch's correlation.
    Kind kind;
    bool calls_product = false;

    double end_us() const { return start_us + duration_us; }
    bool is_product() const { return kind <= Kind::kProduct && !calls_product; }
  };
  // For each span, the index of the operator that directly encloses it.
  using Callers = std::vector<std::optional<size_t>>;

  static Callers Nest(std::vector<Span>& spans);
  void SumThread(std::vector<Span>& spans, bool of_kernels, Totals& totals);
  void TakeKernels(const Span& launch, Total* caller, Totals& totals);

  std::map<std::string, std::vector<Span>> threads_;
  absl::flat_hash_map<int64_t, Total> kernels_;  // By correlation.
};

}  // namespace tiletune::workload
