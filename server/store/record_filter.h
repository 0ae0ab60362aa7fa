#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "kernels/catalog.h"
#include "ops/operator.h"

namespace tiletune {

// A v1::RecordFilter, checked and made canonical.
class RecordFilter {
 public:
  static absl::StatusOr<RecordFilter> Create(const Catalog& catalog,
                                             const v1::RecordFilter& filter);

  // Whether the filter selects `key`, which is a v1::Query or a v1::Answer.
  template <typename Key>
  bool Selects(const Key& key) const {
    const auto fits = [](const std::string& wanted, const std::string& value) {
      return wanted.empty() || wanted == value;
    };
    return fits(filter_.target(), key.target()) && fits(filter_.kernel(), key.kernel()) &&
           fits(filter_.kernel_version(), key.kernel_version()) &&
           fits(filter_.op(), OperatorOf(key.problem()).facts().name) &&
           (problem_.empty() || problem_ == key.problem().SerializeAsString());
  }

 private:
  v1::RecordFilter filter_;
  std::string problem_;  // The filter's problem, serialised.
};

}  // namespace tiletune
