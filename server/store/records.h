#pragma once

#include <vector>

#include "answers/answer_memo.h"
#include "answers/record_index.h"
#include "answers/table_index.h"
#include "base/mutex.h"
#include "base/still_wanted.h"
#include "db/store.h"
#include "kernels/catalog.h"
#include "server/store/miss_log.h"

namespace tiletune {

// The stored winners and tables. Every change to them reaches the disk first, and then the indexes.
// Thread-safe.
class Records {
 public:
  Records(const Catalog& catalog, db::Store& store) : catalog_(catalog), store_(store) {}

  // Fills the index and the miss log from the store.
  absl::Status Load();

  db::Store& store() { return store_; }
  const RecordIndex& index() const { return index_; }
  const TableIndex& tables() const { return tables_; }
  MissLog& misses() { return misses_; }

  // The answer for a canonical key that has no record: covered, borrowed or the default.
  absl::StatusOr<v1::Answer> Guess(const v1::Query& key) const;
  // Guess's answer, which is worked out only once.
  absl::StatusOr<SerialisedAnswer> RememberedGuess(const v1::Query& key) const;

  // Checks a table that was made here, and stores it in place of its layer's, whose further rows it
  // takes over. A provisional table is dropped if a quiet one covers as much.
  absl::Status CommitTable(const v1::Answer& table);

  // Stores a job's trials and winner. A provisional winner is dropped if the key has a quiet
  // record.
  absl::Status Commit(db::Run run);

  // Adds the miss log's changes to the database.
  absl::Status SaveMisses();

  // The calls Import, Forget and ForgetMisses, which service.proto documents.
  absl::Status Import(const v1::ImportRequest& request, v1::ImportResponse& response,
                      const StillWanted& still_wanted);
  absl::Status Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response,
                      const StillWanted& still_wanted);
  absl::Status ForgetMisses(const v1::ForgetMissesRequest& request,
                            v1::ForgetMissesResponse& response);

  // Visits the records that a filter selects, in the index's order, while `visit` succeeds.
  absl::Status ForEach(const v1::RecordFilter& filter, const StillWanted& still_wanted,
                       absl::FunctionRef<absl::Status(v1::Answer&)> visit) const;

  // The tables that a filter selects, in a fixed order.
  absl::StatusOr<std::vector<v1::Answer>> ListTables(const v1::RecordFilter& filter) const;

 private:
  std::optional<v1::Answer> HeldFor(const v1::Answer& admitted) const;
  absl::StatusOr<v1::Answer> Admit(const v1::Answer& record) const;
  void Publish(const v1::Answer& winner) ABSL_EXCLUSIVE_LOCKS_REQUIRED(writer_);

  const Catalog& catalog_;
  db::Store& store_;
  RecordIndex index_;
  TableIndex tables_;
  mutable AnswerMemo memo_;
  MissLog misses_;
  // Held through every change, so that the disk and the index take changes in the same order.
  Mutex writer_;
  // Held while the miss log's changes are taken and saved, so that they are saved in order.
  Mutex miss_saver_;
};

}  // namespace tiletune
