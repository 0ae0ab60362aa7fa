// The formulas of families.toml. From the loosest binding to the tightest:
//
//   c ? a : b
//   a or b, a and b, not a   As in Python: the result is an operand, and 0, '' and absent are false
//   == != < <= > >= in       Text compares in any letter case; `in` looks in a list or in text
//   + - * / %                `/` rounds down, `+` also joins text, and absent operands give absent
//   a[i], len(a)             Of a list or text. An index out of range gives absent
//   12, 'text', (a)
//   name, a|b                A setting, under the first of its names that the configuration has
//   given(name)              Whether the configuration itself has a setting
//   Term, i                  Another formula of the family, and the number of the layer
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "workload/model/json_file.h"

namespace tiletune::workload {

// A number, text or list; or none of them, which is "absent".
struct Value {
  static Value Of(const Json* json);
  static Value Number(double number) { return {.number = number}; }

  bool IsTrue() const;

  std::optional<double> number;
  std::optional<std::string> text;
  const Json* list = nullptr;
  // For a number or an absent value: the settings that it comes from, to name in an error.
  std::string source;
  bool is_mistyped = false;  // Whether it is absent because `source` is not a number.
};

class Scope {
 public:
  virtual ~Scope() = default;

  // The value of a setting, a term or `i`.
  virtual Value Lookup(absl::string_view name) = 0;
  virtual bool IsGiven(absl::string_view name) = 0;
};

// Operands that do not decide the result are not looked up. A malformed formula gives absent, with
// the formula as its source.
Value Evaluate(absl::string_view formula, Scope& scope);

}  // namespace tiletune::workload
