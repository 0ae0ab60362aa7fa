#include "server/doctor.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/ascend/stock/matmul_v3/bank_entry.h"
#include "tiletune/describe.h"
#include "api/finding.h"
#include "api/json.h"
#include "tiletune/words.h"
#include "server/jobs/device_lock.h"
#include "server/tuning/bank_round.h"
#include "server/worker/worker_device.h"

namespace tiletune {
namespace {

using Report = std::function<absl::Status(const v1::Finding&)>;

constexpr double kStepSeconds = 60;

// Small and ragged, with enough tiles for every schedule. Together they reach every family.
constexpr std::array kQueries = {
    R"({"problem": {"matmul": {"m": 72, "n": 200, "k": 300, "dtype": "DTYPE_F16", "trans_b": true,
        "bias": true, "activation": "ACTIVATION_LEAKY_RELU"}},
        "constraints": {"max_cores": 4, "base_m": {"max": 32}, "base_n": {"max": 80}}})",
    R"({"problem": {"softmax": {"shape": [200, 12], "dtype": "DTYPE_F16"}}})",
    R"({"problem": {"softmax": {"shape": [3, 200, 40], "axis": 1, "dtype": "DTYPE_F16"}}})"};

// The vendor's own bank has an entry for it, so it goes to MatMulV3.
constexpr const char* kStockQuery =
    R"({"problem": {"matmul": {"m": 64, "n": 256, "k": 7168, "trans_b": true}}, "kernel": "MatMulV3"})";

// Tilings of one family run the same code.
std::string FamilyOf(const v1::Tiling& tiling) {
  if (tiling.has_softmax()) return "softmax " + Word(tiling.softmax().template_());
  const v1::MatmulTiling& matmul = tiling.matmul();
  return absl::StrCat(
      "matmul ", matmul.ascend().ring_depth() > 0 ? "fused" : Word(matmul.schedule()), " ",
      matmul.has_ascend() ? Word(matmul.ascend().template_()) : Word(matmul.cpu().micro_kernel()));
}

std::string AdviceFor(const absl::Status& status) {
  if (IsDeviceFault(status)) {
    return "check the device with `npu-smi info`; jobs go to the other devices meanwhile";
  }
  if (absl::IsResourceExhausted(status)) return "free some of the device's memory";
  return "the Ascend kernels need CANN 9.0 or later (9.1 on the 950), with its set_env.sh sourced; "
         "if that is so, report this message";
}

class DeviceExam {
 public:
  DeviceExam(const Catalog& catalog, const SchedulerOptions& options, const v1::Device& device,
             const Report& report)
      : catalog_(catalog),
        description_(device),
        report_(report),
        device_(options.worker_program, device, options.backends, [] { return false; }) {}

  absl::Status Run() {
    std::vector<std::string> kernels = catalog_.RegisteredKernels(description_.target());
    kernels.insert(kernels.begin(), "");
    for (const std::string& kernel : kernels) {
      for (const char* json : kQueries) {
        v1::Query query;
        TT_RETURN_IF_ERROR(ParseJson(json, query));
        query.set_target(description_.target());
        query.set_kernel(kernel);
        // An operator's kernel need not have an epilogue.
        if (!kernel.empty() && query.problem().has_matmul()) {
          query.mutable_problem()->mutable_matmul()->clear_bias();
          query.mutable_problem()->mutable_matmul()->clear_activation();
        }
        TT_ASSIGN_OR_RETURN(const v1::Query key, catalog_.MakeKey(query));
        if (!faulty_) TT_RETURN_IF_ERROR(RunFamilies(key));
      }
    }
    return faulty_ ? absl::OkStatus() : RunStockOperator();
  }

 private:
  // Times the operator with no entry, with the control, and with an entry of ours.
  absl::Status RunStockOperator() {
    v1::Query query;
    TT_RETURN_IF_ERROR(ParseJson(kStockQuery, query));
    query.set_target(description_.target());
    const absl::StatusOr<v1::Query> key = catalog_.MakeKey(query);
    if (!key.ok()) return absl::OkStatus();  // This target has no bank.
    const absl::StatusOr<std::string> result = TryEntry(*key);
    v1::Finding finding = MakeFinding(
        absl::StrCat(description_.id(), ": ", kStockKernel, " bank"), result,
        "only tuning with --kernel MatMulV3 needs this; if the toolkit's set_env.sh is sourced, "
        "report this message with the toolkit's version");
    if (absl::IsNotFound(result.status())) {
      finding.set_result(v1::STEP_RESULT_ABSENT);
      finding.clear_advice();
    }
    return report_(finding);
  }

