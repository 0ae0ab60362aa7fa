#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "answers/answer_memo.h"
#include "answers/record_index.h"
#include "answers/table_index.h"
#include "kernels/catalog.h"

namespace tiletune {

// The options of LookupRequest and BatchLookupRequest, which service.proto documents.
struct LookupOptions {
  bool exact = false;
  bool applies_rule = false;
  bool only_measured = false;
  bool only_covered = false;
  // If not null, an answer gets its table, unless this set shows that another has had it.
  absl::flat_hash_set<TableIndex::Entry>* tables_sent = nullptr;
};

// Records and tables in memory, and the one rule by which a key gets its tiling from them: its own
// record, else the row of a table, else a near problem's winner, else the default. An answer
// depends on what is held, and not on the order in which it came.
//
// Lookups are thread-safe, also beside a change. Changes must come one at a time.
class Answers {
 public:
  explicit Answers(const Catalog& catalog) : catalog_(catalog) {}

  const Catalog& catalog() const { return catalog_; }
  const RecordIndex& records() const { return records_; }
  const TableIndex& tables() const { return tables_; }

  absl::StatusOr<v1::Answer> Lookup(const v1::Query& query,
                                    const LookupOptions& options = {}) const;

  // Lookup for a canonical key, without parsing the answer. `key` is changed during the call, to
  // save a copy, and then restored.
  absl::StatusOr<SerialisedAnswer> Serve(v1::Query& key, const LookupOptions& options) const;

  // The table that may serve a canonical key, or null.
  TableIndex::Entry Covering(const v1::Query& key, bool applies_rule = false) const;

  // Adds a record, in place of any with an equal key.
  void Put(const v1::Answer& record);
  void Replace(const LayerTables& layer);
  void Remove(const std::vector<v1::Query>& keys);

 private:
  absl::StatusOr<v1::Answer> AnswerWithoutRecord(v1::Query key, const LookupOptions& options) const;
  std::optional<v1::Query> FindElsewhere(v1::Query key) const;
  absl::StatusOr<v1::Answer> TableToSend(const TableIndex::Entry& stored) const;
  void NoteChange(const std::string& target);

  const Catalog& catalog_;
  RecordIndex records_;
  TableIndex tables_;
  mutable AnswerMemo memo_;
  mutable SharedMutex mutex_;
  std::set<std::string> targets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
