// The flags that several commands share, and the commands that take a workload or a program.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_replace.h"
#include "api/field_text.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "client/cli/invocation.h"
#include "ops/operator.h"

namespace tiletune::cli {

// Adds flags that fill an Invocation. CLI11 only splits the arguments; their values go through our
// own parsers, so that a value reads the same in a flag as in a workload file.
class Flags {
 protected:
  using Convert = std::function<absl::Status(const std::string&)>;
  using SetField = std::function<absl::Status(const std::string& field, const std::string& text)>;

  CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& placeholder,
                        const std::string& help, Convert convert) {
    Value& value = values_.emplace_back(Value{.name = name, .convert = std::move(convert)});
    value.option = placeholder.empty()
                       ? app.add_flag(name, value.text, help)
                       : app.add_option(name, value.text, help)->type_name(placeholder);
    return value.option;
  }

  template <typename Target, typename Parse>
  static Convert Into(Target& target, Parse parse) {
    return [&target, parse](const std::string& text) {
      TT_ASSIGN_OR_RETURN(target, parse(text));
      return absl::OkStatus();
    };
  }

  void AddFields(CLI::App& app, const std::string& group, std::span<const FieldFlag> flags,
                 const SetField& set) {
    for (const FieldFlag& flag : flags) {
      const std::string name = "--" + absl::StrReplaceAll(flag.field, {{"_", "-"}});
      AddValue(app, name, flag.placeholder, flag.help,
               [set, field = flag.field](const std::string& text) { return set(field, text); })
          ->required(flag.required)
          ->group(group);
    }
  }

  static SetField FieldsOf(google::protobuf::Message& message) {
    return [&message](const std::string& field, const std::string& text) {
      return SetNamedField(message, field, text);
    };
  }

  // The query gets a `constraints` message only if a constraint is given.
  SetField ConstraintFields() {
    return [this](const std::string& field, const std::string& text) {
      return SetNamedField(*result_.query.mutable_constraints(), field, text);
    };
  }

  // Call this once CLI11 has parsed the command line.
  absl::Status ConvertValues() const {
    for (const Value& value : values_) {
      if (value.option->count() > 0)
        TT_RETURN_IF_ERROR(WithContext(value.name, value.convert(value.text)));
    }
    return absl::OkStatus();
  }

  void AddBudget(CLI::App& command);
  void AddQuietGate(CLI::App& command);
  void AddRetuning(CLI::App& command);
  void AddWorkloadOptions(CLI::App& command);
  void AddWorkloadCommands(CLI::App& app);
  void AddRunCommand(CLI::App& app);
  absl::Status SettleRun(const CLI::App& command);

  Invocation result_;  // NOLINT(misc-non-private-member-variables-in-classes)

 private:
  struct Value {
    std::string name;
    Convert convert;
    std::string text;
    CLI::Option* option = nullptr;
  };

  void AddCovering(CLI::App& command);
  void AddSweepOptions(CLI::App& command);
  void AddWidening(CLI::App& command, const std::string& group);
  CLI::App& AddWorkloadCommand(CLI::App& app, const std::string& name,
                               const std::string& description);

  std::deque<Value> values_;
};

}  // namespace tiletune::cli
