#pragma once

#include <optional>
#include <string>

#include "kernels/ascend/model/matmul_layout.h"
#include "kernels/ascend/stock/bank_operator.h"
#include "kernels/space.h"

namespace tiletune::ascend {

// What the spaces of the vendor's matmul operators share. Their tilings are the entries that a bank
// can hold, and no entry at all.
class BankSpace : public Space {
 public:
  BankSpace(const BankOperator& op, const v1::Query& key, Soc soc);

  // A stock operator asks for its own workspace, whose size no entry changes much.
  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const final { return 0; }

  // The control is the default on fewer cores and then, if that is not slow enough, with smaller
  // tiles.
  std::optional<v1::Tiling> Control() const final;

 protected:
  // Gives A and B steps of one base tile by `along_k`, of which L1 holds `held`.
  static void SetSteps(int32_t along_k, int32_t held, v1::AscendMatmulTiling& ascend);

  // The nearest tiling to `tiling` that an entry can give, that does not split K, and that has at
  // most its cores.
  virtual v1::MatmulTiling WithoutSplitK(v1::MatmulTiling tiling) const = 0;

  virtual void CheckEntry(const v1::MatmulTiling& tiling, Violations& violations) const = 0;
  // Reads the tiling from a line of a bank, and checks the rules that concern only the line's form.
  virtual std::optional<v1::MatmulTiling> ReadLine(const std::string& line,
                                                   Violations& violations) const = 0;
  // The schedule of a TCubeTiling that is given with none.
  virtual v1::Schedule WholeKSchedule() const = 0;
  virtual void AddLines(const v1::MatmulTiling& tiling, v1::AscendLaunch& launch) const = 0;

  const BankOperator& op() const { return op_; }
  const Soc& soc() const { return soc_; }
  const v1::Constraints& constraints() const { return constraints_; }
  bool cold() const { return cold_; }

 private:
  void Check(const v1::Tiling& tiling, Violations& violations) const final;
  void CheckLaunch(const v1::AscendLaunch& launch, const v1::Tiling& tiling,
                   Violations& violations) const final;
  void AddLaunch(v1::Answer& answer) const final;

  const BankOperator& op_;
  Soc soc_;
  MatmulFacts actual_;  // The problem itself, where an entry must suit all that share its key.
  v1::Constraints constraints_;
  bool cold_;
};

// The product that the cube computes for a matmul. For W8A8 that has an i32 output, and only an i32
// bias.
v1::Matmul CubeProductOf(v1::Matmul matmul);

// Checks a line's form, and its key against a problem's. Warns of an id that does not follow from
// the key.
void CheckKeyOfLine(const BankKey& wanted, const BankKey& given, const absl::Status& form,
                    std::optional<double> id, Violations& violations);

}  // namespace tiletune::ascend
