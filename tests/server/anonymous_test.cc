#include "server/doctor/anonymous.h"

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

TEST(AnonymousTest, HidesWholeNamesAndEveryHomeFolder) {
  const PrivateNames names = {.home = "/data/al", .host = "npu7.lab.example", .users = {"al", ""}};
  EXPECT_EQ(
      names.Hide("/data/al/cann on NPU7.lab.example, or npu7-npu0; al is equal; /home/bo/k.so"),
      "~/cann on HOST, or HOST-npu0; USER is equal; /home/USER/k.so");
}

}  // namespace
}  // namespace tiletune::test
