// Times Space::Default and Space::Candidates over random problems.
//
//   space_bench [TARGET]
#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "base/system.h"
#include "kernels/catalog.h"
#include "server/measure/statistics.h"
#include "tests/support/random_cases.h"

namespace tiletune::bench {
namespace {

constexpr int kProblems = 400;

// The least of three, since the work is the same each time.
template <typename Work>
double Milliseconds(Work work) {
  double least = 1e9;
  for (int i = 0; i < 3; ++i) {
    const double start = MonotonicSeconds();
    work();
    least = std::min(least, 1e3 * (MonotonicSeconds() - start));
  }
  return least;
}

absl::Status Run(const std::string& target) {
  const Catalog catalog(BuiltInBackends());
  test::RandomCases cases(1);
  std::vector<double> defaults;
  std::vector<double> rankings;
  std::vector<double> sizes;
  for (int i = 0; i < kProblems; ++i) {
    v1::Query query;
    query.set_target(target);
    *query.mutable_problem() =
        i % 8 == 0 ? cases.Softmax(200000) : cases.Matmul(cases.OneOf({1000, 8000, 30000}));
    TT_ASSIGN_OR_RETURN(const v1::Query key, catalog.MakeKey(query));
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog.MakeSpace(key));
    TT_ASSIGN_OR_RETURN(const std::vector<v1::Tiling> candidates, space->Candidates());
    sizes.push_back(static_cast<double>(candidates.size()));
    defaults.push_back(Milliseconds([&] { space->Default().IgnoreError(); }));
    rankings.push_back(Milliseconds([&] { space->Candidates().IgnoreError(); }));
  }
  std::cout << absl::StrFormat("%d problems on %s\n%-18s %9s %9s\n", kProblems, target, "",
                               "median", "largest");
  for (const auto& [name, values] : {std::pair("default, ms", defaults),
                                     {"ranked space, ms", rankings},
                                     {"candidates", sizes}}) {
    std::cout << absl::StrFormat("%-18s %9.5g %9.5g\n", name, Median(values),
                                 std::ranges::max(values));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tiletune::bench

int main(int argc, char** argv) {
  const absl::Status status = tiletune::bench::Run(argc > 1 ? argv[1] : "Ascend910B1");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return tiletune::ExitCodeFor(status);
}
