#include "server/search/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "server/search/embedding.h"
#include "server/search/gaussian_process.h"

namespace tiletune {
namespace {

// The log time of a failed trial, which sorts after every real time.
constexpr float kFailed = std::numeric_limits<float>::infinity();

// The search opens with eight trials that do not use the model. Each opening trial is the farthest
// from the earlier trials among nine random draws. A longer opening covers the space better, but
// leaves less of a short budget to the model.
constexpr int kOpeningTrials = 8;
constexpr int kOpeningDraws = 9;

// During the first 40 trials, every third trial is the prior's best untried candidate, unless the
// model distrusts the prior. A longer lead gains more from a good prior, and loses more to a bad
// one.
constexpr int kTrialsLedByPrior = 40;

// Limits on the candidates scored and on the trials modelled keep the cost of choosing a trial
// bounded, whatever the size of the space and the length of the search. Higher limits give better
// choices more slowly.
constexpr int kPoolSize = 1024;
constexpr int kMostModelled = 160;
constexpr int kMostLearnedFrom = 96;
constexpr int kTrialsBetweenPools = 32;

// A trial counts as a gain only if about 2% faster than the last gain, so that timing noise does
// not keep a search from converging.
constexpr float kRealGain = 0.02F;
// A search that has untried candidates needs 200 trials to count as converged. A lower number saves
// device time, but gives up on more gains that come late.
constexpr int kFewestTrialsToConverge = 200;

// Hyperparameters are learned again whenever the number of trials has grown by a fifth. Learning is
// the costliest step of a choice, and each further trial changes the result less.
constexpr double kGrowthBetweenLearning = 1.2;

// The logarithm of the expected improvement, by approximations that stay finite far in the tail.
Eigen::ArrayXf LogExpectedImprovement(const GaussianProcess::Prediction& prediction) {
  constexpr float kRootTwoPi = 2.5066F;
  const Eigen::ArrayXf z =
      ((prediction.best_observed - prediction.mean) / prediction.deviation).min(10);
  const Eigen::ArrayXf tail = -z.square() / 2 - (kRootTwoPi * (1 + z.abs() + z.square())).log();
  return prediction.deviation.log() + (z < 0).select(tail, (z.abs() + tail.max(-30).exp()).log());
}

}  // namespace

class Search::State {
 public:
  State(const std::vector<SearchPoint>& points, uint32_t seed, int compiled_at_once)
      : embedding_(points),
        model_(embedding_.coordinates.cols()),
        random_(seed),
        compiled_at_once_(compiled_at_once) {
    TakeVariants(points);
  }

  void Extend(const std::vector<SearchPoint>& points) {
    const Eigen::Index columns = embedding_.coordinates.cols();
    embedding_ = Embedding(points);
    if (embedding_.coordinates.cols() != columns) {
      model_ = GaussianProcess(embedding_.coordinates.cols());
      trials_at_last_learning_ = 0;
    }
    TakeVariants(points);
    trials_in_model_ = 0;
  }

  std::vector<size_t> CompileWith(size_t point, const std::vector<size_t>& planned) {
    std::vector<size_t> others;
    if (!StartCompiling(point)) return others;
    const auto offer = [&](size_t other) {
      if (std::ssize(others) + 1 < compiled_at_once_ && !tried_[other] && StartCompiling(other))
        others.push_back(other);
    };
    std::ranges::for_each(planned, offer);
    const auto offer_if_likely = [&](size_t other) {
      if (ChanceOf(other) >= kLeastChanceAhead) offer(other);
    };
    if (!HasOpenPoint()) return others;
    if (improvement_.size() == 0) {
      for (int draw = 0; draw < 2 * compiled_at_once_; ++draw) offer_if_likely(DrawOpeningPoint());
      offered_.insert(offered_.end(), others.begin(), others.end());
      return others;
    }
    std::vector<int> places(improvement_.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, std::greater(), [&](int i) { return improvement_[i]; });
    for (const int i : places) offer_if_likely(pool_[i]);
    return others;
  }

  void SetChances(std::vector<double> chances) { chances_ = std::move(chances); }

