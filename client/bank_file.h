// One file of a knowledge bank. A bank keeps a list of the lines that tiletune wrote into it, and
// only those are ever replaced: another tool's line was never timed, and may be the faster one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/stock_operator.h"

namespace tiletune {

// The folder within a bank that holds those lists.
constexpr const char* kOwnLinesFolder = ".tiletune";

class BankFile {
 public:
  enum class Fate : uint8_t {
    kWritten,
    kReplaced,  // The line has taken the place of a different one of tiletune's.
    kYielded,   // The line is left out, since another tool has a different one for its key.
  };

  // `name` is the file's path within any bank.
  BankFile(const StockOperator& op, std::filesystem::path name)
      : op_(&op), name_(std::move(name)) {}

  // Adds every line of this file in `bank`, if it is there. Fails at a damaged line.
  absl::Status Read(const std::filesystem::path& bank);

  // Adds the lines that the vendor's loader would use of this file in `bank`, for a copy: one for
  // each key, and none that is damaged. With `is_all_ours`, every line counts as tiletune's.
  absl::Status Join(const std::filesystem::path& bank, bool is_all_ours);

  absl::StatusOr<Fate> AddOurs(const std::string& line);

  absl::Status Write(const std::filesystem::path& bank) const;

  int64_t size() const { return std::ssize(lines_); }
  // How many lines were left out, as damaged ones and as ones that yielded.
  int64_t damaged() const { return damaged_; }
  int64_t yielded() const { return yielded_; }

 private:
  struct Line {
    std::string text;
    bool is_ours = false;
  };

  std::filesystem::path ListIn(const std::filesystem::path& bank) const;
  absl::Status ForEachLineIn(const std::filesystem::path& bank,
                             absl::FunctionRef<absl::Status(const Line&)> visit) const;
  absl::Status AddForeign(const std::string& line, bool keeps_repeats);

  const StockOperator* op_;
  std::filesystem::path name_;
  std::vector<Line> lines_;
  std::map<std::string, size_t> index_by_key_;
  int64_t damaged_ = 0;
  int64_t yielded_ = 0;
};

// Makes a folder of a bank, and its parents.
absl::Status MakeBankFolder(const std::filesystem::path& path);

}  // namespace tiletune
