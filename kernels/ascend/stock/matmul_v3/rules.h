// What the stock MatMulV3 operator needs of a bank entry, beyond the hardware's rules.
#pragma once

#include "kernels/ascend/model/matmul_layout.h"
#include "ops/violations.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "ops/matmul/shape.h"

namespace tiletune::ascend {

// An entry must suit every problem that shares its key, so it is judged on the largest.
struct StockProblem {
  StockProblem(const v1::Matmul& matmul, const Soc& soc);

  BankKey key;
  MatmulFacts facts;
};

// The base template allows cores that get no block. This is the tiling without those.
v1::MatmulTiling WithoutIdleCores(const MatmulShape& shape, v1::MatmulTiling tiling);

// As CheckRules, which it includes.
bool CheckStockRules(const StockProblem& problem, const Soc& soc, const v1::MatmulTiling& tiling,
                     Violations& violations);

// The tiling of a bank's line. Checks the rules that concern only that form.
std::optional<v1::MatmulTiling> ReadBankEntry(const StockProblem& problem, const std::string& line,
                                              Violations& violations);

}  // namespace tiletune::ascend