  std::optional<size_t> Next() {
    if (!HasOpenPoint()) return std::nullopt;
    if (std::ssize(trials_) < kOpeningTrials) return NextOpeningPoint();
    UpdateModel();
    const GaussianProcess::Prediction prediction = model_.Predict(Targets(modelled_));
    improvement_ = LogExpectedImprovement(prediction);
    if (std::ssize(trials_) < kTrialsLedByPrior && trials_.size() % 3 == 0 &&
        prediction.prior_slope > 0) {
      for (const int point : embedding_.by_prior) {
        if (IsOpen(point)) return point;
      }
    }
    // A point that needs a compile must promise this many times the gain. The factor grows with the
    // number compiled at once, since that many are waiting to be used.
    const float penalty = std::log(2 * static_cast<float>(std::max(compiled_at_once_, 1)));
    const auto worth = [&](int i) {
      const float doubt = chances_.empty() ? 0 : static_cast<float>(std::log(ChanceOf(pool_[i])));
      return improvement_[i] + doubt - (IsCompiled(pool_[i]) ? 0 : penalty);
    };
    std::optional<int> best;
    for (int i = 0; i < std::ssize(pool_); ++i) {
      if (IsOpen(pool_[i]) && (!best || worth(i) > worth(*best))) best = i;
    }
    return best ? pool_[*best] : AnyOpenPoint();
  }

  void Exclude(size_t point) {
    if (!tried_[point]) ++tried_count_;
    tried_[point] = true;
    StartCompiling(point);
  }

  void Report(size_t point, std::optional<double> time) {
    Exclude(point);
    const float log_time = time ? static_cast<float>(std::log(*time)) : kFailed;
    trials_.push_back({.point = static_cast<int>(point), .log_time = log_time});
    if (log_time < last_gain_ - kRealGain) {
      last_gain_ = log_time;
      trials_at_last_gain_ = std::ssize(trials_);
    }
  }

  bool converged() const {
    return !HasOpenPoint() || std::ssize(trials_) >= std::max<int64_t>(kFewestTrialsToConverge,
                                                                       2 * trials_at_last_gain_);
  }

 private:
  struct Trial {
    int point;
    float log_time;
  };

  // RandomBelow avoids std::uniform_int_distribution, whose results differ between standard
  // libraries.
  int RandomBelow(size_t limit) { return static_cast<int>(random_() % limit); }

  double ChanceOf(size_t point) const { return point < chances_.size() ? chances_[point] : 1; }
  bool IsOpen(size_t point) const { return !tried_[point] && ChanceOf(point) > 0; }

  bool HasOpenPoint() const {
    for (size_t point = 0; point < tried_.size(); ++point) {
      if (IsOpen(point)) return true;
    }
    return false;
  }

  int AnyOpenPoint() {
    int point = RandomBelow(tried_.size());
    while (!IsOpen(point)) point = (point + 1) % static_cast<int>(tried_.size());
    return point;
  }

  void TakeVariants(const std::vector<SearchPoint>& points) {
    tried_.resize(points.size());
    variants_.resize(points.size());
    std::ranges::transform(points, variants_.begin(), &SearchPoint::variant);
    compiled_.resize(std::ranges::max(variants_) + 1);
  }

  bool IsCompiled(size_t point) const { return compiled_[variants_[point]]; }

  // Returns false if the point's variant is compiled already.
  bool StartCompiling(size_t point) {
    if (IsCompiled(point)) return false;
    compiled_[variants_[point]] = true;
    return true;
  }

  int NextOpeningPoint() {
    for (const size_t point : offered_) {
      if (IsOpen(point)) return static_cast<int>(point);
    }
    return DrawOpeningPoint();
  }

