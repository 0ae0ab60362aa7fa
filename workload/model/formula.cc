#include "workload/model/formula.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tiletune::workload {
namespace {

Value Truth(bool truth) { return Value::Number(truth ? 1 : 0); }

bool AreEqual(const Value& a, const Value& b) {
  if (a.text && b.text) return absl::EqualsIgnoreCase(*a.text, *b.text);
  return a.number && a.number == b.number;
}

bool Contains(const Value& whole, const Value& part) {
  if (whole.text && part.text) {
    return absl::StrContains(absl::AsciiStrToLower(*whole.text), absl::AsciiStrToLower(*part.text));
  }
  return whole.list != nullptr &&
         std::any_of(whole.list->Begin(), whole.list->End(),
                     [&](const Json& item) { return AreEqual(Value::Of(&item), part); });
}

size_t LengthOf(const Value& value) {
  return value.list != nullptr ? value.list->Size() : value.text ? value.text->size() : 0;
}

Value ItemOf(const Value& whole, const Value& index) {
  const double place = index.number.value_or(-1);
  if (place < 0 || place >= static_cast<double>(LengthOf(whole))) return {.source = whole.source};
  const auto at = static_cast<rapidjson::SizeType>(place);
  Value item =
      whole.text ? Value{.text = whole.text->substr(at, 1)} : Value::Of(&(*whole.list)[at]);
  item.source = whole.source;
  return item;
}

Value Calculate(char operation, const Value& a, const Value& b) {
  if (operation == '+' && a.text && b.text) return {.text = *a.text + *b.text};
  if (!a.number || !b.number) {
    const Value& bad = a.number ? b : a;
    return {.source = bad.source,
            .is_mistyped = bad.is_mistyped || bad.text || bad.list != nullptr};
  }
  const double x = *a.number;
  const double y = *b.number;
  return {.number = operation == '+'   ? x + y
                    : operation == '-' ? x - y
                    : operation == '*' ? x * y
                    : operation == '/' ? std::floor(x / y)
                                       : std::fmod(x, y),
          .source = absl::StrContains(a.source, b.source) ? a.source
                    : a.source.empty() ? b.source
                                       : absl::StrCat(a.source, " and ", b.source)};
}

bool IsInName(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '|' || c == '.'; }

// Evaluates while it parses, with one method for each level of binding.
class Parser {
 public:
  Parser(absl::string_view formula, Scope& scope) : rest_(formula), scope_(scope) {}

  std::optional<Value> Whole() {
    Value value = Choice();
    if (is_malformed_ || !absl::StripAsciiWhitespace(rest_).empty()) return std::nullopt;
    return value;
  }

 private:
  using Level = Value (Parser::*)();

  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    const bool goes_on =
        IsInName(token.back()) && rest_.size() > token.size() && IsInName(rest_[token.size()]);
    return !goes_on && absl::ConsumePrefix(&rest_, token);
  }

  void Expect(absl::string_view token) { is_malformed_ |= !Take(token); }

  absl::string_view TakeUntil(bool (*ends)(char)) {
    const absl::string_view taken =
        rest_.substr(0, std::ranges::find_if(rest_, ends) - rest_.begin());
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::string_view TakeName() {
    return TakeUntil([](char c) { return !IsInName(c); });
  }

  // Parses an operand, and looks its names up only if it `matters`.
  Value Operand(Level level, bool matters) {
    const bool was_live = std::exchange(is_live_, is_live_ && matters);
    Value value = std::invoke(level, this);
    is_live_ = was_live;
    return value;
  }

  Value Choice() {
    Value condition = Either();
    if (!Take("?")) return condition;
    Value yes = Operand(&Parser::Choice, condition.IsTrue());
    Expect(":");
    Value no = Operand(&Parser::Choice, !condition.IsTrue());
    return condition.IsTrue() ? std::move(yes) : std::move(no);
  }

  Value Either() {
    Value value = Both();
    while (Take("or")) {
      Value other = Operand(&Parser::Both, !value.IsTrue());
      if (!value.IsTrue()) value = std::move(other);
    }
    return value;
  }

  Value Both() {
    Value value = Negation();
    while (Take("and")) {
      Value other = Operand(&Parser::Negation, value.IsTrue());
      if (value.IsTrue()) value = std::move(other);
    }
    return value;
  }

  Value Negation() { return Take("not") ? Truth(!Negation().IsTrue()) : Comparison(); }

  Value Comparison() {
    Value left = Sum();
    if (Take("==")) return Truth(AreEqual(left, Sum()));
    if (Take("!=")) return Truth(!AreEqual(left, Sum()));
    if (Take("in")) return Truth(Contains(Sum(), left));
    const double number = left.number.value_or(NAN);
    if (Take("<=")) return Truth(number <= Sum().number.value_or(NAN));
    if (Take(">=")) return Truth(number >= Sum().number.value_or(NAN));
    if (Take("<")) return Truth(number < Sum().number.value_or(NAN));
    if (Take(">")) return Truth(number > Sum().number.value_or(NAN));
    return left;
  }

  Value Chain(absl::string_view operations, Level level) {
    Value value = std::invoke(level, this);
    while (true) {
      const auto* found =
          std::ranges::find_if(operations, [&](const char& c) { return Take({&c, 1}); });
      if (found == operations.end()) return value;
      value = Calculate(*found, value, std::invoke(level, this));
    }
  }

  Value Sum() { return Chain("+-", &Parser::Product); }
  Value Product() { return Chain("*/%", &Parser::Indexed); }

  Value Indexed() {
    Value value = Atom();
    if (Take("[")) value = ItemOf(value, Until("]"));
    return value;
  }

  Value Until(absl::string_view closing) {
    Value value = Choice();
    Expect(closing);
    return value;
  }

  Value Atom() {
    if (Take("(")) return Until(")");
    if (Take("len(")) return Value::Number(static_cast<double>(LengthOf(Until(")"))));
    if (Take("given(")) {
      const bool is_given = scope_.IsGiven(TakeName());
      Expect(")");
      return Truth(is_given);
    }
    if (Take("'")) {
      Value value = {.text = std::string(TakeUntil([](char c) { return c == '\''; }))};
      Expect("'");
      return value;
    }
    const absl::string_view name = TakeName();
    is_malformed_ |= name.empty();
    if (int number = 0; absl::SimpleAtoi(name, &number)) return Value::Number(number);
    return is_live_ && !name.empty() ? scope_.Lookup(name) : Value();
  }

  absl::string_view rest_;
  Scope& scope_;
  bool is_live_ = true;
  bool is_malformed_ = false;
};

}  // namespace

Value Value::Of(const Json* json) {
  if (json == nullptr || json->IsNull()) return {};
  if (json->IsString()) return {.text = std::string(TextOf(json))};
  if (json->IsArray()) return {.list = json};
  return json->IsNumber() ? Number(json->GetDouble()) : Truth(!json->IsFalse());
}

bool Value::IsTrue() const { return number.value_or(0) != 0 || LengthOf(*this) > 0; }

Value Evaluate(absl::string_view formula, Scope& scope) {
  return Parser(formula, scope).Whole().value_or(Value{.source = std::string(formula)});
}

}  // namespace tiletune::workload
