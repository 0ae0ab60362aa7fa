// The C ABI's answers: the daemon's own code, over bundles and what a daemon has sent.
#include <map>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "answers/bundle_file.h"
#include "answers/held_tables.h"
#include "answers/merge.h"
#include "answers/tables.h"
#include "api/json.h"
#include "api/output_file.h"
#include "base/parse.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "ops/key.h"
#include "runtime/calls.h"
#include "tiletune/bundle.h"
#include "tiletune/runtime.h"
#include "tiletune/words.h"

namespace tiletune::runtime {
namespace {

// Records are merged this many at a time, since a parsed one takes five times the memory.
constexpr size_t kMergedTogether = 1000;
// A message names this many of the things that it is about.
constexpr size_t kMostNamed = 3;

// All of a key but its problem, in words.
std::string SettingsOf(const v1::Query& key) {
  const bool is_constrained = key.constraints().ByteSizeLong() > 0;
  return absl::StrCat(key.kernel(), " ", key.kernel_version(), " on ", key.target(), ", ",
                      Word(key.cache_mode()),
                      is_constrained ? ", " + ToShortJson(key.constraints()) : "");
}

std::string WithoutProblem(v1::Query key) {
  key.clear_problem();
  return IdentityOf(key);
}

}  // namespace

class LocalAnswers {
 public:
  absl::StatusOr<std::string> AddBundle(const std::string& path) {
    TT_ASSIGN_OR_RETURN(BundleFile file, ReadBundle(path));
    return Add(file);
  }

  absl::StatusOr<std::string> AddRecords(const void* bytes, int64_t size) {
    v1::ExportResponse page;
    if (size < 0 || size > INT32_MAX || !page.ParseFromArray(bytes, static_cast<int>(size)))
      return absl::InvalidArgumentError("the records are no ExportResponse");
    BundleFile file = {.rejected = RejectedLines("the exported records")};
    for (const v1::Answer& record : page.records())
      file.lines.push_back(
          {.number = std::ssize(file.lines) + 1, .record = record.SerializeAsString()});
    return Add(file);
  }

