#include "workload/trace_timeline.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"

namespace tiletune::workload {

void Timeline::AddOperator(const TraceEvent& event, Kind kind, size_t account) {
  std::vector<Span>& spans = threads_[event.thread];
  spans.push_back({.start_us = event.start_us.value_or(spans.empty() ? 0 : spans.back().end_us()),
                   .duration_us = event.duration_us,
                   .id = static_cast<int64_t>(account),
                   .kind = kind});
}

void Timeline::AddLaunch(const TraceEvent& event) {
  if (!event.start_us || !event.correlation) return;
  // A launch counts as the moment at its middle, where rounding cannot move it out of its operator.
  threads_[event.thread].push_back(
      {.start_us = *event.start_us + event.duration_us / 2,
       .duration_us = 0,
       .id = *event.correlation,
       .kind = absl::StrContains(event.name, "GraphLaunch") ? Kind::kGraphLaunch : Kind::kLaunch});
}

void Timeline::AddKernel(const TraceEvent& event, int type) {
  Total& total = kernels_[event.correlation.value_or(-1)];
  ++total.events;
  total.time_us += event.duration_us;
  total.NoteKernel(event.duration_us, type);
}

// Sorts a thread's spans so that callers come first, and marks the wrappers that call a product.
Timeline::Callers Timeline::Nest(std::vector<Span>& spans) {
  std::ranges::stable_sort(spans, {}, [](const Span& span) {
    return std::tuple(span.start_us, -span.duration_us, span.kind);
  });
  Callers callers(spans.size());
  std::vector<size_t> open;
  std::vector<size_t> open_products;
  for (size_t i = 0; i < spans.size(); ++i) {
    const double middle_us = spans[i].start_us + spans[i].duration_us / 2;
    for (std::vector<size_t>* stack : {&open, &open_products}) {
      while (!stack->empty() && spans[stack->back()].end_us() <= middle_us) stack->pop_back();
    }
    if (!open.empty()) callers[i] = open.back();
    open.push_back(i);
    if (!spans[i].is_product()) continue;
    if (!open_products.empty()) {
      Span& outer = spans[open_products.back()];
      outer.calls_product = outer.kind == Kind::kWrapper;
    }
    open_products.push_back(i);
  }
  return callers;
}

void Timeline::TakeKernels(const Span& launch, Total* caller, Totals& totals) {
  const bool is_graph = launch.kind == Kind::kGraphLaunch;
  if (is_graph) ++totals.graphs.events;
  Total* total = is_graph ? &totals.graphs : caller;
  if (total == nullptr) return;
  if (const auto taken = kernels_.extract(launch.id)) {
    total->time_us += taken.mapped().time_us;
    total->NoteKernel(taken.mapped().longest_us, taken.mapped().longest_type);
  }
}

void Timeline::SumThread(std::vector<Span>& spans, bool of_kernels, Totals& totals) {
  const Callers callers = Nest(spans);
  const auto total_of = [&](const Span* span) {
    return span == nullptr ? nullptr
                           : &(span->calls_product ? totals.wrappers : totals.accounts[span->id]);
  };
  // For each operator, the one that gets its time: itself, or the product that it works for.
  std::vector<const Span*> owners(spans.size());
  for (size_t i = 0; i < spans.size(); ++i) {
    const Span& span = spans[i];
    const std::optional<size_t> caller = callers[i];
    const Span* outer = caller ? owners[*caller] : nullptr;
    if (span.kind >= Kind::kLaunch) {
      TakeKernels(span, total_of(outer), totals);
    } else if (span.kind == Kind::kOther && outer != nullptr && outer->is_product()) {
      owners[i] = outer;
    } else {
      owners[i] = &span;
      const double time_us = of_kernels ? 0 : span.duration_us;
      ++total_of(&span)->events;
      total_of(&span)->time_us += time_us;
      if (outer != nullptr) total_of(outer)->time_us -= time_us;
    }
  }
}

Timeline::Totals Timeline::Sum(size_t accounts) && {
  const bool of_kernels = has_kernels();
  Totals totals = {.accounts = std::vector<Total>(accounts)};
  for (auto& [thread, spans] : threads_) SumThread(spans, of_kernels, totals);
  for (const auto& [correlation, left] : kernels_) {
    totals.orphans.events += left.events;
    totals.orphans.time_us += left.time_us;
  }
  // With rounded times, an operator's calls may add up to more than the operator.
  for (Total& total : totals.accounts) total.time_us = std::max(total.time_us, 0.0);
  totals.wrappers.time_us = std::max(totals.wrappers.time_us, 0.0);
  return totals;
}

}  // namespace tiletune::workload
