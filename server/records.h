#pragma once

#include <mutex>
#include <vector>

#include "db/store.h"
#include "kernels/catalog.h"
#include "server/lookup/miss_log.h"
#include "server/lookup/record_index.h"

namespace tiletune {

// Every change to the winners: it reaches the disk first, and then the index. Thread-safe.
class Records {
 public:
  Records(const Catalog& catalog, db::Store& store) : catalog_(catalog), store_(store) {}

  // Fills the index and the miss log from the store.
  absl::Status Load();

  db::Store& store() { return store_; }
  const RecordIndex& index() const { return index_; }
  MissLog& misses() { return misses_; }

  absl::Status Commit(const db::Run& run);

  // These do what service.proto lays down.
  absl::Status Import(const v1::ImportRequest& request, v1::ImportResponse& response);
  absl::Status Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response);

  // Visits the records that a filter selects, in the index's order, while `visit` succeeds.
  absl::Status ForEach(const v1::RecordFilter& filter,
                       absl::FunctionRef<absl::Status(v1::Answer&)> visit) const;

 private:
  absl::StatusOr<v1::Answer> Admit(const v1::Answer& record) const;
  void Publish(const v1::Answer& winner);

  const Catalog& catalog_;
  db::Store& store_;
  RecordIndex index_;
  MissLog misses_;
  std::mutex writer_;
};

}  // namespace tiletune
