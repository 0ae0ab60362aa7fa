// Uses declarations from all over release 0.1's headers. It builds against that release too.
#include <iostream>

#include "every_released_header.h"

using namespace tiletune;

// A back end, space and runner of an outside program.
class OwnSpace final : public Space {
 public:
  double PriorCost(const v1::Tiling& tiling) const override { return Size(tiling.softmax().tile_a()); }
  std::vector<double> Features(const v1::Tiling& tiling) const override {
    return CommonFeatures(tiling.softmax());
  }
  int64_t WorkspaceBytes(const v1::Tiling&) const override { return 0; }
  std::optional<v1::Tiling> Control() const override { return NoEntry(); }

 private:
  void Propose(Breadth, Visitor visit) const override { visit(v1::Tiling()); }
  void ProposeAdapted(const v1::Problem&, const v1::Tiling&, Visitor) const override {}
  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    CheckConstraints(v1::Constraints(), tiling.softmax(), violations);
  }
};

class OwnRunner final : public Runner {
 public:
  absl::Status UseBank(const std::string&, std::span<const std::string>) override { return {}; }
  absl::Status Build(const v1::Query&) override { return DeviceFault("none"); }
  absl::Status Prepare(const v1::Query&, uint32_t) override { return {}; }
  void Release() override {}
  absl::StatusOr<double> Check(const v1::Tiling&) override { return 1; }
  absl::StatusOr<double> Time(const v1::Tiling&, int) override { return 1; }
};

class OwnBackend final : public Backend {
 public:
  std::vector<v1::Device> Devices() const override { return {}; }
  bool Claims(absl::string_view) const override { return true; }
  absl::StatusOr<std::string> CanonicalTarget(absl::string_view) const override { return "own"; }
  absl::Status Canonicalise(v1::Query&) const override { return {}; }
  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query&) const override {
    return std::make_unique<OwnSpace>();
  }
  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device&) const override {
    return std::make_unique<OwnRunner>();
  }
};

int main() {
  v1::Query query;
  const absl::Status parsed = ParseJson(
      R"({"problem": {"matmul": {"m": 20, "n": 32, "k": 48}}, "target": "own", "kernel": "MatMulV3"})",
      query);
  std::vector<std::unique_ptr<Backend>> backends;
  backends.push_back(std::make_unique<OwnBackend>());
  const Catalog catalog(std::move(backends));
  const v1::Query key = *catalog.MakeKey(query);
  const v1::Matmul& matmul = key.problem().matmul();
  const MatmulShape shape(matmul);
  v1::MatmulTiling tiling;
  ApplyGrid(shape, v1::Constraints(), CoreGrid{.cores = 2, .m = 2}, BlockUnits(), tiling);
  const TilingCache cache("unix:/nonexistent");

  int failures = 0;
  for (const bool holds : {
           parsed.ok(),
           Describe(key) == "matmul 20x32x48 f32",
           DescribeField(matmul, *matmul.GetDescriptor()->FindFieldByName("k")) == "48",
           OperandBytes(key.problem()) == 4 * (20 * 48 + 48 * 32 + 20 * 32),
           ElementBytes(*ParseWord<v1::Dtype>("half")) == 2,
           IsStock(key) && key.kernel() == kStockKernel && RequireStockTunable(key.problem()).ok(),
           BankKey::Of(matmul).m == 32,
           BlockSchedule(shape, tiling).items() == 2,
           Allows(v1::Constraints(), tiling.schedule()) && !SplitsK(tiling.schedule()),
           WorksOnColumns(v1::SOFTMAX_TEMPLATE_ARA_ONLINE),
           IsNoEntry(*(*catalog.MakeSpace(key))->Control()),
           IsDeviceFault(OwnRunner().Build(key)),
           ProblemKey(key.problem()) != ProblemKey(query.problem()),
           cache.Find(key.problem()) == nullptr,
           KeyOf(MakeAnswer(key, v1::SOURCE_DEFAULT, v1::Tiling())).target() == "own",
           !FormatBundle({v1::Answer()}).empty(),
           cpu::HostTarget().cores >= 1,
           *ParseBytes("1KiB") == kKiB,
       }) {
    std::cout << (holds ? '.' : 'F');
    failures += holds ? 0 : 1;
  }
  std::cout << '\n';
  return failures;
}
