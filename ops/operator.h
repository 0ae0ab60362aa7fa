#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "api/field_flag.h"
#include "api/field_text.h"
#include "ops/picture.h"
#include "ops/reference/test_case.h"
#include "tiletune/v1/problem.pb.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune {

// What holds for every problem of an operator.
struct OperatorFacts {
  // The operator's name on the command line, in the CSV column `op` and in filters.
  std::string name;
  std::string summary;  // The operator's one-line description in --help.
  std::string alias;    // Another name for the operator in the CSV column `op`, or empty.
  // The fields that decide how large the operands are, for error messages.
  std::string size_fields;
  // Which input holds weights, which a running model finds outside the cache. An operator without
  // weights is always timed warm.
  std::optional<int> weights_input;
  // The problem's fields. Each is a flag and a CSV column, and at least one is required.
  std::vector<FieldFlag> fields;
  // The fields in whose CSV cells a list or range stands for one problem for each size.
  std::vector<std::string> list_fields;
  // The fields of v1::Constraints that mean something for this operator alone.
  std::vector<FieldFlag> constraints;
};

// Where a problem lies among its operator's problems, for borrowing a neighbour's tiling.
struct ProblemPlace {
  // Two problems can share a tiling only if their families are equal messages.
  v1::Problem family;
  // The distance between two problems is the sum of the differences of these. Each is the base-2
  // logarithm of a size, scaled down if that size matters little to a tiling.
  std::array<float, 4> sizes{};
  // Stands for whatever else may differ and matters little, such as the epilogue.
  uint32_t details = 0;
};

// How much a problem computes.
struct Work {
  double amount = 0;  // The number of operations or elements.
  // The name of a rate of 10^9 of `amount` a second, such as "GFLOP/s".
  const char* rate_unit = "";
  int rate_decimals = 1;
  // A rough measure of the time, in multiply-adds. It weighs problems where a file gives no times.
  double cost = 0;
};

// A size of a problem along which a table of tilings may run.
struct TableSize {
  std::string name;
  int64_t value = 0;
  // Whether the size changes from call to call in a running model, as a token count does. Problems
  // that differ in another size are other layers, unless the user names that size.
  bool varies = true;
};

// A problem in a fixed number of words. Different problems give different words.
using PackedProblem = std::array<uint64_t, 5>;

// All that is particular to one kind of problem, such as matmul. Outside an operator's folder, only
// a back end that chooses its kernel asks which operator a problem has. Thread-safe.
class Operator {
 public:
  explicit Operator(OperatorFacts facts) : facts_(std::move(facts)) {}
  virtual ~Operator() = default;

  const OperatorFacts& facts() const { return facts_; }

  // The methods of this group take any problem of this operator, valid or not.

  // Validates a problem, fills in its defaults and clears what has no effect. An error names the
  // field.
  virtual absl::Status Canonicalise(v1::Problem& problem) const = 0;
  // Pack must not allocate, because TilingCache calls it on every hit.
  virtual PackedProblem Pack(const v1::Problem& problem) const = 0;
  virtual Work WorkOf(const v1::Problem& problem) const = 0;
  virtual std::string Describe(const v1::Problem& problem) const = 0;
  // Makes `problem` one of this operator's, and sets one of `facts().fields` from typed text.
  virtual absl::Status SetField(v1::Problem& problem, const std::string& field,
                                absl::string_view text) const = 0;
  // The problem's cells in a row of the native CSV.
  virtual FieldTexts CellsOf(const v1::Problem& problem) const = 0;
  // Applies a workload's --dtype, if the operator has that type.
  virtual void ReplaceType(v1::Dtype /*dtype*/, v1::Problem& /*problem*/) const {}
  // Applies a workload's --trans-b and --b-format, where they are given and the operator has a B.
  virtual void ReplaceLayoutOfB(std::optional<bool> /*trans_b*/,
                                std::optional<v1::WeightFormat> /*format*/,
                                v1::Problem& /*problem*/) const {}
  // Applies a workload's --bucket-m, if the operator has such a size.
  virtual void Bucket(v1::Problem& /*problem*/) const {}
  // Undoes whatever Canonicalise did to `given` that would make it hard for people to recognise.
  virtual void RestoreSpelling(const v1::Problem& /*given*/, v1::Problem& /*canonical*/) const {}

  // The methods of this group take canonical problems.

  // Copies to `kept` those of `facts().constraints` that exclude some tiling of the problem.
  virtual absl::Status KeepConstraints(const v1::Constraints& given, const v1::Problem& problem,
                                       v1::Constraints& kept) const = 0;
  // The bytes of a problem's inputs and output together.
  virtual int64_t OperandBytes(const v1::Problem& problem) const = 0;
  virtual ProblemPlace PlaceOf(const v1::Problem& problem) const = 0;
  // Random inputs and their reference. `function_error` is the relative error that the device's
  // functions, such as exp, may have.
  virtual std::unique_ptr<check::TestCase> MakeTestCase(const v1::Problem& problem, uint64_t seed,
                                                        double function_error) const = 0;
  // The sizes along which a table may run, the most usual first.
  virtual std::vector<TableSize> TableSizesOf(const v1::Problem& /*problem*/) const { return {}; }
  // Sets the size at this index of TableSizesOf.
  virtual void SetTableSize(v1::Problem& /*problem*/, size_t /*index*/, int64_t /*value*/) const {}

  // The methods of this group take this operator's tilings.

  // Fits a legal tiling of `from` to a problem that differs in one size. The result may be illegal.
  // Stored tables were checked with this rule, so it must never change.
  virtual void Refit(const v1::Problem& /*from*/, const v1::Problem& /*to*/,
                     v1::Tiling& /*tiling*/) const {}
  virtual std::string Describe(const v1::Tiling& tiling) const = 0;
  // The choices that a tiling makes, by name. Empty if it leaves them all to the kernel.
  virtual FieldTexts SettingsOf(const v1::Tiling& tiling) const = 0;
  // Pictures how a tiling splits a problem. The tiling must be legal for the problem.
  virtual SplitPicture PictureOf(const v1::Problem& problem, const v1::Tiling& tiling) const = 0;

 private:
  OperatorFacts facts_;
};

class NamedOperator;

// Adds an operator whose problems are v1::NamedProblem. Call it at the start of `main`, before any
// thread, in the daemon, the worker and the CLI alike. The operator must outlive them.
void RegisterOperator(const NamedOperator& op);

// The built-in operators, and then the registered ones.
std::span<const Operator* const> Operators();

// Returns the operator called `name`, or null if there is none.
const Operator* FindOperator(absl::string_view name);

// The operators' names for a message: "matmul or softmax". `prefix` goes before each.
std::string OperatorNames(absl::string_view prefix = "");

// A problem that is empty, or whose operator this program lacks, gets a stand-in that can describe
// the problem and refuses to make it canonical.
const Operator& OperatorOf(const v1::Problem& problem);

// An operator that can describe this tiling and list its settings.
const Operator& OperatorOf(const v1::Tiling& tiling);

// The inputs and the reference of a canonical problem.
inline std::unique_ptr<check::TestCase> MakeTestCase(
    const v1::Problem& problem, uint64_t seed, double function_error = check::kFunctionError) {
  return OperatorOf(problem).MakeTestCase(problem, seed, function_error);
}

}  // namespace tiletune
