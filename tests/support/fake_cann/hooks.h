// What the doubles of CANN offer each other, and how a test sets them up.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>

extern "C" {

// The driver's numbers of the two NPUs, or of those that ASCEND_RT_VISIBLE_DEVICES leaves; -1 for
// any other device.
int32_t tiletune_test_physical_number(int32_t device);

// Queues a launch that keeps the device busy for this long.
void tiletune_test_spend(double microseconds);

// Breaks the stream, as an exception on a core does.
void tiletune_test_core_exception(const char* cause);

// Keeps the host busy for this long, while the device works on.
void tiletune_test_delay_host(double microseconds);
}

namespace tiletune::fake {

// The path of a file in the folder TILETUNE_TEST_ACL, through which a test talks to the doubles.
inline std::string TestFile(const std::string& name) {
  const char* folder = std::getenv("TILETUNE_TEST_ACL");
  return std::string(folder == nullptr ? "" : folder) + "/" + name;
}

// The number in such a file, or 0 if there is no file.
inline double Setting(const std::string& name) {
  double value = 0;
  std::ifstream(TestFile(name)) >> value;
  return value;
}

// A library goes to the device at its first launch, which takes the host "first_launch_us".
inline void LoadOnce(bool& loaded) {
  if (!loaded) tiletune_test_delay_host(Setting("first_launch_us"));
  loaded = true;
}

}  // namespace tiletune::fake
