#pragma once

#include "api/json.h"
#include "base/status_macros.h"
#include "tiletune/client.h"

namespace tiletune::bench {

inline v1::Query QueryNumbered(int number) {
  v1::Query query;
  v1::Matmul& matmul = *query.mutable_problem()->mutable_matmul();
  matmul.set_m(1 + number % 1000);
  matmul.set_n(1024 + 64 * (number / 1000 % 50));
  matmul.set_k(1024 + 128 * (number / 50000));
  matmul.set_trans_b(true);
  return query;
}

// Imports made-up records, with all the fields that tuning gives. `records` is a multiple of 1,000.
inline absl::Status Fill(const Client& client, int records) {
  constexpr int kAtOnce = 1000;
  TT_ASSIGN_OR_RETURN(v1::Answer record, client.Lookup(QueryNumbered(0)));
  record.set_source(v1::SOURCE_MEASURED);
  v1::Answer figures;
  TT_RETURN_IF_ERROR(ParseJson(R"({"time_us": 1.1, "default_time_us": 1.2,
      "gain": {"ratio": 1.1, "low": 1.05, "high": 1.15, "rounds": 40},
      "search": {"candidates_total": 2000, "candidates_tried": 200, "converged": true,
                 "budget_seconds": 2, "elapsed_seconds": 1.9},
      "provenance": {"time": "2026-01-01T00:00:00.5Z", "host": "node-17.example", "device": "cpu",
                     "tuner_version": "0.1.0", "seed": 4000000000}})",
                               figures));
  record.MergeFrom(figures);
  for (int first = 0; first < records; first += kAtOnce) {
    v1::ImportRequest request;
    for (int i = first; i < first + kAtOnce; ++i) {
      *record.mutable_problem() = QueryNumbered(i).problem();
      v1::MatmulTiling& tiling = *record.mutable_tiling()->mutable_matmul();
      tiling.set_schedule(v1::SCHEDULE_ROUND_ROBIN);
      tiling.set_single_core_n(256);
      tiling.set_used_cores(1);
      tiling.set_single_core_k(record.problem().matmul().k());
      *request.add_records() = record;
    }
    TT_ASSIGN_OR_RETURN(const v1::ImportResponse response, client.Import(request));
    if (response.added() != kAtOnce) return absl::InternalError(response.DebugString());
  }
  return absl::OkStatus();
}

}  // namespace tiletune::bench
