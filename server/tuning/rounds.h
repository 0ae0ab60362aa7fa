#pragma once

#include <functional>

#include "server/tuning/series.h"

namespace tiletune {

// Times several contenders in interleaved rounds, so that drift in the device's speed touches all
// of them alike. Each round reverses the order of the one before. All contenders that reach the end
// have equally many samples, perhaps none. Every sample is quiet.
class Rounds final : public Series {
 public:
  struct Plan {
    v1::Stage stage;
    Contenders field;
    int most_rounds = 0;
    double stop_by = 0;  // A round starts only if it should end by this time.
    // Whether the first round checks each contender's output again.
    bool checks_first = false;
    // Whether a disturbed launch costs its whole round, so that a round's samples are always taken
    // close together. Otherwise only that launch is repeated.
    bool repeats_whole_rounds = false;
    // An optional filter, which is called after each round and returns the contenders that play on.
    std::function<Contenders(const Contenders&)> judge;
  };

  Rounds(JobState& job, Plan plan);

  std::optional<LaunchOrder> Ask() override;
  void Tell(const LaunchResult& result) override;
  void CutShort() override;
  void End() override;

 private:
  bool checking_round() const { return plan_.checks_first && rounds_ == 0; }
  bool RoundFits() const;
  void NextTurn();
  void Repeat(const Contender& contender);
  void DropRound();

  JobState& job_;
  Plan plan_;
  Contenders order_;      // The contenders of the current round, in their turns.
  int rounds_ = 0;        // Rounds that are complete.
  size_t turn_ = 0;       // The place in `order_` whose launch is next.
  bool checked_ = false;  // Whether the contender at `turn_` has had this round's check.
};

}  // namespace tiletune
