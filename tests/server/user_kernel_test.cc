// The parts of users' kernels that need no Python.
#include <set>

#include "api/json.h"
#include "kernels/catalog.h"
#include "kernels/user/sampling.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_key.h"
#include "server/rpc/request_limits.h"
#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

v1::Problem Custom(const std::string& sizes) {
  v1::Problem problem;
  EXPECT_OK(FindOperator("custom")->SetField(problem, "sizes", sizes));
  return problem;
}

v1::Tiling Knobs(const std::string& json) {
  v1::Tiling tiling;
  EXPECT_OK(ParseJson(R"({"knobs": )" + json + "}", tiling));
  return tiling;
}

TEST(UserKernelTest, ACustomProblemHasOneKeyHoweverItIsSpelled) {
  EXPECT_THAT(Must(CanonicalProblem(Custom(" b = 2; a=5000000000,"))),
              SameAs(Custom("a=5000000000,b=2")));
  EXPECT_THAT(CanonicalProblem(Custom("a=1,a=2")), IsInvalid("given twice"));
  EXPECT_THAT(CanonicalProblem(Custom("a b=1")), IsInvalid("is no name"));
  std::set<PackedProblem> packed;
  const std::vector<std::string> all = {
      "none", "a=1", "b=1", "a=2", "a=1,b=2", "a=2,b=1", "a=1,b=1,c=1,d=2", "a=2,b=1,c=1,d=1"};
  for (const std::string& sizes : all) packed.insert(ProblemKey(Custom(sizes)).words);
  EXPECT_EQ(packed.size(), all.size());
}

TEST(UserKernelTest, KnobsHaveOneIdentityAndOneTextInAnyOrder) {
  const std::string sorted = R"({"a":1,"b":"x","c":true,"d":4294967296,"e":-5})";
  for (int i = 0; i < 20; ++i) {
    const v1::Tiling tiling = Knobs(R"({"e":-5,"c":true,"a":1,"d":4294967296,"b":"x"})");
    EXPECT_EQ(IdentityOf(tiling), IdentityOf(Knobs(sorted)));
    EXPECT_EQ(ToJson(tiling), R"({"knobs":)" + sorted + "}");
  }
}

TEST(UserKernelTest, AKernelThatIsNotLoadedTakesOnlyWellFormedKnobs) {
  const Catalog catalog(BuiltInBackends());
  auto query = Parse<v1::Query>("target: 'CUDA/H100' kernel: 'mine' kernel_version: 'py-1'");
  *query.mutable_problem() = Custom("a=1");
  const v1::Query key = Must(catalog.MakeKey(query));
  EXPECT_EQ(key.target(), "cuda/h100");
  const std::unique_ptr<Space> space = Must(catalog.MakeSpace(key));
  EXPECT_OK(space->RequireLegal(Knobs(R"({"a": 1, "b": "x"})")));
  for (const char* json :
       {R"({"a": 0.5})", R"({"a": [1]})", R"({"a": null})", R"({"a": "\u001b"})"})
    EXPECT_THAT(space->Explain(Knobs(json)), ElementsAre(HasSubstr("a must be an integer")));
  EXPECT_THAT(space->Explain(Parse<v1::Tiling>("matmul {}")), ElementsAre(HasSubstr("knobs")));
  EXPECT_FALSE(space->Candidates().ok());
}

TEST(UserKernelTest, DeeplyNestedKnobsAreRefusedUnparsed) {
  v1::CheckTilingRequest request;
  google::protobuf::Value* value =
      &(*request.mutable_tiling()->mutable_knobs()->mutable_fields())["a"];
  const auto scan = [&] {
    return RequireWithinLimits(request.SerializeAsString(), *v1::CheckTilingRequest::descriptor(),
                               0);
  };
  EXPECT_OK(scan());
  for (int depth = 0; depth < 50; ++depth) value = value->mutable_list_value()->add_values();
  EXPECT_THAT(std::string(scan().message()), HasSubstr("nested"));
}

TEST(UserKernelTest, ASampleSpreadsThroughASpaceWhoseValidPointsAreRare) {
  user::Kernel kernel;
  for (int knob = 0; knob < 12; ++knob) {
    user::Knob& added = *kernel.add_knobs();
    for (int value = 0; value < 10; ++value) added.add_values()->set_number_value(value);
  }
  size_t asked = 0;
  // One point in 10^8 is valid.
  const auto keep_valid = [&](std::vector<user::Point> points) {
    asked += points.size();
    std::erase_if(points,
                  [](const user::Point& p) { return std::count(p.begin(), p.begin() + 8, 0) < 8; });
    return points;
  };
  const std::vector<user::Point> sample = ChoosePoints(kernel, user::Point(12), keep_valid);
  EXPECT_GT(std::set(sample.begin(), sample.end()).size(), 1000);
  EXPECT_LT(asked, 100000);
}

}  // namespace
}  // namespace tiletune::test
