#include "kernels/user/space.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kernels/user/sampling.h"
#include "ops/custom/knobs.h"

namespace tiletune::user {
namespace {

using google::protobuf::Value;

// Lookups and jobs take turns at the library, so a job asks about only this many points at a time.
constexpr size_t kPointsInAQuestion = 512;

bool AreEqual(const Value& a, const Value& b) {
  return a.kind_case() == b.kind_case() && a.number_value() == b.number_value() &&
         a.bool_value() == b.bool_value() && a.string_value() == b.string_value();
}

Question QuestionAbout(const v1::Query& key) {
  Question question;
  question.set_kernel(key.kernel());
  question.set_kernel_version(key.kernel_version());
  *question.mutable_problem() = key.problem();
  return question;
}

// What the spaces of all users' kernels share. Nothing is known of a tiling before it has run.
class UserSpace : public Space {
 public:
  double PriorCost(const v1::Tiling& /*tiling*/) const final { return 1; }
  int64_t WorkspaceBytes(const v1::Tiling& /*tiling*/) const final { return 0; }

 protected:
  static bool CheckForm(const v1::Tiling& tiling, Violations& violations) {
    return violations.Require(tiling.has_knobs(), "a Python kernel's tiling must hold knobs") &&
           CheckKnobForms(tiling.knobs(), violations);
  }
};

class KnobSpace final : public UserSpace {
 public:
  // `described` is the library's reply to the question for the key's default.
  KnobSpace(const Library& library, const Kernel& kernel, v1::Query key, Reply described)
      : library_(library),
        described_(std::move(described)),
        kernel_(described_.has_kernel() ? described_.kernel() : kernel),
        key_(std::move(key)),
        default_(described_.points().begin(), described_.points().end()) {
    validity_[default_] = true;
  }

  // Text has no order, so a knob that is not all numbers gets a feature for each of its values.
  std::vector<double> Features(const v1::Tiling& tiling) const override {
    std::vector<double> features;
    for (const Knob& knob : kernel_.knobs()) {
      // Another recorded call of the kernel may have had fewer knobs.
      const auto given = tiling.knobs().fields().find(knob.name());
      const Value& value = given != tiling.knobs().fields().end() ? given->second : knob.values(0);
      if (std::ranges::all_of(knob.values(), &Value::has_number_value)) {
        features.push_back(value.number_value());
        continue;
      }
      for (int i = knob.values_size() == 2 ? 1 : 0; i < knob.values_size(); ++i)
        features.push_back(AreEqual(value, knob.values(i)) ? 2 : 1);
    }
    return features;
  }

  std::string VariantOf(const v1::Tiling& tiling) const override {
    if (!kernel_.compiles()) return "";
    std::string variant = kernel_.name();
    for (const Knob& knob : kernel_.knobs()) {
      const auto given = tiling.knobs().fields().find(knob.name());
      if (!knob.is_launch_only() && given != tiling.knobs().fields().end())
        absl::StrAppend(&variant, "\n", TextOfKnob(given->second));
    }
    return variant;
  }

  std::vector<v1::Tiling> Listed() const override {
    std::vector<v1::Tiling> tilings;
    for (const Point& point : SplitPoints(kernel_, kernel_.listed()))
      tilings.push_back(TilingOf(point));
    return tilings;
  }

  bool GoesBeyondList() const override { return kernel_.goes_beyond_list(); }

  std::vector<v1::Tiling> UnlistedNeighbours(const v1::Tiling& tiling) const override {
    Violations ignored(Violations::Mode::kCount);
    const std::optional<Point> point = PointOf(tiling, ignored);
    std::vector<v1::Tiling> tilings;
    if (!point || !IsSampled(kernel_)) return tilings;
    for (const Point& neighbour : KeepValidPoints(NeighboursOf(kernel_, *point)))
      tilings.push_back(TilingOf(neighbour));
    return tilings;
  }

  // Another version's winner was checked on other code, and may be wrong on this.
  bool MayBorrowFrom(const std::string& kernel_version) const override {
    return kernel_.borrows() && kernel_version == key_.kernel_version();
  }

 private:
  void Propose(Breadth breadth, Visitor visit) const override {
    visit(TilingOf(default_));
    if (breadth == Breadth::kLikely) return;
    const auto keep_valid = [&](std::vector<Point> points) {
      return KeepValidPoints(std::move(points));
    };
    for (const Point& point : ChoosePoints(kernel_, default_, keep_valid)) visit(TilingOf(point));
  }

  // A knob that the other tiling lacks, or whose value is no longer offered, gets its default.
  void ProposeAdapted(const v1::Problem& /*from*/, const v1::Tiling& tiling,
                      Visitor visit) const override {
    Point point = default_;
    for (int i = 0; i < kernel_.knobs_size(); ++i)
      point[i] = IndexOf(kernel_.knobs(i), tiling).value_or(point[i]);
    visit(TilingOf(point));
  }

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    const std::optional<Point> point = PointOf(tiling, violations);
    if (!point || !KeepValidPoints({*point}).empty()) return;
    const absl::Status failure = Failure();
    violations.Require(false, "%s",
                       failure.ok() ? kernel_.name() + " does not allow these knobs on this problem"
                                    : std::string(failure.message()));
  }

