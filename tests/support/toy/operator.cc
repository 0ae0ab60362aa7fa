#include "absl/strings/str_format.h"
#include "ops/reference/elements.h"
#include "ops/reference/patterns.h"
#include "tests/support/toy/toy.h"

namespace tiletune::test {
namespace {

class ShiftCase final : public check::TestCase {
 public:
  ShiftCase(const v1::Problem& problem, uint64_t seed)
      : rows_(SizeNamed(problem, "rows")), columns_(SizeNamed(problem, "columns")), seed_(seed) {}

  std::vector<int64_t> InputBytes() const override { return {OutputBytes(), 4 * columns_}; }
  int64_t OutputBytes() const override { return 4 * rows_ * columns_; }

  void FillInput(int input, std::span<std::byte> data) const override {
    for (int64_t i = 0; i < std::ssize(data) / 4; ++i)
      check::WriteRaw(data.data(), i, Input(input, i));
  }

  absl::Status Verify(std::span<const std::byte> output) const override {
    for (int64_t i = 0; i < rows_ * columns_; ++i) {
      if (check::ReadRaw<int32_t>(output.data(), i) != Input(0, i) + Input(1, i % columns_)) {
        return absl::DataLossError(
            absl::StrFormat("y[%d,%d] is wrong", i / columns_, i % columns_));
      }
    }
    return absl::OkStatus();
  }

 private:
  int32_t Input(int input, int64_t index) const {
    return static_cast<int32_t>(check::RandomBits(seed_, input, index) % 1000);
  }

  int64_t rows_;
  int64_t columns_;
  uint64_t seed_;
};

class Shift final : public NamedOperator {
 public:
  Shift()
      : NamedOperator("shift", "y[r,c] = x[r,c] + w[c]",
                      {{.field = "rows", .placeholder = "N", .help = "Rows of x"},
                       {.field = "columns", .placeholder = "N", .help = "Columns of x"}}) {}

  Work WorkOf(const v1::Problem& problem) const override {
    const double additions = 1.0 * SizeNamed(problem, "rows") * SizeNamed(problem, "columns");
    return {.amount = additions, .rate_unit = "G additions/s", .cost = additions};
  }

  int64_t OperandBytes(const v1::Problem& problem) const override {
    return 4 * (2 * int64_t{SizeNamed(problem, "rows")} + 1) * SizeNamed(problem, "columns");
  }

  std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& problem, uint64_t seed,
                                                double /*function_error*/) const override {
    return std::make_unique<ShiftCase>(problem, seed);
  }
};

}  // namespace

const NamedOperator& ShiftOperator() {
  static const Shift op;
  return op;
}

v1::Tiling BlockTiling(int block) {
  v1::Tiling tiling;
  v1::NamedSetting& setting = *tiling.mutable_named()->add_settings();
  setting.set_name("block");
  setting.set_value(block);
  return tiling;
}

int BlockOf(const v1::Tiling& tiling) {
  return tiling.named().settings_size() == 1 ? tiling.named().settings(0).value() : 0;
}

}  // namespace tiletune::test
