#include "answers/admission.h"

#include <cmath>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "answers/tables.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/provisional.h"

namespace tiletune {
namespace {

// Several times the size of any real record. It keeps an import from filling the daemon's memory.
constexpr size_t kMaxRecordBytes = 4096;

// A day's margin allows for a host whose clock is set to the wrong time zone.
bool IsInTheFuture(const google::protobuf::Timestamp& time) {
  return time.seconds() > absl::ToUnixSeconds(absl::Now() + absl::Hours(24));
}

// A table is an answer too, but has no time, and a limit of its own on its size.
bool IsTable(const v1::Answer& record) {
  return record.source() == v1::SOURCE_COVERED && record.has_table();
}

absl::Status RequireMeasured(const v1::Answer& record) {
  const auto is_time = [](double time_us) { return time_us > 0 && std::isfinite(time_us); };
  const auto is_amount = [](double value) { return value >= 0 && std::isfinite(value); };
  const auto is_interval = [&](const v1::Gain& gain) {
    return is_amount(gain.low()) && is_amount(gain.high()) && gain.low() <= gain.high() &&
           gain.rounds() >= 0;
  };
  const v1::Rival& rival = record.rival();
  const google::protobuf::Timestamp& time = record.provenance().time();
  for (const auto& [holds, rule] :
       {std::pair(record.bundle_version() <= kBundleVersion,
                  "bundle_version is of a later release"),
        {record.ByteSizeLong() - record.table().ByteSizeLong() <= kMaxRecordBytes,
         "the record is above 4096 bytes"},
        {record.source() == v1::SOURCE_MEASURED || IsTable(record),
         "source is not SOURCE_MEASURED"},
        {is_time(record.time_us()) || IsTable(record), "time_us is missing or not positive"},
        {!record.has_default_time_us() || is_time(record.default_time_us()),
         "default_time_us is not positive"},
        {!record.has_gain() || is_time(record.gain().ratio()), "gain.ratio is not positive"},
        {is_interval(record.gain()), "gain.low, gain.high and gain.rounds are no interval"},
        {(!rival.has_time_us() || is_time(rival.time_us())) &&
             (!rival.has_gain() || is_time(rival.gain().ratio())) && is_interval(rival.gain()),
         "rival has a time or a gain that no measurement gives"},
        {is_amount(record.search().budget_seconds()) &&
             is_amount(record.search().elapsed_seconds()),
         "search has a time that is negative or no number"},
        // An empty or short target, or an empty version, would come to mean this host's own.
        {!record.target().empty() && !absl::EqualsIgnoreCase(record.target(), "cpu"),
         "target must be given in full"},
        {!record.kernel_version().empty(), "kernel_version is missing"},
        {time.seconds() >= 0 && !IsInTheFuture(time) && time.nanos() >= 0 &&
             time.nanos() < 1000000000,
         "provenance.time is out of range, or in the future"}}) {
    if (!holds) return absl::InvalidArgumentError(rule);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Space>> SpaceToJudge(const Catalog& catalog, const v1::Query& key,
                                                    const v1::Tiling& tiling) {
  absl::StatusOr<std::unique_ptr<Space>> space = catalog.MakeSpace(key);
  if (space.ok() || tiling.has_knobs()) return space;
  v1::Query built_in = key;
  built_in.clear_kernel();
  TT_ASSIGN_OR_RETURN(built_in, catalog.MakeKey(built_in));
  return catalog.MakeSpace(built_in);
}

absl::StatusOr<v1::Answer> Admit(const Catalog& catalog, const v1::Answer& record) {
  TT_RETURN_IF_ERROR(RequireMeasured(record));
  if (IsTable(record)) return AdmitTable(catalog, record);
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(KeyOf(record)));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space,
                      SpaceToJudge(catalog, key, record.tiling()));
  TT_RETURN_IF_ERROR(space->RequireLegal(record.tiling()));
  if (record.has_ascend()) {
    v1::CheckTilingRequest forms;
    *forms.mutable_tiling() = record.tiling();
    *forms.mutable_ascend() = record.ascend();
    // The condition is worked out anew below, so an older record need not state it.
    if (record.problem().has_matmul()) forms.mutable_ascend()->set_needs_intrinsics_check(true);
    if (const v1::CheckTilingResponse verdict = space->Judge(forms); !verdict.legal()) {
      return absl::InvalidArgumentError("illegal tiling: " +
                                        absl::StrJoin(verdict.violations(), "; "));
    }
  }
  v1::Answer admitted = space->MakeAnswer(key, v1::SOURCE_MEASURED, record.tiling());
  admitted.set_time_us(record.time_us());
  if (record.has_default_time_us()) admitted.set_default_time_us(record.default_time_us());
  if (record.has_gain()) *admitted.mutable_gain() = record.gain();
  if (record.has_rival()) *admitted.mutable_rival() = record.rival();
  if (record.has_search()) *admitted.mutable_search() = record.search();
  if (record.has_provenance()) *admitted.mutable_provenance() = record.provenance();
  return admitted;
}

bool Precedes(const v1::Answer& a, const v1::Answer& b) {
  const auto trust = [](const v1::Answer& record) {
    // A stored record with a date in the future must not stay the newest for ever.
    const google::protobuf::Timestamp& time = record.provenance().time();
    return std::tuple(!IsProvisional(record), !record.search().entry_ignored(), IsConverged(record),
                      IsInTheFuture(time) ? 0 : time.seconds(), time.nanos(),
                      record.table().allowed_by_rule());
  };
  return trust(a) != trust(b) ? trust(a) > trust(b) : StableBytesOf(a) > StableBytesOf(b);
}

}  // namespace tiletune
