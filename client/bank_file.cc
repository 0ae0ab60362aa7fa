#include "client/bank_file.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/line_reader.h"
#include "base/status_macros.h"

namespace tiletune {

std::filesystem::path BankFile::ListIn(const std::filesystem::path& bank) const {
  return (bank / kOwnLinesFolder / name_).concat(".written");
}

absl::Status BankFile::ForEachLineIn(const std::filesystem::path& bank,
                                     absl::FunctionRef<absl::Status(const Line&)> visit) const {
  std::error_code ignored;
  if (!std::filesystem::exists(bank / name_, ignored)) return absl::OkStatus();
  std::set<std::string> ours;
  if (std::filesystem::exists(ListIn(bank), ignored)) {
    TT_RETURN_IF_ERROR(ForEachLine(ListIn(bank), [&](absl::string_view line, int64_t /*number*/) {
      ours.emplace(absl::StripAsciiWhitespace(line));
      return absl::OkStatus();
    }));
  }
  return ForEachLine(bank / name_, [&](absl::string_view line, int64_t /*number*/) {
    const std::string text(absl::StripAsciiWhitespace(line));
    return visit({.text = text, .is_ours = ours.contains(text)});
  });
}

absl::Status BankFile::Read(const std::filesystem::path& bank) {
  return ForEachLineIn(bank, [&](const Line& line) {
    return line.is_ours ? AddOurs(line.text).status()
                        : AddForeign(line.text, /*keeps_repeats=*/true);
  });
}

absl::Status BankFile::Join(const std::filesystem::path& bank, bool is_all_ours) {
  return ForEachLineIn(bank, [&](const Line& line) {
    // Each damaged line ends one of the loader's threads, and the loader hangs once all have ended.
    const absl::Status added = line.is_ours || is_all_ours
                                   ? AddOurs(line.text).status()
                                   : AddForeign(line.text, /*keeps_repeats=*/false);
    if (!added.ok()) ++damaged_;
    return absl::OkStatus();
  });
}

absl::StatusOr<BankFile::Fate> BankFile::AddOurs(const std::string& line) {
  TT_ASSIGN_OR_RETURN(const std::optional<std::string> key, op_->KeyOfLine(line));
  if (!key || index_by_key_.try_emplace(*key, lines_.size()).second) {
    lines_.push_back({.text = line, .is_ours = true});
    return Fate::kWritten;
  }
  Line& held = lines_[index_by_key_[*key]];
  if (held.text == line) return Fate::kWritten;
  if (!held.is_ours) {
    ++yielded_;
    return Fate::kYielded;
  }
  held.text = line;
  return Fate::kReplaced;
}

absl::Status BankFile::AddForeign(const std::string& line, bool keeps_repeats) {
  TT_ASSIGN_OR_RETURN(const std::optional<std::string> key, op_->KeyOfLine(line));
  if (key && !index_by_key_.try_emplace(*key, lines_.size()).second) {
    if (Line& held = lines_[index_by_key_[*key]]; held.is_ours) {
      if (held.text != line) ++yielded_;
      held = {.text = line};
      return absl::OkStatus();
    }
    if (!keeps_repeats) return absl::OkStatus();
  }
  lines_.push_back({.text = line});
  return absl::OkStatus();
}

absl::Status BankFile::Write(const std::filesystem::path& bank) const {
  std::string all;
  std::string ours;
  for (const Line& line : lines_) {
    absl::StrAppend(&all, line.text, "\n");
    if (line.is_ours) absl::StrAppend(&ours, line.text, "\n");
  }
  // After a crash between the two files, a line of ours at worst counts as another tool's.
  for (const auto& [path, text] : {std::pair(bank / name_, &all), {ListIn(bank), &ours}}) {
    TT_RETURN_IF_ERROR(MakeBankFolder(path.parent_path()));
    TT_RETURN_IF_ERROR(ReplaceFile(path, *text));
  }
  return absl::OkStatus();
}

absl::Status MakeBankFolder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot make ", path.string(), ": ", error.message()));
}

}  // namespace tiletune
