#include "kernels/ascend/stock/confirmation.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/line_reader.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "ops/problem.h"

namespace tiletune::ascend {
namespace {

namespace fs = std::filesystem;

// Whether a line is one that we could have written ourselves, but for its id.
absl::Status RequireOurFormat(const StockKernel& stock, const Soc& soc, absl::string_view text) {
  TT_ASSIGN_OR_RETURN(const std::optional<BankSeed> seed, stock.description.ReadSeed(text));
  if (!seed) return absl::InvalidArgumentError("it lacks a field, or has a type, that we expect");
  v1::Query key;
  TT_ASSIGN_OR_RETURN(*key.mutable_problem(), CanonicalProblem(seed->problem));
  const std::unique_ptr<Space> space = stock.make_space(key, soc);
  TT_RETURN_IF_ERROR(space->RequireLegal(seed->tiling));
  const v1::Answer ours = space->MakeAnswer(key, v1::SOURCE_CANDIDATE, seed->tiling);
  TT_ASSIGN_OR_RETURN(const auto written, ParsedBankLine::Parse(ours.ascend().bank_entry()));
  TT_ASSIGN_OR_RETURN(const auto read, ParsedBankLine::Parse(text));
  TT_RETURN_IF_ERROR(read.form);
  TT_ASSIGN_OR_RETURN(const BankKey given, read.key);
  if (!given.doubles_ub && given.b_format != BankKey::kNz)
    return absl::InvalidArgumentError("aub_double_num is 0 for ND weights, where we would write 1");
  if (read.knowledge.size() == written.knowledge.size()) return absl::OkStatus();
  return absl::InvalidArgumentError("its entry has fields that we do not know");
}

}  // namespace

// The format is the toolkit's and not a chip's, so the bank of any chip of the 910B's kind serves.
absl::StatusOr<std::string> ConfirmBankFormat(const Toolkit& toolkit, const StockKernel& stock) {
  const fs::path banks = toolkit.root / "opp/built-in/data/op";
  const std::string name = stock.description.name();
  absl::Status first_fault;
  std::error_code error;
  for (fs::directory_iterator chip(banks, error); !error && chip != end(chip);
       chip.increment(error)) {
    const absl::StatusOr<Soc> soc = FindSoc(chip->path().filename().string());
    if (!soc.ok() || soc->arch != kArch910B) continue;
    const fs::path file = BankFileOf(name, soc->name, soc->cube_cores);
    if (std::error_code ignored; !fs::exists(banks / file, ignored)) continue;
    std::optional<int64_t> confirming;
    first_fault.Update(ForEachLine(banks / file, [&](absl::string_view line, int64_t number) {
      if (confirming) return absl::OkStatus();
      const absl::Status fits = RequireOurFormat(stock, *soc, line);
      if (fits.ok()) confirming = number;
      first_fault.Update(WithContext(absl::StrCat(file.filename().string(), ":", number), fits));
      return absl::OkStatus();
    }));
    if (confirming) {
      return absl::StrCat("line ", *confirming, " of ", file.filename().string(),
                          " has the expected format");
    }
  }
  if (!first_fault.ok()) return first_fault;
  return absl::NotFoundError(absl::StrCat("the toolkit has no ", name, " bank in ", banks.string(),
                                          ", so ", name, " is not tuned"));
}

}  // namespace tiletune::ascend
