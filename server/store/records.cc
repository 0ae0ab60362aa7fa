#include "server/store/records.h"

#include <cmath>
#include <map>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "answers/borrowing.h"
#include "answers/tables.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/provisional.h"
#include "server/store/record_filter.h"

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
  int64_t covered = 0;
  for (const v1::TableRow& row : record.table().rows()) covered += row.greatest() - row.least() + 1;
  return std::tuple(!IsProvisional(record), !record.search().entry_ignored(), IsConverged(record),
                    covered, IsInTheFuture(time) ? 0 : time.seconds(), time.nanos(),
                    StableBytesOf(record));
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

absl::Status Records::Load() {
  TT_RETURN_IF_ERROR(store_.ForEachWinner([&](const v1::Answer& winner) { index_.Put(winner); }));
  TT_RETURN_IF_ERROR(store_.ForEachTable([&](const v1::Answer& table) { tables_.Put(table); }));
  return store_.ForEachMiss([&](const v1::Query& key, int64_t count) {
    misses_.Restore(key, count);
    // Another process may have logged the miss while this database's owner was tuning the key.
    const absl::StatusOr<v1::Query> versioned = catalog_.MakeKey(key);
    const std::optional<v1::Answer> record =
        versioned.ok() ? index_.Find(*versioned) : std::nullopt;
    if (record ? !IsProvisional(*record) : versioned.ok() && tables_.Covering(*versioned))
      misses_.Remove(key);
  });
}

absl::StatusOr<v1::Answer> Records::Guess(const v1::Query& key) const {
  const TableIndex::Holder table = tables_.Covering(key);
  return table != nullptr ? CoveredAnswer(catalog_, *table, key) : Lookup(catalog_, index_, key);
}

absl::StatusOr<SerialisedAnswer> Records::RememberedGuess(const v1::Query& key) const {
  const std::string identity = IdentityOf(key);
  if (std::optional<SerialisedAnswer> known = memo_.Find(identity)) return *std::move(known);
  const uint64_t generation = memo_.generation();
  TT_ASSIGN_OR_RETURN(const v1::Answer answer, Guess(key));
  SerialisedAnswer serialised = {.source = answer.source(), .bytes = answer.SerializeAsString()};
  memo_.Put(identity, serialised, generation);
  return serialised;
}

absl::Status Records::CommitTable(const v1::Answer& table) {
  TT_ASSIGN_OR_RETURN(v1::Answer admitted, AdmitTable(catalog_, table));
  const MutexLock lock(writer_);
  if (const std::optional<v1::Answer> held = HeldFor(admitted)) {
    const auto& rows = admitted.table().rows();
    if (IsProvisional(admitted) && !IsProvisional(*held) &&
        RowOf(held->table(), rows.begin()->least()) != nullptr &&
        RowOf(held->table(), rows.rbegin()->greatest()) != nullptr) {
      return absl::OkStatus();
    }
    ExtendTable(catalog_, *held, admitted);
  }
  TT_RETURN_IF_ERROR(store_.ChangeTables({admitted}, {}));
  Publish(admitted);
  return absl::OkStatus();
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
  winner.has_table() ? tables_.Put(winner) : index_.Put(winner);
  memo_.Forget();
  if (winner.has_table() && !IsProvisional(winner)) {
    misses_.RemoveIf([&](const v1::Query& key) {
      return key.target() == winner.target() && key.kernel() == winner.kernel() &&
             key.cache_mode() == winner.cache_mode() &&
             StableBytesOf(key.constraints()) == StableBytesOf(winner.constraints()) &&
             (key.kernel_version().empty() || key.kernel_version() == winner.kernel_version()) &&
             TilingFromTable(winner, key.problem());
    });
  }
  // A provisional record leaves its miss in the log, so that the next sweep of misses measures it.
  if (!IsProvisional(winner)) misses_.Remove(KeyOf(winner));
}

absl::StatusOr<v1::Answer> Records::Admit(const v1::Answer& record) const {
  TT_RETURN_IF_ERROR(RequireMeasured(record));
  if (IsTable(record)) return AdmitTable(catalog_, record);
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(KeyOf(record)));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space,
                      SpaceToJudge(catalog_, key, record.tiling()));
  v1::CheckTilingRequest forms;
  *forms.mutable_tiling() = record.tiling();
  TT_RETURN_IF_ERROR(space->RequireLegal(record.tiling()));
  if (record.has_ascend()) {
    *forms.mutable_ascend() = record.ascend();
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

std::optional<v1::Answer> Records::HeldFor(const v1::Answer& admitted) const {
  const std::optional<Layer> layer = admitted.has_table() ? Layer::Of(admitted) : std::nullopt;
  if (!layer) return index_.Find(KeyOf(admitted));
  const TableIndex::Holder held = tables_.Find(*layer, admitted.kernel_version());
  return held != nullptr ? std::optional(*held) : std::nullopt;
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
    const std::string identity =
        record->has_table() ? TableIdentityOf(*record) : IdentityOf(KeyOf(*record));
    const auto earlier = positions.find(identity);
    std::optional<v1::Answer> held =
        earlier != positions.end() ? winners[earlier->second] : HeldFor(*record);
    if (held && Precedence(*held) >= Precedence(*record)) {
      if (!ExtendTable(catalog_, *record, *held)) {
        response.set_kept(response.kept() + 1);
        continue;
      }
      record = *held;
    } else if (held) {
      ExtendTable(catalog_, *held, *record);
    }
    held ? response.set_replaced(response.replaced() + 1)
         : response.set_added(response.added() + 1);
    if (IsProvisional(*record)) response.set_provisional(response.provisional() + 1);
    positions[identity] = winners.size();
    winners.push_back(*std::move(record));
  }
  std::vector<v1::Answer> tables;
  std::ranges::copy_if(winners, std::back_inserter(tables), &v1::Answer::has_table);
  std::erase_if(winners, [](const v1::Answer& winner) { return winner.has_table(); });
  TT_RETURN_IF_ERROR(store_.PutWinners(winners));
  for (const v1::Answer& winner : winners) Publish(winner);
  TT_RETURN_IF_ERROR(store_.ChangeTables(tables, {}));
  for (const v1::Answer& table : tables) Publish(table);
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
  memo_.Forget();
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Answer> tables, ListTables(request.filter()));
  TT_RETURN_IF_ERROR(store_.ChangeTables({}, tables));
  for (const v1::Answer& table : tables) tables_.Remove(table);
  memo_.Forget();
  response.set_forgotten(static_cast<int32_t>(keys.size() + tables.size()));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Answer>> Records::ListTables(const v1::RecordFilter& filter) const {
  v1::RecordFilter of_any_problem = filter;
  of_any_problem.clear_problem();
  TT_ASSIGN_OR_RETURN(const RecordFilter checked, RecordFilter::Create(catalog_, of_any_problem));
  v1::Problem problem = filter.problem();
  if (filter.has_problem()) TT_RETURN_IF_ERROR(CanonicaliseProblem(problem));
  std::vector<v1::Answer> tables;
  for (const TableIndex::Holder& table : tables_.All()) {
    if (checked.Selects(*table) && (!filter.has_problem() || TilingFromTable(*table, problem)))
      tables.push_back(*table);
  }
  std::ranges::sort(tables, {}, TableIdentityOf);
  return tables;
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
