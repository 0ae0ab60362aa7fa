// The commands that move records in and out of a database.
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "client/cli/bank_commands.h"
#include "client/cli/output.h"
#include "tiletune/bundle.h"

namespace tiletune::cli {

absl::StatusOr<Verdict> Backup(const Invocation& invocation, const Client& client) {
  uint32_t mode = 0;
  TT_RETURN_IF_ERROR(ReplacePrivateFile(
      invocation.out == "-" ? "/dev/stdout" : invocation.out,
      [&](WritePiece write) { return client.BackupWithMode(write, mode); },
      // The backup's owner may always read and write the backup.
      [&] { return static_cast<std::filesystem::perms>(mode | S_IRUSR | S_IWUSR); }));
  return Verdict::kDone;
}

absl::StatusOr<Verdict> Export(const Invocation& invocation, const Client& client) {
  if (!invocation.bank_out.empty()) return ExportBank(invocation, client);
  std::vector<v1::Answer> records;
  ProvisionalCount provisional;
  TT_RETURN_IF_ERROR(client.Export(invocation.filter, [&](const v1::Answer& record) {
    provisional.Add(records.emplace_back(record));
  }));
  TT_RETURN_IF_ERROR(Deliver(invocation, FormatBundle(std::move(records))));
  provisional.Warn();
  return Verdict::kDone;
}

absl::StatusOr<Verdict> Import(const Invocation& invocation, const Client& client) {
  int64_t rejected = 0;
  for (const std::string& file : invocation.files) {
    TT_ASSIGN_OR_RETURN(const ImportSummary summary,
                        ImportBundle(client, file, invocation.allow_partial));
    for (const std::string& rejection : summary.rejections) Warn(rejection);
    for (const std::string& warning : summary.warnings) Warn(warning);
    if (summary.provisional > 0)
      Warn(absl::StrCat(file, ": ", summary.provisional,
                        " of the stored records provisional: measured on a busy device"));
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
  const v1::RecordFilter& filter = invocation.filter;
  if (invocation.query.has_problem() && !invocation.all && filter.op().empty()) {
    v1::Query& query = *request.mutable_query();
    query = invocation.query;
    query.set_target(filter.target());
    query.set_kernel(filter.kernel());
    query.set_kernel_version(filter.kernel_version());
  } else if (invocation.query.has_constraints() ||
             invocation.query.cache_mode() != v1::CACHE_MODE_UNSPECIFIED ||
             (invocation.query.has_problem() && !invocation.all)) {
    return absl::InvalidArgumentError(
        "forget takes either one problem as lookup does, or filters and --all");
  } else {
    *request.mutable_filter() = filter;
    if (invocation.query.has_problem())
      *request.mutable_filter()->mutable_problem() = invocation.query.problem();
    request.set_all(invocation.all);
  }
  TT_ASSIGN_OR_RETURN(const v1::ForgetResponse response, client.Forget(request));
  std::cout << (invocation.json ? ToJson(response)
                                : absl::StrCat(response.forgotten(), " forgotten"))
            << '\n';
  return Verdict::kDone;
}

}  // namespace tiletune::cli
