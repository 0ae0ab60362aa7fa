// The store's tables of tilings. Their SQL table is made when the first is stored, and is no part
// of the numbered schema: so a file of release 0.1 needs no migration, which a read-only one cannot
// get.
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "db/store.h"
#include "ops/table.h"

namespace tiletune::db {

absl::Status Store::ChangeTables(const std::vector<v1::Answer>& added,
                                 const std::vector<v1::Answer>& removed) {
  if (added.empty() && removed.empty()) return absl::OkStatus();
  return Write([&](Connection& connection) {
    TT_RETURN_IF_ERROR(connection.Script(R"sql(
CREATE TABLE IF NOT EXISTS tiling_tables (
  layer BLOB PRIMARY KEY,  -- The canonical tiletune.v1.Query, with 0 for the size that varies.
  answer BLOB NOT NULL     -- The tiletune.v1.Answer that holds the table.
))sql"));
    for (const v1::Answer& table : removed) {
      TT_RETURN_IF_ERROR(connection.Execute("DELETE FROM tiling_tables WHERE layer = ?",
                                            {Blob{TableIdentityOf(table)}}));
    }
    for (const v1::Answer& table : added) {
      TT_RETURN_IF_ERROR(
          connection.Execute("REPLACE INTO tiling_tables VALUES (?, ?)",
                             {Blob{TableIdentityOf(table)}, Blob{table.SerializeAsString()}}));
    }
    return absl::OkStatus();
  });
}

absl::Status Store::ForEachTable(absl::FunctionRef<void(const v1::Answer&)> visit) {
  const MutexLock lock(mutex_);
  TT_ASSIGN_OR_RETURN(
      const int64_t exists,
      connection_.QueryInteger("SELECT count(*) FROM sqlite_master WHERE name = 'tiling_tables'"));
  if (exists == 0) return absl::OkStatus();
  v1::Answer table;
  return connection_.Query("SELECT rowid, answer FROM tiling_tables", {}, [&](const Row& row) {
    const absl::string_view bytes = row.Bytes(1);
    if (!table.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !Layer::Of(table))
      return Damaged(absl::StrCat("table ", row.Integer(0)));
    visit(table);
    return absl::OkStatus();
  });
}

}  // namespace tiletune::db