  // Chooses an opening trial. With a prior, the draws come from the prior's best candidates, twice
  // as many with each trial. Every fourth trial is drawn from the whole space, which shows the
  // model whether the prior can be trusted.
  int DrawOpeningPoint() {
    const size_t top_ranked =
        trials_.size() % 4 == 3 ? 0
                                : std::min(embedding_.by_prior.size(), size_t{1} << trials_.size());
    int farthest = AnyOpenPoint();
    float farthest_distance = -1;
    for (int draw = 0; draw < kOpeningDraws; ++draw) {
      const int point =
          top_ranked > 0 ? embedding_.by_prior[RandomBelow(top_ranked)] : AnyOpenPoint();
      float distance = std::numeric_limits<float>::max();
      for (const Trial& trial : trials_) {
        distance = std::min(
            distance, (embedding_.coordinates.row(point) - embedding_.coordinates.row(trial.point))
                          .lpNorm<1>());
      }
      if (IsOpen(point) && distance > farthest_distance) {
        farthest = point;
        farthest_distance = distance;
      }
    }
    return farthest;
  }

  void UpdateModel() {
    const bool relearn =
        static_cast<double>(trials_.size()) >= kGrowthBetweenLearning * trials_at_last_learning_;
    const bool has_new_best = trials_at_last_gain_ > trials_in_model_ || trials_in_model_ == 0;
    if (relearn) {
      const std::vector<Trial> sample = BestAndLatest(kMostLearnedFrom);
      // A small sample gets more learning steps, because steps on few trials are cheap and the
      // hyperparameters are still far from settled.
      model_.Learn(CoordinatesOf(sample), Targets(sample), std::ssize(sample) < 40 ? 10 : 4);
      trials_at_last_learning_ = static_cast<double>(trials_.size());
    }
    for (; !relearn && !has_new_best && trials_in_model_ < std::ssize(trials_) && !model_.full();
         ++trials_in_model_) {
      modelled_.push_back(trials_[trials_in_model_]);
      model_.Observe(embedding_.coordinates.row(modelled_.back().point));
    }
    if (trials_in_model_ == std::ssize(trials_)) return;
    modelled_ = BestAndLatest(kMostModelled);
    trials_in_model_ = std::ssize(trials_);
    ChoosePool();
    model_.Condition(CoordinatesOf(modelled_), embedding_.coordinates(pool_, Eigen::indexing::all),
                     kTrialsBetweenPools);
  }

  // Chooses at most `most` trials, half of them the latest and half the fastest of the rest, and
  // sorts them fastest first.
  std::vector<Trial> BestAndLatest(int most) const {
    std::vector<Trial> chosen = trials_;
    if (std::ssize(chosen) > most) {
      const auto latest = chosen.end() - most / 2;
      std::ranges::stable_sort(chosen.begin(), latest, {}, &Trial::log_time);
      chosen.erase(chosen.begin() + most / 2, latest);
    }
    std::ranges::stable_sort(chosen, {}, &Trial::log_time);
    return chosen;
  }

  Eigen::MatrixXf CoordinatesOf(const std::vector<Trial>& trials) const {
    std::vector<int> points(trials.size());
    std::ranges::transform(trials, points.begin(), &Trial::point);
    return embedding_.coordinates(points, Eigen::indexing::all);
  }

  // Turns trials into the values that the model fits, with zero mean and unit variance. Differences
  // among the slower half of the trials matter little, but would dominate the fit. So a log time's
  // excess over the median is squeezed to at most kMostExcess, and a failure counts as twice
  // kMostExcess.
  static Eigen::VectorXf Targets(const std::vector<Trial>& trials) {
    constexpr float kMostExcess = 0.3F;
    std::vector<float> times;
    for (const Trial& trial : trials) {
      if (trial.log_time != kFailed) times.push_back(trial.log_time);
    }
    std::ranges::sort(times);
    const float median = times.empty() ? 0 : times[times.size() / 2] + kRealGain;
    Eigen::VectorXf targets(trials.size());
    for (int i = 0; i < targets.size(); ++i) {
      const float excess = trials[i].log_time - median;
      targets[i] = excess <= 0 ? excess : kMostExcess * (1 - std::exp(-2 * excess));
      if (trials[i].log_time == kFailed) targets[i] = 2 * kMostExcess;
    }
    targets.array() -= targets.mean();
    return targets /
           (std::sqrt(targets.squaredNorm() / static_cast<float>(targets.size())) + 1e-6F);
  }

