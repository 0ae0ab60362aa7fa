#include "server/store/records.h"

#include <algorithm>

#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/provisional.h"
#include "server/store/record_filter.h"

namespace tiletune {

absl::Status Records::Load() {
  TT_RETURN_IF_ERROR(store_.ForEachWinner([&](const v1::Answer& winner) { answers_.Put(winner); }));
  TT_ASSIGN_OR_RETURN(const std::vector<LayerTables> layers, store_.ListTables());
  for (const LayerTables& layer : layers) answers_.Replace(layer);
  return store_.ForEachMiss([&](const v1::Query& key, int64_t count) {
    misses_.Restore(key, count);
    // Another process may have logged the miss while this database's owner was tuning the key.
    if (IsSettled(key)) misses_.Remove(key);
  });
}

// A provisional answer leaves its miss in the log, so that the next sweep of misses measures it.
bool Records::IsSettled(const v1::Query& missed) const {
  const absl::StatusOr<v1::Query> key = catalog_.MakeKey(missed);
  if (!key.ok()) return false;
  if (const std::optional<v1::Answer> record = index().Find(*key)) return !IsProvisional(*record);
  const TableIndex::Entry table = answers_.Covering(*key);
  return table != nullptr && !IsProvisional(*table);
}

absl::Status Records::CommitTable(v1::Answer table) {
  const MutexLock lock(writer_);
  table.set_source(v1::SOURCE_COVERED);
  Merge merge(answers_);
  v1::ImportResponse ignored;
  TT_RETURN_IF_ERROR(merge.Add(table, ignored));
  return Apply(merge);
}

absl::Status Records::Commit(db::Run run) {
  const MutexLock lock(writer_);
  // A quiet record may have been imported while the job ran.
  if (run.winner && IsProvisional(*run.winner)) {
    const std::optional<v1::Answer> held = index().Find(run.key);
    if (held && !IsProvisional(*held)) run.winner.reset();
  }
  TT_RETURN_IF_ERROR(store_.Commit(run));
  if (!run.winner) return absl::OkStatus();
  answers_.Put(*run.winner);
  if (!IsProvisional(*run.winner)) misses_.Remove(run.key);
  return absl::OkStatus();
}

absl::Status Records::Apply(const Merge& merge) {
  const std::vector<LayerTables> layers = merge.layers();
  TT_RETURN_IF_ERROR(store_.Put(merge.records(), layers));
  merge.ApplyTo(answers_);
  for (const v1::Answer& record : merge.records()) {
    if (!IsProvisional(record)) misses_.Remove(KeyOf(record));
  }
  if (layers.empty()) return absl::OkStatus();
  for (const v1::Miss& miss : misses_.List()) {
    if (IsSettled(miss.query())) misses_.Remove(miss.query());
  }
  return absl::OkStatus();
}

absl::Status Records::Import(const v1::ImportRequest& request, v1::ImportResponse& response,
                             const StillWanted& still_wanted) {
  TT_RETURN_IF_ERROR(store_.RequireWritable());
  const MutexLock lock(writer_);
  Merge merge(answers_);
  for (int i = 0; i < request.records_size(); ++i) {
    TT_RETURN_IF_ERROR(still_wanted());
    if (const absl::Status added = merge.Add(request.records(i), response); !added.ok()) {
      v1::Rejection& rejection = *response.add_rejections();
      rejection.set_index(i);
      rejection.set_reason(std::string(added.message()));
    }
  }
  return Apply(merge);
}

absl::StatusOr<Records::Selection> Records::Select(const v1::ForgetRequest& request,
                                                   const StillWanted& still_wanted) const {
  const bool has_filter = request.filter().ByteSizeLong() > 0;
  if ((has_filter || request.all()) == request.has_query()) {
    return absl::InvalidArgumentError(
        "forgetting needs either a query, or a filter, or `all` for every record");
  }
  Selection selected;
  if (!request.has_query()) {
    TT_RETURN_IF_ERROR(ForEach(request.filter(), still_wanted, [&](const v1::Answer& record) {
      selected.keys.push_back(KeyOf(record));
      return absl::OkStatus();
    }));
    TT_ASSIGN_OR_RETURN(selected.tables, ListTables(request.filter()));
    return selected;
  }
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(request.query()));
  if (const std::optional<v1::Answer> record = index().Find(key)) {
    selected.keys.push_back(KeyOf(*record));
  } else if (const TableIndex::Entry table = answers_.tables().Covering(key)) {
    selected.tables.push_back(*table);
  }
  return selected;
}

absl::Status Records::Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response,
                             const StillWanted& still_wanted) {
  const MutexLock lock(writer_);
  TT_ASSIGN_OR_RETURN(const Selection selected, Select(request, still_wanted));
  Merge merge(answers_);
  for (const v1::Answer& table : selected.tables) merge.Remove(table);
  TT_RETURN_IF_ERROR(store_.Forget(selected.keys, merge.layers()));
  answers_.Remove(selected.keys);
  merge.ApplyTo(answers_);
  response.set_forgotten(static_cast<int32_t>(selected.keys.size() + selected.tables.size()));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Answer>> Records::ListTables(const v1::RecordFilter& filter) const {
  v1::RecordFilter of_any_problem = filter;
  of_any_problem.clear_problem();
  TT_ASSIGN_OR_RETURN(const RecordFilter checked, RecordFilter::Create(catalog_, of_any_problem));
  v1::Problem problem = filter.problem();
  if (filter.has_problem()) TT_RETURN_IF_ERROR(CanonicaliseProblem(problem));
  std::vector<v1::Answer> tables;
  for (const TableIndex::Entry& table : answers_.tables().All()) {
    if (checked.Selects(*table) && (!filter.has_problem() || TilingFromTable(*table, problem)))
      tables.push_back(*table);
  }
  std::ranges::stable_sort(tables, {},
                           [](const v1::Answer& table) { return IdentityOf(LayerKeyOf(table)); });
  return tables;
}

absl::Status Records::ForEach(const v1::RecordFilter& filter, const StillWanted& still_wanted,
                              absl::FunctionRef<absl::Status(v1::Answer&)> visit) const {
  TT_ASSIGN_OR_RETURN(const RecordFilter checked, RecordFilter::Create(catalog_, filter));
  // Records are copied out of the index in pages, so that its lock is never held for long.
  constexpr size_t kAtOnce = 500;
  for (uint64_t cursor = 0;;) {
    TT_RETURN_IF_ERROR(still_wanted());
    std::vector<v1::Answer> page = index().Page(cursor, kAtOnce);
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
