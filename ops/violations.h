#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace tiletune {

// Collects the rules that a tiling breaks. A space tests thousands of tilings to list its
// candidates, so in kCount mode no message is formatted.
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

  // Adds a warning, unless `holds`, about a tiling that is legal but needs care.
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

// Requires a tiling's field `name` to be at least 1, and returns whether it is.
inline bool CheckSize(const char* name, int64_t size, Violations& violations) {
  return violations.Require(size >= 1, "%s must be at least 1, not %d", name, size);
}

// Requires a tiling's field `name` to be from 1 to `bound`, and returns whether it is.
inline bool CheckSize(const char* name, int64_t size, const char* bound_name, int64_t bound,
                      Violations& violations) {
  return CheckSize(name, size, violations) &&
         violations.Require(size <= bound, "%s %d is above %s, %d", name, size, bound_name, bound);
}

}  // namespace tiletune
