#include "base/child_process.h"

#include <csignal>

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

TEST(ChildProcessTest, AChildThatWasReapedElsewhereIsNotTakenToHaveSucceeded) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  ChildProcess child = Must(ChildProcess::Start({"/bin/false"}, {}));
  const std::optional<int> status = child.Wait(60);
  std::signal(SIGCHLD, before);
  EXPECT_EQ(DescribeExit(status.value_or(0)), "ended, and its status is unknown");
}

}  // namespace
}  // namespace tiletune::test
