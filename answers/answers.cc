#include "answers/answers.h"

#include <tuple>
#include <utility>

#include "answers/admission.h"
#include "answers/borrowing.h"
#include "answers/tables.h"
#include "base/status_macros.h"
#include "kernels/ascend/model/cube_tiling.h"
#include "ops/key.h"

namespace tiletune {
namespace {

// A miss looks for its problem under at most this many other targets, so that its time stays
// bounded.
constexpr size_t kMostTargetsAsked = 64;

}  // namespace

absl::StatusOr<v1::Answer> Answers::Lookup(const v1::Query& query,
                                           const LookupOptions& options) const {
  TT_ASSIGN_OR_RETURN(v1::Query key, catalog_.MakeKey(query));
  TT_ASSIGN_OR_RETURN(const SerialisedAnswer served, Serve(key, options));
  v1::Answer answer;
  std::ignore = answer.ParseFromString(served.bytes);
  return answer;
}

absl::StatusOr<SerialisedAnswer> Answers::Serve(v1::Query& key,
                                                const LookupOptions& options) const {
  SerialisedAnswer answer = {.source = v1::SOURCE_MEASURED, .bytes = records_.FindBytes(key)};
  if (answer.bytes.empty()) {
    if (options.only_measured ||
        (options.only_covered && (options.exact || !Covering(key, options.applies_rule))))
      return absl::NotFoundError("no record is stored");
    const char* kind = options.exact ? "e" : options.applies_rule ? "r" : "a";
    TT_ASSIGN_OR_RETURN(answer, memo_.Get(IdentityOf(key) + kind,
                                          [&] { return AnswerWithoutRecord(key, options); }));
  }
  if (options.tables_sent == nullptr || options.exact) return answer;
  const TableIndex::Entry table = Covering(key, options.applies_rule);
  if (table == nullptr || !options.tables_sent->insert(table).second) return answer;
  TT_ASSIGN_OR_RETURN(const SerialisedAnswer sent,
                      memo_.Get(StableBytesOf(*table) + "t", [&] { return TableToSend(table); }));
  // Two serialised messages in a row parse as one that has the fields of both.
  answer.bytes += sent.bytes;
  return answer;
}

TableIndex::Entry Answers::Covering(const v1::Query& key, bool applies_rule) const {
  TableIndex::Entry table = tables_.Covering(key);
  if (table == nullptr || !table->tiling().has_knobs()) return table;
  // A row's knobs have not run at most of its sizes, so a table is a kind of borrowing.
  const absl::StatusOr<std::unique_ptr<Space>> space = catalog_.MakeSpace(KeyOf(*table));
  if (!space.ok() || !(*space)->MayBorrowFrom(table->kernel_version())) return nullptr;
  return (*space)->KnowsItsRules() || table->table().allowed_by_rule() || applies_rule ? table
                                                                                       : nullptr;
}

absl::StatusOr<v1::Answer> Answers::AnswerWithoutRecord(v1::Query key,
                                                        const LookupOptions& options) const {
  const bool exact = options.exact;
  if (const TableIndex::Entry table = exact ? nullptr : Covering(key, options.applies_rule))
    return CoveredAnswer(catalog_, *table, key);
  std::vector<std::string> versions;
  if (key.kernel_version().empty()) versions = records_.KnobVersions(key.kernel());
  if (!versions.empty()) key.set_kernel_version(versions.front());
  const RecordIndex none;
  TT_ASSIGN_OR_RETURN(v1::Answer answer, BorrowOrDefault(catalog_, exact ? none : records_, key));
  if (key.problem().has_custom())
    answer.mutable_stored_versions()->Add(versions.begin(), versions.end());
  if (std::optional<v1::Query> other = FindElsewhere(key))
    *answer.mutable_measured_for() = *std::move(other);
  return answer;
}

// The key of a record, or of a table's row, that differs only in target or kernel version.
std::optional<v1::Query> Answers::FindElsewhere(v1::Query key) const {
  const std::string own = IdentityOf(key);
  std::vector<std::string> targets = {key.target()};
  {
    const ReaderLock lock(mutex_);
    for (const std::string& other : targets_) {
      if (targets.size() > kMostTargetsAsked) break;
      if (other != key.target()) targets.push_back(other);
    }
  }
  for (const std::string& target : targets) {
    key.set_target(target);
    key.clear_kernel_version();
    if (const std::optional<v1::Answer> record = records_.Find(key)) return KeyOf(*record);
    const TableIndex::Entry table = tables_.Covering(key);
    if (table == nullptr) continue;
    key.set_kernel_version(table->kernel_version());
    if (IdentityOf(key) != own) return key;
  }
  return std::nullopt;
}

// A caller that holds the table must know for which of its sizes a lookup gives something else.
absl::StatusOr<v1::Answer> Answers::TableToSend(const TableIndex::Entry& stored) const {
  const std::optional<Layer> layer = Layer::Of(*stored);
  if (!layer) return absl::InternalError("a stored table has no layer");
  const bool may_be_hidden =
      Layer::AllOf(KeyOf(*stored)).front().size_name() != layer->size_name() ||
      tables_.Of(*layer, stored->kernel_version()).size() > 1;
  v1::Answer sent;
  *sent.mutable_table() = stored->table();
  v1::TableRow* run = nullptr;
  for (const v1::TableRow& row : stored->table().rows()) {
    for (int64_t size = row.least(); size <= row.greatest(); ++size) {
      v1::Query key = layer->KeyAt(size);
      if (records_.FindBytes(key).empty() && (!may_be_hidden || tables_.Covering(key) == stored))
        continue;
      if (run == nullptr || run->greatest() != size - 1) {
        run = sent.mutable_overridden()->add_rows();
        run->set_least(size);
      }
      run->set_greatest(size);
    }
  }
  return sent;
}

void Answers::Put(const v1::Answer& record) {
  // An older release stored its launches without the condition on which they are right.
  const bool is_outdated = ascend::IsSilentOnLongStrides(record.ascend());
  records_.Put(is_outdated ? Admit(catalog_, record).value_or(record) : record);
  NoteChange(record.target());
}

void Answers::Replace(const LayerTables& layer) {
  tables_.Replace(layer);
  NoteChange(layer.key.target());
}

void Answers::Remove(const std::vector<v1::Query>& keys) {
  records_.Remove(keys);
  memo_.Forget();
}

void Answers::NoteChange(const std::string& target) {
  const WriterLock lock(mutex_);
  targets_.insert(target);
  memo_.Forget();
}

}  // namespace tiletune