  absl::StatusOr<std::string> TryEntry(const v1::Query& key) {
    TT_ASSIGN_OR_RETURN(const std::unique_ptr<Space> space, catalog_.MakeSpace(key));
    TT_ASSIGN_OR_RETURN(const v1::Tiling tiling, space->Default());
    const Assignment assignment = {.key = key, .budget_seconds = 5 * kStepSeconds};
    const TuneOptions options;
    BankSearch search(assignment, options, *space, &tiling);
    constexpr int kVisits = 5;  // No entry, the controls, and one round of the playoff.
    for (int visit = 0; visit < kVisits; ++visit) {
      std::optional<v1::Answer> entry = search.Next();
      if (!entry) break;
      const BankTurn turn = {.search = &search, .entry = *std::move(entry)};
      TT_RETURN_IF_ERROR(PlayBankRound({&turn, 1}, device_));
    }
    TT_RETURN_IF_ERROR(search.Finish().answer.status());
    return "the operator reads our entry, and matches the reference";
  }

  absl::Status Note(const std::string& step, const absl::StatusOr<std::string>& result,
                    const std::string& advice) {
    faulty_ = IsDeviceFault(result.status());
    return report_(MakeFinding(absl::StrCat(description_.id(), ": ", step), result, advice));
  }

  absl::Status RunFamilies(const v1::Query& key) {
    // A registered kernel that does not declare this problem has no candidates for it.
    const auto space = catalog_.MakeSpace(key);
    const auto candidates = space.ok() ? (*space)->Candidates() : space.status();
    if (!candidates.ok()) return absl::OkStatus();

    absl::Status ready = device_.Build(key);
    if (ready.ok()) ready = device_.Prepare(key, 1, device_.Now() + kStepSeconds);
    TT_RETURN_IF_ERROR(
        Note("load " + key.kernel(),
             ready.ok() ? absl::StatusOr<std::string>(Describe(key.problem())) : ready,
             AdviceFor(ready)));
    std::set<std::string> seen;
    for (const v1::Tiling& tiling : *candidates) {
      if (!ready.ok() || faulty_ || !seen.insert(FamilyOf(tiling)).second) continue;
      const absl::StatusOr<std::string> result = Launch(tiling);
      TT_RETURN_IF_ERROR(Note(FamilyOf(tiling), result,
                              IsDeviceFault(result.status())
                                  ? AdviceFor(result.status())
                                  : "tuning records such a failure and goes on with the other "
                                    "families; report this message"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Launch(const v1::Tiling& tiling) {
    TT_ASSIGN_OR_RETURN(const LaunchResult result,
                        device_.Launch({.tiling = tiling,
                                        .check = true,
                                        .watchdog_seconds = kStepSeconds,
                                        .deadline = device_.Now() + 2 * kStepSeconds}));
    if (result.outcome == v1::OUTCOME_OK) return "matches the reference";
    return absl::AbortedError(
        absl::StrCat(Word(result.outcome), ": ", result.detail, "; with ", Describe(tiling)));
  }

  const Catalog& catalog_;
  const v1::Device& description_;
  const Report& report_;
  WorkerDevice device_;
  bool faulty_ = false;
};

}  // namespace

absl::Status Diagnose(const Catalog& catalog, const SchedulerOptions& options,
                      const std::string& target, const Report& report) {
  std::string wanted;
  if (!target.empty()) {
    TT_ASSIGN_OR_RETURN(wanted, catalog.CanonicalTarget(target));
  }
  for (const v1::Finding& finding : catalog.Findings()) TT_RETURN_IF_ERROR(report(finding));
  if (const absl::Status present =
          wanted.empty() ? absl::OkStatus() : catalog.RequireDevice(wanted);
      !present.ok()) {
    return report(MakeFinding("target", present, "run this on a host that has such a device"));
  }
  for (const v1::Device& device : options.devices) {
    if (!wanted.empty() && device.target() != wanted) continue;
    const auto lock = LockDevice(options.lock_dir, device.id(), [] { return true; });
    if (lock.ok()) {
      TT_RETURN_IF_ERROR(DeviceExam(catalog, options, device, report).Run());
    } else {
      TT_RETURN_IF_ERROR(report(MakeFinding(device.id(),
                                            absl::IsCancelled(lock.status())
                                                ? absl::UnavailableError("a job is running on it")
                                                : lock.status(),
                                            "try again when it is free")));
    }
  }
  return absl::OkStatus();
}

}  // namespace tiletune
