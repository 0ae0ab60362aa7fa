#pragma once

#include <vector>

#include "base/mutex.h"
#include "db/store.h"
#include "kernels/catalog.h"
#include "server/lookup/miss_log.h"
#include "server/lookup/record_index.h"
#include "server/still_wanted.h"

namespace tiletune {

// The stored winners. Every change to them reaches the disk first, and then the index. Thread-safe.
class Records {
 public:
  Records(const Catalog& catalog, db::Store& store) : catalog_(catalog), store_(store) {}

  // Fills the index and the miss log from the store.
  absl::Status Load();

  db::Store& store() { return store_; }
  const RecordIndex& index() const { return index_; }
  MissLog& misses() { return misses_; }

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

 private:
  absl::StatusOr<v1::Answer> Admit(const v1::Answer& record) const;
  void Publish(const v1::Answer& winner) ABSL_EXCLUSIVE_LOCKS_REQUIRED(writer_);

  const Catalog& catalog_;
  db::Store& store_;
  RecordIndex index_;
  MissLog misses_;
  // Held through every change, so that the disk and the index take changes in the same order.
  Mutex writer_;
  // Held while the miss log's changes are taken and saved, so that they are saved in order.
  Mutex miss_saver_;
};

}  // namespace tiletune
