#include <cmath>
#include <map>

#include "base/status_macros.h"
#include "ops/key.h"
#include "ops/reference/elements.h"
#include "tests/support/toy/toy.h"

namespace tiletune::test {
namespace {

// The prior likes one block, another is really the fastest, and two would be faster still if they
// worked.
constexpr int kLikedBlock = 4;
constexpr int kFastestBlock = 16;
constexpr int kWrongBlock = 32;
constexpr int kUncompilableBlock = 64;
// With no entry, the stock operator takes this block.
constexpr int kStockBlock = 2;

class ShiftSpace final : public Space {
 public:
  explicit ShiftSpace(v1::Query key) : key_(std::move(key)) {}

  double PriorCost(const v1::Tiling& tiling) const override {
    return 100 + std::abs(std::log2(1.0 * BlockOf(tiling) / kLikedBlock));
  }
  std::vector<double> Features(const v1::Tiling& tiling) const override {
    return {1.0 * BlockOf(tiling)};
  }
  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const override { return 0; }
  std::optional<v1::Tiling> Control() const override { return BlockTiling(1); }

  std::vector<std::string> Variants() const override {
    if (IsStock(key_)) return {};
    return {"narrow", "wide"};
  }
  std::string VariantOf(const v1::Tiling& tiling) const override {
    return BlockOf(tiling) == kUncompilableBlock ? "wide" : "narrow";
  }

 private:
  int LargestBlock() const { return IsStock(key_) ? kWrongBlock : kUncompilableBlock; }

  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    for (int block = 1; block <= LargestBlock(); block *= 2) visit(BlockTiling(block));
  }

  void ProposeAdapted(const v1::Problem& /*from*/, const v1::Tiling& tiling,
                      Visitor visit) const override {
    if (BlockOf(tiling) > 0) visit(tiling);
  }

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    if (IsStock(key_) && IdentityOf(tiling) == IdentityOf(ToyStock().NoEntry())) return;
    CheckSize("block", BlockOf(tiling), "the largest block", LargestBlock(), violations);
  }

  void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                   Violations& violations) const override {
    violations.Require(launch.bank_entry() == LineOf(tiling), "bank_entry is not the tiling's");
  }

  void AddLaunch(v1::Answer& answer) const override {
    if (!IsStock(key_) || BlockOf(answer.tiling()) == 0) return;
    answer.mutable_ascend()->set_bank_file("toy/ToyStock.bank");
    answer.mutable_ascend()->set_bank_entry(LineOf(answer.tiling()));
  }

  std::string LineOf(const v1::Tiling& tiling) const {
    return absl::StrCat(ToyStock().EntryId(key_.problem()), " ", BlockOf(tiling));
  }

  v1::Query key_;
};

class ToyRunner final : public Runner {
 public:
  absl::Status UseBank(const std::string& /*file*/, std::span<const std::string> entries) override {
    for (const std::string& line : entries) {
      TT_ASSIGN_OR_RETURN(const std::optional<BankSeed> entry, ToyStock().ReadSeed(line));
      if (entry) bank_[entry->id] = BlockOf(entry->tiling);
    }
    return absl::OkStatus();
  }

  absl::Status Compile(const v1::Query& /*key*/, const std::string& variant) override {
    return variant == "wide"
               ? absl::FailedPreconditionError("the toy compiler ran out of registers")
               : absl::OkStatus();
  }

  absl::Status Prepare(const v1::Query& key, uint32_t seed) override {
    key_ = key;
    test_case_ = MakeTestCase(key.problem(), seed);
    inputs_.clear();
    for (const int64_t bytes : test_case_->InputBytes()) {
      const auto index = static_cast<int>(inputs_.size());
      test_case_->FillInput(index, inputs_.emplace_back(bytes));
    }
    return absl::OkStatus();
  }

  void Release() override { inputs_.clear(); }

  absl::StatusOr<double> Check(const v1::Tiling& tiling) override {
    const int64_t columns = SizeNamed(key_.problem(), "columns");
    std::vector<std::byte> output(test_case_->OutputBytes(), check::kPoison);
    const int64_t elements = std::ssize(output) / 4 - (BlockFor(tiling) == kWrongBlock ? 1 : 0);
    for (int64_t i = 0; i < elements; ++i) {
      check::WriteRaw(output.data(), i,
                      check::ReadRaw<int32_t>(inputs_[0].data(), i) +
                          check::ReadRaw<int32_t>(inputs_[1].data(), i % columns));
    }
    TT_RETURN_IF_ERROR(test_case_->Verify(output));
    return Time(tiling, 1);
  }

  absl::StatusOr<double> Time(const v1::Tiling& tiling, int /*launches*/) override {
    return 100.0 * kFastestBlock / BlockFor(tiling);
  }

 private:
  // The stock operator ignores the launch's tiling, and for a single row its bank too.
  int BlockFor(const v1::Tiling& tiling) const {
    if (!IsStock(key_)) return BlockOf(tiling);
    const auto entry = bank_.find(ToyStock().EntryId(key_.problem()));
    return entry == bank_.end() || SizeNamed(key_.problem(), "rows") == 1 ? kStockBlock
                                                                          : entry->second;
  }

  std::map<uint32_t, int> bank_;
  v1::Query key_;
  std::unique_ptr<check::TestCase> test_case_;
  std::vector<std::vector<std::byte>> inputs_;
};

class ToyBackend final : public Backend {
 public:
  std::vector<v1::Device> Devices() const override {
    v1::Device device;
    device.set_id("toy0");
    device.set_target("toy");
    device.set_kernel_version("1");
    return {device};
  }

  bool Claims(absl::string_view target) const override { return target == "toy"; }

  absl::StatusOr<std::string> CanonicalTarget(absl::string_view /*target*/) const override {
    return "toy";
  }

  absl::Status Canonicalise(v1::Query& query) const override {
    if (query.problem().named().op() != "shift")
      return absl::InvalidArgumentError("the toy runs only shifts");
    query.set_kernel(IsStock(query) ? ToyStock().name() : "toy_shift");
    query.set_kernel_version("1");
    query.mutable_constraints()->Clear();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Space>> MakeSpace(const v1::Query& key) const override {
    return std::make_unique<ShiftSpace>(key);
  }

  absl::StatusOr<std::unique_ptr<Runner>> OpenRunner(const v1::Device& /*device*/) const override {
    return std::make_unique<ToyRunner>();
  }
};

}  // namespace

std::unique_ptr<Backend> MakeToyBackend() { return std::make_unique<ToyBackend>(); }

}  // namespace tiletune::test