  absl::Status Failure() const override {
    const MutexLock lock(mutex_);
    return failure_;
  }

  static std::optional<int32_t> IndexOf(const Knob& knob, const v1::Tiling& tiling) {
    const auto given = tiling.knobs().fields().find(knob.name());
    if (given == tiling.knobs().fields().end()) return std::nullopt;
    for (int i = 0; i < knob.values_size(); ++i) {
      if (AreEqual(knob.values(i), given->second)) return i;
    }
    return std::nullopt;
  }

  std::optional<Point> PointOf(const v1::Tiling& tiling, Violations& violations) const {
    if (!CheckForm(tiling, violations)) return std::nullopt;
    const int before = violations.count();
    for (const auto& [name, value] : tiling.knobs().fields()) {
      violations.Require(std::ranges::count(kernel_.knobs(), name, &Knob::name) > 0,
                         "%s has no knob %s", kernel_.name(), name);
    }
    Point point;
    for (const Knob& knob : kernel_.knobs()) {
      const std::optional<int32_t> index = IndexOf(knob, tiling);
      violations.Require(index.has_value(), "the knob %s is missing, or has none of its values",
                         knob.name());
      point.push_back(index.value_or(0));
    }
    return violations.count() == before ? std::optional(point) : std::nullopt;
  }

  v1::Tiling TilingOf(const Point& point) const {
    v1::Tiling tiling;
    auto& fields = *tiling.mutable_knobs()->mutable_fields();
    for (int i = 0; i < kernel_.knobs_size(); ++i)
      fields[kernel_.knobs(i).name()] = kernel_.knobs(i).values(point[i]);
    return tiling;
  }

  // The kernel is asked about each point once. After it has failed to answer, none is valid that
  // was not known to be.
  std::vector<Point> KeepValidPoints(std::vector<Point> points) const {
    if (!kernel_.has_rules()) return points;
    const MutexLock lock(mutex_);
    for (size_t first = 0; first < points.size(); first += kPointsInAQuestion) {
      Question question = QuestionAbout(key_);
      for (size_t i = first; i < std::min(first + kPointsInAQuestion, points.size()); ++i) {
        if (validity_.emplace(points[i], false).second)
          question.mutable_points()->Add(points[i].begin(), points[i].end());
      }
      if (question.points().empty() || !failure_.ok()) continue;
      const absl::StatusOr<Reply> valid = library_.Ask(question);
      failure_ = valid.status();
      for (const Point& point : SplitPoints(kernel_, valid.value_or(Reply()).points()))
        validity_[point] = true;
    }
    std::erase_if(points, [&](const Point& point) {
      mutex_.AssertHeld();
      return !validity_.at(point);
    });
    return points;
  }

  const Library& library_;
  Reply described_;
  const Kernel& kernel_;
  v1::Query key_;
  Point default_;
  mutable Mutex mutex_;
  mutable absl::flat_hash_map<Point, bool> validity_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

class UnloadedSpace final : public UserSpace {
 public:
  explicit UnloadedSpace(v1::Query key) : key_(std::move(key)) {}

  std::vector<double> Features(const v1::Tiling& /*tiling*/) const override { return {}; }
  bool KnowsItsRules() const override { return false; }
  bool MayBorrowFrom(const std::string& kernel_version) const override {
    return kernel_version == key_.kernel_version();
  }

 private:
  void Propose(Breadth /*breadth*/, Visitor visit) const override {
    v1::Tiling tiling;
    tiling.mutable_knobs();
    visit(tiling);
  }

  void ProposeAdapted(const v1::Problem& /*from*/, const v1::Tiling& /*tiling*/,
                      Visitor /*visit*/) const override {}

  void Check(const v1::Tiling& tiling, Violations& violations) const override {
    CheckForm(tiling, violations);
    violations.Advise(false, "%s, so only the knobs' form was checked", Failure().message());
  }

  absl::Status Failure() const override {
    return absl::FailedPreconditionError(absl::StrCat("this daemon has not loaded ", key_.kernel(),
                                                      " ", key_.kernel_version(), " (--load)"));
  }

  v1::Query key_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Space>> MakeKnobSpace(const Library& library, const Kernel& kernel,
                                                     const v1::Query& key) {
  TT_ASSIGN_OR_RETURN(Reply reply, library.Ask(QuestionAbout(key)));
  if (reply.is_unrecorded()) return MakeUnloadedSpace(key);
  return std::make_unique<KnobSpace>(library, kernel, key, std::move(reply));
}

std::unique_ptr<Space> MakeUnloadedSpace(const v1::Query& key) {
  return std::make_unique<UnloadedSpace>(key);
}

}  // namespace tiletune::user
