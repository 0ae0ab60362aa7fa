#include "server/records.h"

#include <cmath>
#include <map>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/field_rules.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "google/protobuf/util/time_util.h"
#include "ops/key.h"
#include "ops/operator.h"
#include "ops/problem.h"

namespace tiletune {
namespace {

using google::protobuf::util::TimeUtil;

// Several times the size of any real record. It keeps an import from filling the daemon's memory.
constexpr size_t kMaxRecordBytes = 4096;

// Of two records with one key, an import keeps the greater by this order. The records' measured
// times have no part in it, since times from two hosts do not compare.
auto Precedence(const v1::Answer& record) {
  return std::tuple(record.search().converged(), record.provenance().time().seconds(),
                    record.provenance().time().nanos(), record.SerializeAsString());
}

absl::Status RequireMeasured(const v1::Answer& record) {
  const auto is_time = [](double time_us) { return time_us > 0 && std::isfinite(time_us); };
  const google::protobuf::Timestamp& time = record.provenance().time();
  for (const auto& [holds, rule] :
       {std::pair(record.bundle_version() <= kBundleVersion,
                  "bundle_version is of a later release"),
        {record.ByteSizeLong() <= kMaxRecordBytes, "the record is above 4096 bytes"},
        {record.source() == v1::SOURCE_MEASURED, "source is not SOURCE_MEASURED"},
        {is_time(record.time_us()), "time_us is missing or not positive"},
        {!record.has_default_time_us() || is_time(record.default_time_us()),
         "default_time_us is not positive"},
        {!record.has_gain() || is_time(record.gain().ratio()), "gain.ratio is not positive"},
        // An empty or short target, or an empty version, would come to mean this host's own.
        {!record.target().empty() && !absl::EqualsIgnoreCase(record.target(), "cpu"),
         "target must be given in full"},
        {!record.kernel_version().empty(), "kernel_version is missing"},
        {time.seconds() >= 0 && time.seconds() <= TimeUtil::kTimestampMaxSeconds &&
             time.nanos() >= 0 && time.nanos() < 1000000000,
         "provenance.time is out of range"}}) {
    if (!holds) return absl::InvalidArgumentError(rule);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Records::Load() {
  TT_RETURN_IF_ERROR(store_.ForEachWinner([&](const v1::Answer& winner) { index_.Put(winner); }));
  TT_RETURN_IF_ERROR(
      store_.ForEachMiss([&](const v1::Query& key, int64_t count) { misses_.Add(key, count); }));
  misses_.TakeChanges();
  return absl::OkStatus();
}

absl::Status Records::Commit(const db::Run& run) {
  const MutexLock lock(writer_);
  TT_RETURN_IF_ERROR(store_.Commit(run));
  if (run.winner) Publish(*run.winner);
  return absl::OkStatus();
}

void Records::Publish(const v1::Answer& winner) {
  index_.Put(winner);
  misses_.Remove(KeyOf(winner));
}

absl::StatusOr<v1::Answer> Records::Admit(const v1::Answer& record) const {
  TT_RETURN_IF_ERROR(RequireMeasured(record));
  TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(KeyOf(record)));
  absl::StatusOr<std::unique_ptr<Space>> space = catalog_.MakeSpace(key);
  // A record of a kernel that is not registered here is checked against the built-in kernel's
  // rules, which are the hardware's.
  if (v1::Query built_in = key; !space.ok()) {
    built_in.clear_kernel();
    TT_ASSIGN_OR_RETURN(built_in, catalog_.MakeKey(built_in));
    TT_ASSIGN_OR_RETURN(space, catalog_.MakeSpace(built_in));
  }
  v1::CheckTilingRequest forms;
  *forms.mutable_tiling() = record.tiling();
  TT_RETURN_IF_ERROR((*space)->RequireLegal(record.tiling()));
  if (record.has_ascend()) {
    *forms.mutable_ascend() = record.ascend();
    if (const v1::CheckTilingResponse verdict = (*space)->Judge(forms); !verdict.legal()) {
      return absl::InvalidArgumentError("illegal tiling: " +
                                        absl::StrJoin(verdict.violations(), "; "));
    }
  }
  v1::Answer admitted = (*space)->MakeAnswer(key, v1::SOURCE_MEASURED, record.tiling());
  admitted.set_time_us(record.time_us());
  if (record.has_default_time_us()) admitted.set_default_time_us(record.default_time_us());
  if (record.has_gain()) *admitted.mutable_gain() = record.gain();
  if (record.has_search()) *admitted.mutable_search() = record.search();
  if (record.has_provenance()) *admitted.mutable_provenance() = record.provenance();
  return admitted;
}

absl::Status Records::Import(const v1::ImportRequest& request, v1::ImportResponse& response) {
  TT_RETURN_IF_ERROR(store_.RequireWritable());
  if (request.records_size() > kMaxBatch) {
    return absl::ResourceExhaustedError(absl::StrCat("records has ", request.records_size(),
                                                     " items, above the limit of ", kMaxBatch));
  }
  const MutexLock lock(writer_);
  std::vector<v1::Answer> winners;
  std::map<std::string, size_t> positions;
  for (int i = 0; i < request.records_size(); ++i) {
    absl::StatusOr<v1::Answer> record = Admit(request.records(i));
    if (!record.ok()) {
      v1::Rejection& rejection = *response.add_rejections();
      rejection.set_index(i);
      rejection.set_reason(std::string(record.status().message()));
      continue;
    }
    const v1::Query key = KeyOf(*record);
    const auto earlier = positions.find(IdentityOf(key));
    const std::optional<v1::Answer> held =
        earlier != positions.end() ? winners[earlier->second] : index_.Find(key);
    if (held && Precedence(*held) >= Precedence(*record)) {
      response.set_kept(response.kept() + 1);
      continue;
    }
    held ? response.set_replaced(response.replaced() + 1)
         : response.set_added(response.added() + 1);
    positions[IdentityOf(key)] = winners.size();
    winners.push_back(*std::move(record));
  }
  TT_RETURN_IF_ERROR(store_.PutWinners(winners));
  for (const v1::Answer& winner : winners) Publish(winner);
  return absl::OkStatus();
}

absl::Status Records::Forget(const v1::ForgetRequest& request, v1::ForgetResponse& response) {
  if (request.filter().ByteSizeLong() == 0 && !request.all()) {
    return absl::InvalidArgumentError("forgetting needs a filter, or `all` for every record");
  }
  const MutexLock lock(writer_);
  std::vector<std::string> keys;
  TT_RETURN_IF_ERROR(ForEach(request.filter(), [&](const v1::Answer& record) {
    keys.push_back(IdentityOf(KeyOf(record)));
    return absl::OkStatus();
  }));
  TT_RETURN_IF_ERROR(store_.Forget(keys));
  index_.Remove({keys.begin(), keys.end()});
  response.set_forgotten(static_cast<int32_t>(keys.size()));
  return absl::OkStatus();
}

absl::Status Records::ForEach(const v1::RecordFilter& filter,
                              absl::FunctionRef<absl::Status(v1::Answer&)> visit) const {
  // Ignoring a newer client's filter field would select too many records.
  TT_RETURN_IF_ERROR(RequireKnownFields("filter", filter));
  std::string target;
  if (!filter.target().empty()) {
    TT_ASSIGN_OR_RETURN(target, catalog_.CanonicalTarget(filter.target()));
  }
  if (!filter.op().empty() && FindOperator(filter.op()) == nullptr) {
    return absl::InvalidArgumentError("filter.op must be " + OperatorNames());
  }
  std::string problem;
  if (filter.has_problem()) {
    TT_ASSIGN_OR_RETURN(const v1::Problem canonical, CanonicalProblem(filter.problem()));
    problem = canonical.SerializeAsString();
  }
  const auto fits = [](const std::string& wanted, const std::string& value) {
    return wanted.empty() || wanted == value;
  };
  // Records are copied out of the index in pages, so that its lock is never held for long.
  constexpr size_t kAtOnce = 500;
  for (size_t first = 0; first < index_.size(); first += kAtOnce) {
    for (v1::Answer& record : index_.Page(first, kAtOnce)) {
      if (fits(target, record.target()) && fits(filter.kernel(), record.kernel()) &&
          fits(filter.kernel_version(), record.kernel_version()) &&
          fits(filter.op(), OperatorOf(record.problem()).facts().name) &&
          (problem.empty() || problem == record.problem().SerializeAsString())) {
        TT_RETURN_IF_ERROR(visit(record));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune
