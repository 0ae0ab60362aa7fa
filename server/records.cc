#include "server/records.h"

#include <cmath>
#include <map>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/provisional.h"
#include "server/record_filter.h"

namespace tiletune {
namespace {

// Several times the size of any real record. It keeps an import from filling the daemon's memory.
constexpr size_t kMaxRecordBytes = 4096;

// A day's margin allows for a host whose clock is set to the wrong time zone.
bool IsInTheFuture(const google::protobuf::Timestamp& time) {
  return time.seconds() > absl::ToUnixSeconds(absl::Now() + absl::Hours(24));
}

// Of two records with one key, an import keeps the greater by this order. The records' measured
// times have no part in it, since times from two hosts do not compare.
auto Precedence(const v1::Answer& record) {
  // A record that release 0.1 accepted with a date in the future must not stay the newest for ever.
  const google::protobuf::Timestamp& time = record.provenance().time();
  return std::tuple(!IsProvisional(record), !record.search().entry_ignored(), IsConverged(record),
                    IsInTheFuture(time) ? 0 : time.seconds(), time.nanos(), StableBytesOf(record));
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
        {record.ByteSizeLong() <= kMaxRecordBytes, "the record is above 4096 bytes"},
        {record.source() == v1::SOURCE_MEASURED, "source is not SOURCE_MEASURED"},
        {is_time(record.time_us()), "time_us is missing or not positive"},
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

absl::Status Records::Load() {
  TT_RETURN_IF_ERROR(store_.ForEachWinner([&](const v1::Answer& winner) { index_.Put(winner); }));
  return store_.ForEachMiss([&](const v1::Query& key, int64_t count) {
    misses_.Restore(key, count);
    // Another process may have logged the miss while this database's owner was tuning the key.
    const absl::StatusOr<v1::Query> versioned = catalog_.MakeKey(key);
    const std::optional<v1::Answer> record =
        versioned.ok() ? index_.Find(*versioned) : std::nullopt;
    if (record && !IsProvisional(*record)) misses_.Remove(key);
  });
}

absl::Status Records::Commit(db::Run run) {
  const MutexLock lock(writer_);
  // A quiet record may have been imported while the job ran.
  if (run.winner && IsProvisional(*run.winner)) {
    const std::optional<v1::Answer> held = index_.Find(run.key);
    if (held && !IsProvisional(*held)) run.winner.reset();
  }
  TT_RETURN_IF_ERROR(store_.Commit(run));
  if (run.winner) Publish(*run.winner);
  return absl::OkStatus();
}

void Records::Publish(const v1::Answer& winner) {
  index_.Put(winner);
  // A provisional record leaves its miss in the log, so that the next sweep of misses measures it.
  if (!IsProvisional(winner)) misses_.Remove(KeyOf(winner));
}

absl::StatusOr<v1::Answer> Records::Admit(const v1::Answer& record) const {
  TT_RETURN_IF_ERROR(RequireMeasured(record));
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(KeyOf(record)));
  absl::StatusOr<std::unique_ptr<Space>> space = catalog_.MakeSpace(key);
  // A record of a kernel that is not registered here is checked against the built-in kernel's
  // rules, which are the hardware's.
  if (v1::Query built_in = key; !space.ok()) {
    if (record.tiling().has_knobs()) return space.status();
    built_in.clear_kernel();
    TT_ASSIGN_OR_RETURN(built_in, catalog_.MakeKey(built_in));
    TT_ASSIGN_OR_RETURN(space, catalog_.MakeSpace(built_in));
  }
  v1::CheckTilingRequest forms;
  *forms.mutable_tiling() = record.tiling();
  TT_RETURN_IF_ERROR((*space)->RequireLegal(record.tiling()));
  if (record.has_ascend()) {
    *forms.mutable_ascend() = record.ascend();
    if (const v1::CheckTilingResponse verdict = (*space)->Judge(forms); !verdict.legal()) {
      return absl::InvalidArgumentError("illegal tiling: " +
                                        absl::StrJoin(verdict.violations(), "; "));
    }
  }
  v1::Answer admitted = (*space)->MakeAnswer(key, v1::SOURCE_MEASURED, record.tiling());
  admitted.set_time_us(record.time_us());
  if (record.has_default_time_us()) admitted.set_default_time_us(record.default_time_us());
  if (record.has_gain()) *admitted.mutable_gain() = record.gain();
  if (record.has_rival()) *admitted.mutable_rival() = record.rival();
  if (record.has_search()) *admitted.mutable_search() = record.search();
  if (record.has_provenance()) *admitted.mutable_provenance() = record.provenance();
  return admitted;
}

absl::Status Records::Import(const v1::ImportRequest& request, v1::ImportResponse& response,
                             const StillWanted& still_wanted) {
  TT_RETURN_IF_ERROR(store_.RequireWritable());
  const MutexLock lock(writer_);
  std::vector<v1::Answer> winners;
  std::map<std::string, size_t> positions;
  for (int i = 0; i < request.records_size(); ++i) {
    TT_RETURN_IF_ERROR(still_wanted());
    absl::StatusOr<v1::Answer> record = Admit(request.records(i));
    if (!record.ok()) {
      v1::Rejection& rejection = *response.add_rejections();
      rejection.set_index(i);
      rejection.set_reason(std::string(record.status().message()));
      continue;
    }
    const v1::Query key = KeyOf(*record);
    const auto earlier = positions.find(IdentityOf(key));
    const std::optional<v1::Answer> held =
        earlier != positions.end() ? winners[earlier->second] : index_.Find(key);
    if (held && Precedence(*held) >= Precedence(*record)) {
      response.set_kept(response.kept() + 1);
      continue;
    }
    held ? response.set_replaced(response.replaced() + 1)
         : response.set_added(response.added() + 1);
    if (IsProvisional(*record)) response.set_provisional(response.provisional() + 1);
    positions[IdentityOf(key)] = winners.size();
    winners.push_back(*std::move(record));
  }
  TT_RETURN_IF_ERROR(store_.PutWinners(winners));
  for (const v1::Answer& winner : winners) Publish(winner);
  return absl::OkStatus();
}

absl::Status Records::Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response,
                             const StillWanted& still_wanted) {
  if (request.filter().ByteSizeLong() == 0 && !request.all()) {
    return absl::InvalidArgumentError("forgetting needs a filter, or `all` for every record");
  }
  const MutexLock lock(writer_);
  std::vector<v1::Query> keys;
  std::vector<std::string> identities;
  TT_RETURN_IF_ERROR(ForEach(request.filter(), still_wanted, [&](const v1::Answer& record) {
    identities.push_back(IdentityOf(keys.emplace_back(KeyOf(record))));
    return absl::OkStatus();
  }));
  TT_RETURN_IF_ERROR(store_.Forget(identities));
  index_.Remove(keys);
  response.set_forgotten(static_cast<int32_t>(keys.size()));
  return absl::OkStatus();
}

absl::Status Records::ForEach(const v1::RecordFilter& filter, const StillWanted& still_wanted,
                              absl::FunctionRef<absl::Status(v1::Answer&)> visit) const {
  TT_ASSIGN_OR_RETURN(const RecordFilter checked, RecordFilter::Create(catalog_, filter));
  // Records are copied out of the index in pages, so that its lock is never held for long.
  constexpr size_t kAtOnce = 500;
  for (uint64_t cursor = 0;;) {
    TT_RETURN_IF_ERROR(still_wanted());
    std::vector<v1::Answer> page = index_.Page(cursor, kAtOnce);
    if (page.empty()) return absl::OkStatus();
    for (v1::Answer& record : page) {
      if (checked.Selects(record)) TT_RETURN_IF_ERROR(visit(record));
    }
  }
}

absl::Status Records::SaveMisses() {
  const MutexLock lock(miss_saver_);
  const db::MissChanges changes = misses_.TakeChanges();
  return changes.added.empty() && changes.removed.empty() ? absl::OkStatus()
                                                          : store_.SaveMisses(changes);
}

absl::Status Records::ForgetMisses(const v1::ForgetMissesRequest& request,
                                   v1::ForgetMissesResponse& response) {
  TT_RETURN_IF_ERROR(store_.RequireWritable());
  TT_ASSIGN_OR_RETURN(const RecordFilter filter, RecordFilter::Create(catalog_, request.filter()));
  response.set_forgotten(
      misses_.RemoveIf([&](const v1::Query& key) { return filter.Selects(key); }));
  return SaveMisses();
}

}  // namespace tiletune
