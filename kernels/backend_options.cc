#include "kernels/backend_options.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/stock_operator.h"

namespace tiletune {

absl::Status BackendOptions::AddKernel(const std::string& setting) {
  const auto [name, library] =
      std::pair<std::string, std::string>(absl::StrSplit(setting, absl::MaxSplits('=', 1)));
  const auto bad = [&](absl::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat("\"", setting, "\": ", reason));
  };
  if (name.empty() || library.empty() || !std::ranges::all_of(name, absl::ascii_isgraph)) {
    return bad("expected NAME=LIBRARY");
  }
  if (absl::StartsWith(name, "ascend_") || absl::StartsWith(name, "cpu_") ||
      FindStockOperator(name) != nullptr) {
    return bad(StockOperatorNames() +
               " and names that start with ascend_ or cpu_ are kept for the built-in kernels");
  }
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(library, error);
  if (error) return bad(error.message());
  return kernels.emplace(name, path).second ? absl::OkStatus() : bad("the name is taken");
}

std::vector<std::string> BackendOptions::ToArguments() const {
  std::vector<std::string> arguments = {kernel_cache, absl::StrJoin(usable_devices, ",")};
  for (const auto& [name, library] : kernels) arguments.insert(arguments.end(), {name, library});
  return arguments;
}

BackendOptions BackendOptions::FromArguments(const std::vector<std::string>& arguments) {
  BackendOptions options;
  if (!arguments.empty()) options.kernel_cache = arguments.front();
  if (arguments.size() > 1) options.usable_devices = absl::StrSplit(arguments[1], ',');
  for (size_t i = 2; i + 1 < arguments.size(); i += 2) {
    options.kernels[arguments[i]] = arguments[i + 1];
  }
  return options;
}

}  // namespace tiletune