  // Chooses the pool of candidates that the model scores: the neighbours of the best trial and of
  // one of the next four, the most promising candidates of the previous pool, the prior's best
  // candidates, the nearest that need no compile, and random candidates for the rest.
  void ChoosePool() {
    std::vector<bool> taken = tried_;
    std::vector<int> pool;
    const auto take_least = [&](const Eigen::ArrayXf& scores, auto point_at, size_t count) {
      std::vector<std::pair<float, int>> heap;
      for (int i = 0; i < scores.size(); ++i) {
        if ((heap.size() == count && !(scores[i] < heap.front().first)) || taken[point_at(i)])
          continue;
        heap.emplace_back(scores[i], point_at(i));
        std::ranges::push_heap(heap);
        if (heap.size() <= count) continue;
        std::ranges::pop_heap(heap);
        heap.pop_back();
      }
      for (const auto& [score, point] : heap) {
        taken[point] = true;
        pool.push_back(point);
      }
    };
    take_least(DistancesFrom(modelled_.front().point), std::identity(), kPoolSize / 3);
    take_least(DistancesFrom(modelled_[1 + RandomBelow(4)].point), std::identity(), kPoolSize / 6);
    take_least(-improvement_, [&](int i) { return pool_[i]; }, kPoolSize / 8);
    take_least(
        Eigen::ArrayXf::LinSpaced(std::ssize(embedding_.by_prior), 0, 1),
        [&](int i) { return embedding_.by_prior[i]; }, kPoolSize / 8);
    if (compiled_.size() > 1) {
      Eigen::ArrayXf distances = DistancesFrom(modelled_.front().point);
      for (int i = 0; i < distances.size(); ++i) distances[i] += IsCompiled(i) ? 0 : 1e3F;
      take_least(distances, std::identity(), kPoolSize / 8);
    }
    const size_t size = std::min<size_t>(kPoolSize, tried_.size() - tried_count_);
    while (pool.size() < size) {
      int point = RandomBelow(taken.size());
      while (taken[point]) point = (point + 1) % static_cast<int>(taken.size());
      taken[point] = true;
      pool.push_back(point);
    }
    pool_ = std::move(pool);
  }

  Eigen::ArrayXf DistancesFrom(int point) const {
    const Eigen::MatrixXf& all = embedding_.coordinates;
    Eigen::ArrayXf distances = Eigen::ArrayXf::Zero(all.rows());
    for (int d = 0; d < all.cols(); ++d) {
      distances += std::sqrt(model_.relevance()[d]) * (all.col(d).array() - all(point, d)).abs();
    }
    return distances;
  }

  Embedding embedding_;
  GaussianProcess model_;
  std::mt19937 random_;
  int compiled_at_once_;
  std::vector<bool> tried_;
  size_t tried_count_ = 0;
  std::vector<double> chances_;
  std::vector<int> variants_;    // The variant of each point.
  std::vector<bool> compiled_;   // Whether each variant has been compiled, or is being.
  std::vector<size_t> offered_;  // The points that were compiled ahead for the opening.
  std::vector<Trial> trials_;
  std::vector<Trial> modelled_;  // The trials that the model has observed, in the model's order.
  std::vector<int> pool_;
  Eigen::ArrayXf improvement_;  // The log expected improvement of each candidate in `pool_`.
  int64_t trials_in_model_ = 0;
  double trials_at_last_learning_ = 0;
  float last_gain_ = kFailed;
  int64_t trials_at_last_gain_ = 0;
};

Search::Search(const std::vector<SearchPoint>& points, uint32_t seed, int compiled_at_once)
    : state_(std::make_unique<State>(points, seed, compiled_at_once)) {}

Search::~Search() = default;

void Search::Extend(const std::vector<SearchPoint>& points) { state_->Extend(points); }

std::vector<size_t> Search::CompileWith(size_t point, const std::vector<size_t>& planned) {
  return state_->CompileWith(point, planned);
}

void Search::SetChances(std::vector<double> chances) { state_->SetChances(std::move(chances)); }

void Search::Exclude(size_t point) { state_->Exclude(point); }

std::optional<size_t> Search::Next() { return state_->Next(); }

void Search::Report(size_t point, std::optional<double> time) { state_->Report(point, time); }

bool Search::converged() const { return state_->converged(); }

}  // namespace tiletune
