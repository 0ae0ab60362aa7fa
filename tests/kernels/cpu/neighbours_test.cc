#include "kernels/cpu/neighbours.h"

#include <algorithm>
#include <random>
#include <vector>

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

TEST(NeighboursTest, ALayerGetsAWholeCopyOfItsInputAndKeepsItsOutput) {
  cpu::ThreadPool pool(3);
  std::mt19937 random(1);
  for (const int64_t bytes : {1, 131072, 131073, 1000003}) {
    std::vector<std::byte> input(bytes);
    std::ranges::generate(input, [&] { return static_cast<std::byte>(random()); });
    std::vector<std::byte> output = input;
    const cpu::Neighbours neighbours = Must(cpu::Neighbours::Create(bytes, bytes, 3));
    const cpu::Operands operands =
        neighbours.Run({.input = input.data(), .output = output.data()}, pool);
    EXPECT_NE(operands.input, input.data());
    EXPECT_TRUE(
        std::ranges::equal(input, std::span(static_cast<const std::byte*>(operands.input), bytes)))
        << bytes;
    EXPECT_TRUE(output == input) << bytes;
  }
}

}  // namespace
}  // namespace tiletune::test
