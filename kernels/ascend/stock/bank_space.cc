#include "kernels/ascend/stock/bank_space.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/ascend/model/cube_tiling.h"

namespace tiletune::ascend {
namespace {

// The control is made this many times slower than the default, by the prior, so that its effect
// shows even where the prior is well off.
constexpr double kControlSlowdown = 8;

}  // namespace

BankSpace::BankSpace(const BankOperator& op, const v1::Query& key, Soc soc)
    : op_(op),
      soc_(std::move(soc)),
      actual_(CubeProductOf(key.problem().matmul()), soc_),
      constraints_(key.constraints()),
      cold_(key.cache_mode() == v1::CACHE_MODE_COLD) {}

std::optional<v1::Tiling> BankSpace::Control() const {
  const absl::StatusOr<v1::Tiling> best = Default();
  if (!best.ok()) return std::nullopt;
  v1::Tiling control = *best;
  v1::MatmulTiling& t = *control.mutable_matmul();
  t.set_group_m(0);
  t.set_double_buffer(false);
  t.mutable_ascend()->Clear();
  t.mutable_ascend()->set_template_(v1::ASCEND_TEMPLATE_MDL);
  SetSteps(1, 1, *t.mutable_ascend());
  t = WithoutSplitK(t);
  const auto halve = [](int size, int64_t unit) {
    return static_cast<int32_t>(RoundUp(size / 2, unit));
  };
  while (PriorCost(control) < kControlSlowdown * PriorCost(*best)) {
    if (t.used_cores() > 1) {
      t.set_used_cores(t.used_cores() / 2);
    } else if (t.base_m() > actual_.unit_m || t.base_n() > actual_.unit_n ||
               t.base_k() > actual_.unit_k) {
      t.set_base_m(halve(t.base_m(), actual_.unit_m));
      t.set_base_n(halve(t.base_n(), actual_.unit_n));
      t.set_base_k(halve(t.base_k(), actual_.unit_k));
    } else {
      break;
    }
    t = WithoutSplitK(t);
  }
  return control;
}

void BankSpace::SetSteps(int32_t along_k, int32_t held, v1::AscendMatmulTiling& ascend) {
  ascend.set_step_m(1);
  ascend.set_step_n(1);
  ascend.set_step_ka(along_k);
  ascend.set_step_kb(along_k);
  ascend.set_depth_a1(held * along_k);
  ascend.set_depth_b1(held * along_k);
}

void BankSpace::Check(const v1::Tiling& tiling, Violations& violations) const {
  if (IsNoEntry(tiling)) {
    violations.Require(tiling.ByteSizeLong() == NoEntry().ByteSizeLong(),
                       "no_entry cannot be given with other fields");
  } else if (tiling.matmul().has_ascend()) {
    CheckEntry(tiling.matmul(), violations);
  } else {
    violations.Require(false, "%s needs tiling.matmul.ascend, or ascend.bank_entry", op_.name());
  }
}

void BankSpace::CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                            Violations& violations) const {
  const auto check = [&](const std::optional<v1::MatmulTiling>& read) {
    if (read) CheckEntry(*read, violations);
  };
  if (launch.has_bank_entry()) check(ReadLine(launch.bank_entry(), violations));
  if (launch.has_twin_bank_entry()) check(ReadLine(launch.twin_bank_entry(), violations));
  if (launch.has_cube_tiling() || !launch.has_bank_entry()) {
    v1::MatmulTiling rest = tiling.matmul();
    if (rest.schedule() == v1::SCHEDULE_UNSPECIFIED) {
      rest.set_schedule(launch.cube_tiling().singlecorek() < actual_.shape.k ? v1::SCHEDULE_SPLIT_K
                                                                             : WholeKSchedule());
    }
    check(ReadLaunch(actual_, soc_, launch, rest, violations));
  }
  if (tiling.matmul().used_cores() != 0) Check(tiling, violations);
}

void BankSpace::AddLaunch(v1::Answer& answer) const {
  if (IsNoEntry(answer.tiling())) return;
  v1::AscendLaunch& launch = *answer.mutable_ascend() =
      LaunchOf(actual_, soc_, answer.tiling().matmul());
  AddLines(answer.tiling().matmul(), launch);
  launch.set_bank_file(BankFileOf(op_.name(), soc_.ChipName(), soc_.cube_cores));
}

v1::Matmul CubeProductOf(v1::Matmul matmul) {
  if (!matmul.has_scales()) return matmul;
  matmul.clear_scales();
  matmul.set_out_dtype(v1::DTYPE_I32);
  matmul.set_bias(matmul.bias() && matmul.bias_dtype() == v1::DTYPE_I32);
  return matmul;
}

void CheckKeyOfLine(const BankKey& wanted, const BankKey& given, const absl::Status& form,
                    std::optional<double> id, Violations& violations) {
  violations.Require(form.ok(), "bank_entry: %s", form.message());
  violations.Require(given == wanted, "bank_entry has the key of another problem");
  violations.Advise(
      id == static_cast<double>(wanted.Id()),
      "bank_entry's id is not %d, the hash of its key; the vendor's open loader ignores ids",
      wanted.Id());
}

}  // namespace tiletune::ascend
