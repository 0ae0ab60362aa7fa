// `tiletune headroom`: where a profile has time to give.
#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "client/cli/output.h"
#include "client/cli/workload_input.h"
#include "google/protobuf/struct.pb.h"
#include "kernels/ascend/model/attainable.h"
#include "tiletune/describe.h"
#include "workload/headroom.h"

namespace tiletune::cli {
namespace {

// The figures stand beside the problem's own JSON.
std::string JsonOf(const Headroom& headroom, double profiled_us) {
  google::protobuf::Struct object;
  auto& fields = *object.mutable_fields();
  fields["operator"].set_string_value(headroom.item.name);
  fields["calls"].set_number_value(headroom.item.calls);
  fields["profiled_us"].set_number_value(headroom.time_us());
  fields["bound_us"].set_number_value(headroom.bound_us);
  fields["ratio"].set_number_value(headroom.time_us() / headroom.bound_us);
  fields["limit"].set_string_value(headroom.limit);
  fields["saving_us"].set_number_value(headroom.saving_us());
  fields["saving_share"].set_number_value(headroom.saving_us() / profiled_us);
  fields["route"].set_string_value(headroom.route);
  return absl::StrCat(R"({"problem":)", ToJson(headroom.item.query.problem()), ",",
                      ToJson(object).substr(1));
}

void PrintTable(const std::vector<Headroom>& all, double profiled_us) {
  Table table;
  table.Add(
      {"PROBLEM", "CALLS", "PROFILED", "BOUND", "LIMIT", "RATIO", "COULD SAVE", "SHARE", "ROUTE"});
  for (const Headroom& headroom : all) {
    table.Add(
        {Describe(headroom.item.query.problem()), absl::StrFormat("%.10g", headroom.item.calls),
         DescribeMicroseconds(headroom.time_us()), DescribeMicroseconds(headroom.bound_us),
         headroom.limit, absl::StrFormat("%.2fx", headroom.time_us() / headroom.bound_us),
         DescribeMicroseconds(headroom.saving_us()),
         absl::StrFormat("%.1f%%", 100 * headroom.saving_us() / profiled_us), headroom.route});
  }
  table.Print(std::cout);
}

}  // namespace

absl::StatusOr<Verdict> ShowHeadroom(const Invocation& invocation) {
  TT_ASSIGN_OR_RETURN(const ascend::Soc soc, ascend::FindSoc(invocation.query.target()));
  TT_ASSIGN_OR_RETURN(const Workload workload,
                      ReadWorkloadOf(invocation, nullptr, /*may_be_empty=*/false));
  const double profiled_us = workload.profiled_us.value_or(0);
  if (profiled_us <= 0) {
    return absl::InvalidArgumentError(
        invocation.file +
        " has no times; headroom needs an Ascend profile: kernel_details.csv or op_summary_*.csv");
  }
  TT_ASSIGN_OR_RETURN(std::vector<Headroom> all, HeadroomOf(workload.items, soc.name));
  std::ranges::stable_sort(all, std::greater(), &Headroom::saving_us);
  double saving_us = 0;
  for (const Headroom& headroom : all) {
    saving_us += headroom.saving_us();
    if (invocation.json) std::cout << JsonOf(headroom, profiled_us) << '\n';
  }
  if (!invocation.json) PrintTable(all, profiled_us);
  Warn(absl::StrFormat(
      "at most %.1f%% of the profile's %s could be saved. That is a bound, from %s, and no "
      "forecast",
      100 * saving_us / profiled_us, DescribeMicroseconds(profiled_us),
      ascend::HasMeasuredRates(soc) ? "the best rates of the vendor's operators on real chips"
                                    : "the data sheet of a chip whose real rates are unknown"));
  return Verdict::kDone;
}

}  // namespace tiletune::cli
