// The commands that move records in and out of a database.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "kernels/stock_operator.h"
#include "tiletune/bundle.h"
#include "base/files.h"

namespace tiletune::cli {
namespace {

// A database in use has a write-ahead log beside it, which SQLite would apply to any file that took
// the database's place.
absl::Status RequireNotInUse(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path + "-wal", ignored)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(path, " is a database in use; choose another name"));
}

}  // namespace

absl::StatusOr<Verdict> Backup(const Invocation& invocation, const Client& client) {
  const std::string path = invocation.out == "-" ? "/dev/stdout" : invocation.out;
  TT_RETURN_IF_ERROR(RequireNotInUse(path));
  TT_RETURN_IF_ERROR(
      ReplaceFileInPieces(path, [&](WritePiece write) { return client.Backup(write); }));
  return Verdict::kDone;
}

absl::StatusOr<Verdict> Export(const Invocation& invocation, const Client& client) {
  if (!invocation.bank_out.empty()) {
    std::vector<v1::Answer> records;
    for (const StockOperator* stock : StockOperators()) {
      v1::RecordFilter filter = invocation.filter;
      if (filter.kernel().empty()) filter.set_kernel(stock->name());
      if (filter.kernel() != stock->name()) continue;
      TT_RETURN_IF_ERROR(
          client.Export(filter, [&](const v1::Answer& record) { records.push_back(record); }));
    }
    TT_RETURN_IF_ERROR(DeliverBank(invocation, records));
    return Verdict::kDone;
  }
  std::string text;
  TT_RETURN_IF_ERROR(client.Export(invocation.filter, [&](const v1::Answer& record) {
    absl::StrAppend(&text, ToJson(record), "\n");
  }));
  TT_RETURN_IF_ERROR(Deliver(invocation, text));
  return Verdict::kDone;
}

absl::StatusOr<Verdict> Import(const Invocation& invocation, const Client& client) {
  int64_t rejected = 0;
  for (const std::string& file : invocation.files) {
    TT_ASSIGN_OR_RETURN(const ImportSummary summary, ImportBundle(client, file));
    for (const std::string& rejection : summary.rejections) Warn(rejection);
    std::cout << (invocation.json
                      ? absl::StrFormat(R"({"added":%d,"replaced":%d,"kept":%d,"rejected":%d})",
                                        summary.added, summary.replaced, summary.kept,
                                        summary.rejected)
                      : absl::StrFormat(
                            "%s: %d added, %d replaced, %d kept as they were, %d rejected", file,
                            summary.added, summary.replaced, summary.kept, summary.rejected))
              << '\n';
    rejected += summary.rejected;
  }
  if (rejected == 0) return Verdict::kDone;
  return absl::InvalidArgumentError(
      absl::StrCat(rejected, " of the records were rejected; the others were imported"));
}

absl::StatusOr<Verdict> Forget(const Invocation& invocation, const Client& client) {
  v1::ForgetRequest request;
  *request.mutable_filter() = invocation.filter;
  if (invocation.query.has_problem()) {
    *request.mutable_filter()->mutable_problem() = invocation.query.problem();
  }
  request.set_all(invocation.all);
  TT_ASSIGN_OR_RETURN(const v1::ForgetResponse response, client.Forget(request));
  std::cout << (invocation.json ? ToJson(response)
                                : absl::StrCat(response.forgotten(), " forgotten"))
            << '\n';
  return Verdict::kDone;
}

}  // namespace tiletune::cli
