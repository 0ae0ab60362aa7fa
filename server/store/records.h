#pragma once

#include <vector>

#include "answers/merge.h"
#include "base/mutex.h"
#include "base/still_wanted.h"
#include "db/store.h"
#include "kernels/catalog.h"
#include "server/store/miss_log.h"

namespace tiletune {

// The stored winners and tables. Every change to them reaches the disk first, and then the answers.
// Thread-safe.
class Records {
 public:
  Records(const Catalog& catalog, db::Store& store)
      : catalog_(catalog), store_(store), answers_(catalog) {}

  // Fills the answers and the miss log from the store.
  absl::Status Load();

  db::Store& store() { return store_; }
  const Answers& answers() const { return answers_; }
  const RecordIndex& index() const { return answers_.records(); }
  MissLog& misses() { return misses_; }

  // Checks a table that was made here, and adds it to those of its layer.
  absl::Status CommitTable(v1::Answer table);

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
  struct Selection {
    std::vector<v1::Query> keys;
    std::vector<v1::Answer> tables;
  };

  bool IsSettled(const v1::Query& missed) const;
  absl::Status Apply(const Merge& merge) ABSL_EXCLUSIVE_LOCKS_REQUIRED(writer_);
  absl::StatusOr<Selection> Select(const v1::ForgetRequest& request,
                                   const StillWanted& still_wanted) const;

  const Catalog& catalog_;
  db::Store& store_;
  Answers answers_;
  MissLog misses_;
  // Held through every change, so that the disk and the index take changes in the same order.
  Mutex writer_;
  // Held while the miss log's changes are taken and saved, so that they are saved in order.
  Mutex miss_saver_;
};

}  // namespace tiletune
