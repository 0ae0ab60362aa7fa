// Turns records into knowledge banks, for a user and for `tiletune run`.
#include "client/cli/bank_commands.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "answers/bundle_file.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/tables.h"
#include "kernels/ascend/host/kernel_versions.h"
#include "kernels/stock_operator.h"
#include "tiletune/bank.h"
#include "tiletune/bundle.h"
#include "tiletune/describe.h"

namespace tiletune::cli {
namespace {

absl::StatusOr<std::vector<v1::Answer>> StockRecords(v1::RecordFilter filter,
                                                     const Client& client) {
  const std::string wanted = filter.kernel();
  std::vector<v1::Answer> records;
  for (const StockOperator* stock : StockOperators()) {
    if (!wanted.empty() && wanted != stock->name()) continue;
    filter.set_kernel(stock->name());
    TT_RETURN_IF_ERROR(
        client.Export(filter, [&](const v1::Answer& record) { records.push_back(record); }));
  }
  TT_RETURN_IF_ERROR(ExpandBankTables(records, client));
  return records;
}

// A bundle may have been edited, so its entries are judged by a daemon, as any import's are.
// Returns whether all were taken.
absl::StatusOr<bool> ImportStockRecords(const std::string& bundle, const std::string& scratch,
                                        const Client& client) {
  TT_ASSIGN_OR_RETURN(const BundleFile file, ReadBundle(bundle));
  std::vector<v1::Answer> records;
  for (const BundleFile::Line& line : file.lines) {
    v1::Answer record;
    if (record.ParseFromString(line.record) && FindStockOperator(record.kernel()) != nullptr)
      records.push_back(std::move(record));
  }
  TT_RETURN_IF_ERROR(ReplaceFile(scratch, FormatBundle(std::move(records))));
  TT_ASSIGN_OR_RETURN(const ImportSummary summary, ImportBundle(client, scratch));
  const int64_t rejected = summary.rejected + file.rejected.count();
  if (rejected > 0) {
    Warn(absl::StrCat(rejected, " records of ", bundle,
                      " are not served; `tiletune import` says why"));
  }
  return rejected == 0;
}

// An entry that was checked and timed under another toolkit says nothing of this one's operators.
// Returns false if there were only such entries.
bool KeepToolkitsOwn(std::vector<v1::Answer>& records) {
  const absl::StatusOr<ascend::Toolkit> toolkit = ascend::FindToolkit();
  if (!toolkit.ok()) return true;
  const std::string version = ascend::StockVersion(*toolkit);
  std::set<std::string> others;
  std::erase_if(records, [&](const v1::Answer& record) {
    if (record.kernel_version() == version) return false;
    others.insert(record.kernel_version());
    return true;
  });
  if (!records.empty() || others.empty()) return true;
  Warn(absl::StrCat("the stock operators were tuned for ", absl::StrJoin(others, " and "),
                    ", and this host has ", version, ", so they run untuned"));
  return false;
}

}  // namespace

absl::Status DeliverBank(const Invocation& invocation, const std::vector<v1::Answer>& records) {
  TT_ASSIGN_OR_RETURN(const BankSummary summary, WriteBank(invocation.bank_out, records));
  // A problem that one operator ignored may have gone on to another.
  std::set<std::string> told;
  for (const v1::Answer& record : records) {
    if (!record.search().entry_ignored()) told.insert(Describe(record.problem()));
  }
  for (const v1::Answer& record : records) {
    if (!told.insert(Describe(record.problem())).second) continue;
    Warn(absl::StrCat("no entry for ", Describe(record.problem()), ": ", kEntryIgnored));
  }
  Warn(absl::StrCat(summary.written, " entries for ", records.size(),
                    " records were written, in place of ", summary.replaced, " different ones; ",
                    summary.kept, " others were kept"));
  if (summary.yielded > 0) {
    Warn(absl::StrCat(summary.yielded,
                      " entries were not written, since the bank has lines for their keys that "
                      "tiletune did not write; a new folder would get them all"));
  }
  if (summary.written > 0) {
    Warn(absl::StrCat("to serve the bank: tiletune run --bank '",
                      absl::StrReplaceAll(summary.folder, {{"'", R"('\'')"}}), "' -- COMMAND"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Verdict> ExportBank(const Invocation& invocation, const Client& client) {
  TT_ASSIGN_OR_RETURN(const std::vector<v1::Answer> records,
                      StockRecords(invocation.filter, client));
  if (records.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no record of ", StockOperatorNames(),
                     " to write; `warmup --bank-out` or `run --tune` makes them on an NPU"));
  }
  TT_RETURN_IF_ERROR(DeliverBank(invocation, records));
  ProvisionalCount provisional;
  for (const v1::Answer& record : records) provisional.Add(record);
  provisional.Warn();
  return Verdict::kDone;
}

absl::StatusOr<Verdict> WriteBankForRun(const Invocation& invocation, const Client& client) {
  bool is_whole = true;
  for (const std::string& bundle : invocation.files) {
    TT_ASSIGN_OR_RETURN(const bool all_taken,
                        ImportStockRecords(bundle, invocation.bank_out + ".jsonl", client));
    is_whole &= all_taken;
  }
  TT_ASSIGN_OR_RETURN(std::vector<v1::Answer> records, StockRecords({}, client));
  is_whole &= KeepToolkitsOwn(records);
  TT_RETURN_IF_ERROR(WriteBank(invocation.bank_out, records).status());
  return is_whole ? Verdict::kDone : Verdict::kGateNotMet;
}

}  // namespace tiletune::cli
