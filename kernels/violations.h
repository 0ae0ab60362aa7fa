#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace tiletune {

// Collects the rules that a tiling breaks. Spaces test thousands of tilings, so they only count.
class Violations {
 public:
  enum class Mode { kCount, kExplain };

  explicit Violations(Mode mode) : mode_(mode) {}

  // Returns `holds`, so that rules which depend on this one can be skipped.
  template <typename... Args>
  bool Require(bool holds, const absl::FormatSpec<Args...>& format, const Args&... args) {
    if (holds) return true;
    ++count_;
    if (mode_ == Mode::kExplain) messages_.push_back(absl::StrFormat(format, args...));
    return false;
  }

  // For what is legal but needs care.
  template <typename... Args>
  void Advise(bool holds, const absl::FormatSpec<Args...>& format, const Args&... args) {
    if (!holds && mode_ == Mode::kExplain) warnings_.push_back(absl::StrFormat(format, args...));
  }

  int count() const { return count_; }
  const std::vector<std::string>& messages() const { return messages_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Mode mode_;
  int count_ = 0;
  std::vector<std::string> messages_;
  std::vector<std::string> warnings_;
};

}  // namespace tiletune
