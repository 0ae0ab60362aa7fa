// The Store's unfinished sweeps.
#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "db/store.h"

namespace tiletune::db {

absl::StatusOr<int64_t> Store::AddSweep(const Sweep& sweep) {
  int64_t id = 0;
  const auto insert = [&](Connection& connection) -> absl::Status {
    TT_ASSIGN_OR_RETURN(
        id, connection.QueryInteger("INSERT INTO sweeps VALUES (NULL, ?, 0) RETURNING id",
                                    {sweep.created_unix_us}));
    return connection.Execute("INSERT INTO sweep_requests VALUES (?, ?)",
                              {id, Blob{sweep.request.SerializeAsString()}});
  };
  TT_RETURN_IF_ERROR(Write(insert));
  return id;
}

absl::Status Store::SetSweepTime(int64_t id, double spent_seconds) {
  return Write([&](Connection& connection) {
    return connection.Execute("UPDATE sweeps SET spent_seconds = ? WHERE id = ?",
                              {std::optional(spent_seconds), id});
  });
}

// If the row cannot be deleted, an empty file beside the database marks the sweep as ended. An
// empty file takes no block, so it can be made on a full disk.
void Store::RemoveSweep(int64_t id, int64_t created_unix_us) {
  const std::string mark = EndedSweepMark(id, created_unix_us);
  if (Write([&](Connection& connection) {
        return connection.Execute("DELETE FROM sweeps WHERE id = ?", {id});
      }).ok()) {
    unlink(mark.c_str());
  } else {
    const UniqueFd made(open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  }
}

std::string Store::EndedSweepMark(int64_t id, int64_t created_unix_us) const {
  return absl::StrCat(path_, "-ended-sweep-", id, "-", created_unix_us);
}

absl::StatusOr<std::vector<Sweep>> Store::ListSweeps() {
  std::vector<Sweep> sweeps;
  const auto read = [&](const Row& row) {
    sweeps.push_back({.id = row.Integer(0),
                      .created_unix_us = row.Integer(1),
                      .spent_seconds = row.Real(2).value_or(0)});
    return sweeps.back().request.ParseFromString(std::string(row.Bytes(3))) ? absl::OkStatus()
                                                                            : Damaged("a sweep");
  };
  {
    const MutexLock lock(mutex_);
    TT_RETURN_IF_ERROR(
        connection_.Query("SELECT id, created_unix_us, spent_seconds, request FROM sweeps JOIN "
                          "sweep_requests USING (id)"
                          " ORDER BY id",
                          {}, read));
  }
  std::erase_if(sweeps, [&](const Sweep& sweep) {
    const bool ended = access(EndedSweepMark(sweep.id, sweep.created_unix_us).c_str(), F_OK) == 0;
    if (ended) RemoveSweep(sweep.id, sweep.created_unix_us);
    return ended;
  });
  return sweeps;
}

}  // namespace tiletune::db
