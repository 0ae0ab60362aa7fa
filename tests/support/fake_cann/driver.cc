// A double of the driver's library, which lies outside the toolkit.
#include <sstream>

#include "tests/support/fake_cann/hooks.h"

int32_t tiletune_test_physical_number(int32_t device) {
  const char* mask = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  std::istringstream numbers(mask == nullptr ? "0,1" : mask);
  for (std::string number; std::getline(numbers, number, ',');) {
    if (device-- == 0) return std::stoi(number);
  }
  return -1;
}
