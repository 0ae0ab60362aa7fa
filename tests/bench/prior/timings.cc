#include "tests/bench/prior/timings.h"

#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "api/json.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "kernels/cpu/rules.h"
#include "kernels/cpu/spaces.h"
#include "ops/problem.h"

namespace tiletune::bench {
namespace {

// In the order of kTimingsHeader.
enum Column { kL1Bytes, kL2Bytes, kL3Bytes, kKey, kTiling, kTime, kBusy, kColumnCount };

using Row = std::vector<absl::string_view>;

absl::StatusOr<KeyTimings> ParseKey(const Row& row) {
  KeyTimings timed;
  TT_RETURN_IF_ERROR(WithContext("key", ParseJson(row[kKey], timed.key)));
  TT_ASSIGN_OR_RETURN(*timed.key.mutable_problem(), CanonicalProblem(timed.key.problem()));
  if (!timed.key.problem().has_matmul()) return absl::InvalidArgumentError("key: not a matmul");
  TT_RETURN_IF_ERROR(cpu::RequireSupported(timed.key.problem()));
  TT_ASSIGN_OR_RETURN(timed.target, cpu::ParseTarget(timed.key.target()));
  for (const auto& [column, bytes] :
       {std::pair(kL1Bytes, &timed.target.l1_bytes), std::pair(kL2Bytes, &timed.target.l2_bytes),
        std::pair(kL3Bytes, &timed.target.l3_bytes)}) {
    if (!absl::SimpleAtoi(row[column], bytes) || *bytes <= 0) {
      return absl::InvalidArgumentError("cache sizes must be positive numbers of bytes");
    }
  }
  return timed;
}

absl::Status AddTiming(const Row& row, KeyTimings& timed) {
  Timing timing;
  TT_RETURN_IF_ERROR(WithContext("tiling", ParseJson(row[kTiling], timing.tiling)));
  TT_RETURN_IF_ERROR(cpu::MakeMatmulSpace(timed.key, timed.target)->RequireLegal(timing.tiling));
  if (!absl::SimpleAtod(row[kTime], &timing.time_us) || !std::isfinite(timing.time_us) ||
      timing.time_us <= 0) {
    return absl::InvalidArgumentError("time_us must be a positive number");
  }
  TT_ASSIGN_OR_RETURN(const bool busy, WithContext("busy", ParseSwitch(row[kBusy])));
  timed.busy |= busy;
  timed.timings.push_back(std::move(timing));
  return absl::OkStatus();
}

}  // namespace

std::string FormatTimings(const KeyTimings& timed) {
  const std::string key = ToShortJson(timed.key);
  std::string text;
  for (const Timing& timing : timed.timings) {
    absl::StrAppendFormat(&text, "%d\t%d\t%d\t%s\t%s\t%.6g\t%d\n", timed.target.l1_bytes,
                          timed.target.l2_bytes, timed.target.l3_bytes, key,
                          ToShortJson(timing.tiling), timing.time_us, timed.busy);
  }
  return text;
}

absl::StatusOr<std::vector<KeyTimings>> ReadTimings(const std::string& path) {
  std::vector<KeyTimings> keys;
  std::map<std::string, size_t> positions;
  TT_RETURN_IF_ERROR(ForEachLine(path, [&](absl::string_view line, int64_t /*number*/) {
    if (line == kTimingsHeader) return absl::OkStatus();
    const Row row = absl::StrSplit(line, '\t');
    if (row.size() != kColumnCount) {
      return absl::InvalidArgumentError(absl::StrCat("a row needs ", static_cast<int>(kColumnCount),
                                                     " columns, separated by tabs"));
    }
    const auto [position, is_new] =
        positions.emplace(absl::StrJoin(row.begin(), row.begin() + kTiling, "\t"), keys.size());
    if (is_new) {
      TT_ASSIGN_OR_RETURN(keys.emplace_back(), ParseKey(row));
    }
    return AddTiming(row, keys[position->second]);
  }));
  return keys;
}

}  // namespace tiletune::bench
