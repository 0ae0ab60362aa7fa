#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <utility>

#include "kernels/ascend/host/acl.h"

namespace tiletune::ascend {

// Tells from an NPU's utilisation that another process is using it.
//
// The driver's figure includes our own launches, and lags them by a time that the vendor does not
// state. So it can only show other work once our launches cannot explain it: when it is well above
// the share of any recent stretch of time in which we had anything queued.
class UtilisationWatch {
 public:
  // Notes a sample that kept the device for `seconds` and has just ended, and returns whether other
  // work was on the device too.
  bool EndSample(const Acl& acl, int32_t device, double seconds);

 private:
  // When each of our recent samples ended, and how long the sample took.
  std::deque<std::pair<double, double>> spans_;
  double read_at_ = -std::numeric_limits<double>::infinity();
  bool busy_ = false;
};

}  // namespace tiletune::ascend
