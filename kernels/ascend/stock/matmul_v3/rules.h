// What the stock MatMulV3 operator needs of a bank entry, beyond the hardware's rules.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "ops/matmul/shape.h"
#include "ops/violations.h"

namespace tiletune::ascend {

// A problem as MatMulV3's rules see it. An entry must suit every problem that shares its key, so
// `facts` describes the one with the largest M and N.
struct StockProblem {
  StockProblem(const v1::Matmul& matmul, const Soc& soc);

  BankKey key;
  MatmulFacts facts;
};

// Lowers a tiling's used_cores to its number of blocks. MatMulV3's base template allows cores that
// get no block, which the hardware's rules in CheckRules would refuse.
v1::MatmulTiling WithoutIdleCores(const MatmulShape& shape, v1::MatmulTiling tiling);

// Adds each rule of the hardware or of MatMulV3 that a tiling breaks to `violations`. Returns false
// if the tiling is too malformed for further rules to be evaluated.
bool CheckStockRules(const StockProblem& problem, const Soc& soc, const v1::MatmulTiling& tiling,
                     Violations& violations);

// Reads the tiling from a line of a bank, and checks the rules that concern only the line's form.
// Returns nullopt if the line is no MatMulV3 entry, or its template cannot be judged.
std::optional<v1::MatmulTiling> ReadBankEntry(const StockProblem& problem, const std::string& line,
                                              Violations& violations);

}  // namespace tiletune::ascend