  absl::Status KeepTable(const char* json) {
    v1::Answer answer;
    TT_RETURN_IF_ERROR(ParseJson(json, answer));
    TT_ASSIGN_OR_RETURN(const v1::Query key, HostCatalog().MakeKey(KeyOf(answer)));
    TT_RETURN_IF_ERROR(RequireSoundRows(HostCatalog(), answer));
    const MutexLock lock(mutex_);
    held_[WithoutProblem(key)].Take(answer);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Lookup(const char* json) {
    v1::LookupRequest request;
    TT_RETURN_IF_ERROR(ParseJson(json, request));
    TT_ASSIGN_OR_RETURN(const v1::Answer own,
                        answers_.Lookup(request.query(), {.exact = request.exact(),
                                                          .applies_rule = request.applies_rule()}));
    if (request.exact() || own.source() == v1::SOURCE_MEASURED ||
        own.source() == v1::SOURCE_COVERED)
      return ToJson(own);
    const MutexLock lock(mutex_);
    const auto held = held_.find(WithoutProblem(KeyOf(own)));
    return ToJson(held == held_.end() ? own : held->second.AnswerFor(own.problem()).value_or(own));
  }

  // A bundle need not have every kernel of a program, so one that has this target but not this
  // kernel is no cause for a word.
  absl::StatusOr<std::string> WhyUnused(const char* json) {
    v1::Query query;
    TT_RETURN_IF_ERROR(ParseJson(json, query));
    TT_ASSIGN_OR_RETURN(const v1::Query key, HostCatalog().MakeKey(query));
    const MutexLock lock(mutex_);
    if (settings_.contains(WithoutProblem(key))) return "";
    std::vector<std::string> of_kernel;
    std::vector<std::string> of_others;
    bool has_target = false;
    for (const auto& [identity, stored] : settings_) {
      std::vector<std::string>& named = stored.kernel() == key.kernel() ? of_kernel : of_others;
      if (named.size() < kMostNamed) named.push_back(SettingsOf(stored));
      has_target = has_target || stored.target() == key.target();
    }
    if (of_kernel.empty() && (has_target || of_others.empty())) return "";
    return absl::StrCat("nothing is stored for ", SettingsOf(key), "; there are answers for ",
                        absl::StrJoin(of_kernel.empty() ? of_others : of_kernel, " and for "));
  }

 private:
  std::string Add(BundleFile& file) {
    const MutexLock lock(mutex_);
    for (size_t first = 0; first < file.lines.size(); first += kMergedTogether) {
      Merge merge(answers_);
      v1::ImportResponse ignored;
      v1::Answer record;
      for (size_t i = first; i < std::min(first + kMergedTogether, file.lines.size()); ++i) {
        std::ignore = record.ParseFromString(std::exchange(file.lines[i].record, {}));
        if (const absl::Status added = merge.Add(record, ignored); !added.ok())
          file.rejected.Add(file.lines[i].number, added.message());
      }
      merge.ApplyTo(answers_);
      for (const v1::Answer& added : merge.records()) NoteSettings(KeyOf(added));
      for (const LayerTables& layer : merge.layers()) NoteSettings(layer.key);
    }
    if (const int64_t count = file.rejected.count(); count > 0) {
      file.warnings.push_back(absl::StrCat(count, " of the records were rejected, such as ",
                                           file.rejected.reasons().front()));
    }
    return Printable(absl::StrJoin(file.warnings, "; "));
  }

  void NoteSettings(const v1::Query& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    settings_.try_emplace(WithoutProblem(key), key);
  }

  Answers answers_{HostCatalog()};
  Mutex mutex_;
  // Both are by WithoutProblem.
  std::map<std::string, v1::Query> settings_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, HeldTables> held_ ABSL_GUARDED_BY(mutex_);
};

namespace {

// Runs a function of the C ABI that takes one input and gives a text.
int32_t GiveText(const void* answers, const void* input, const char** out,
                 absl::FunctionRef<absl::StatusOr<std::string>()> body) {
  thread_local std::string text;
  return ReportBetweenForks([&] {
    TT_RETURN_IF_ERROR(RequireGiven("answers", answers));
    TT_RETURN_IF_ERROR(RequireGiven("the input", input));
    TT_ASSIGN_OR_RETURN(text, body());
    if (out != nullptr) *out = text.c_str();
    return absl::OkStatus();
  });
}

absl::Status WriteBundle(const char* path, const char* json) {
  TT_RETURN_IF_ERROR(RequireGiven("path", path));
  TT_RETURN_IF_ERROR(RequireGiven("records", json));
  v1::ExportResponse page;
  TT_RETURN_IF_ERROR(WithContext("records", ParseJson(json, page)));
  return WriteOutput(path, FormatBundle({page.records().begin(), page.records().end()}));
}

}  // namespace
}  // namespace tiletune::runtime

namespace runtime = tiletune::runtime;

struct tiletune_answers : runtime::LocalAnswers {};  // NOLINT(readability-identifier-naming)

int32_t tiletune_open_answers(tiletune_answers** answers) {
  return runtime::ReportBetweenForks([&] {
    TT_RETURN_IF_ERROR(runtime::RequireGiven("answers", static_cast<void*>(answers)));
    *answers = new tiletune_answers();
    return absl::OkStatus();
  });
}

void tiletune_release_answers(tiletune_answers* answers) { delete answers; }

int32_t tiletune_add_bundle(tiletune_answers* answers, const char* path, const char** warning) {
  return runtime::GiveText(answers, path, warning, [&] { return answers->AddBundle(path); });
}

int32_t tiletune_add_records(tiletune_answers* answers, const void* records, int64_t bytes,
                             const char** warning) {
  return runtime::GiveText(answers, records, warning,
                           [&] { return answers->AddRecords(records, bytes); });
}

int32_t tiletune_keep_table(tiletune_answers* answers, const char* answer) {
  return runtime::GiveText(answers, answer, nullptr, [&]() -> absl::StatusOr<std::string> {
    TT_RETURN_IF_ERROR(answers->KeepTable(answer));
    return "";
  });
}

int32_t tiletune_lookup(tiletune_answers* answers, const char* request, const char** answer) {
  return runtime::GiveText(answers, request, answer, [&] { return answers->Lookup(request); });
}

int32_t tiletune_why_unused(tiletune_answers* answers, const char* query, const char** reason) {
  return runtime::GiveText(answers, query, reason, [&] { return answers->WhyUnused(query); });
}

int32_t tiletune_write_bundle(const char* path, const char* records) {
  return runtime::ReportBetweenForks([&] { return runtime::WriteBundle(path, records); });
}

int32_t tiletune_write_file(const char* path, const char* text) {
  return runtime::Report([&] {
    TT_RETURN_IF_ERROR(runtime::RequireGiven("path", path));
    TT_RETURN_IF_ERROR(runtime::RequireGiven("text", text));
    return tiletune::WriteOutput(path, text);
  });
}
