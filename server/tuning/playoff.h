#pragma once

#include "server/tuning/rounds.h"

namespace tiletune {

// The last stage of a job: fresh rounds among the baseline, the stored winner and the challenger.
// The samples that chose the challenger have no part in them, so its gain is free of their luck.
struct Playoff {
  // As many rounds as `noise` calls for and the budget allows. Their number does not depend on
  // their results, so the confidence interval of a gain holds. A `noise` of 0 means unknown.
  Rounds::Plan Plan(const JobState& job, const Pace& pace, double noise) const;

  // The sides that take part and have not failed, in the order of the members below.
  Contenders Field() const;

  // Whether the playoff had enough rounds for its times to decide a winner.
  bool IsFair() const;

  // The side that wins by ChooseWinner's rule. Null if every side failed.
  const Contender* Winner() const;

  // Each is null if it takes no part.
  Contender* baseline = nullptr;
  Contender* stored = nullptr;
  Contender* challenger = nullptr;
  Contender* rival = nullptr;  // Is timed in the same rounds, but is no side: it cannot win.
};

// The answer that serves `winner`, with its gain over the baseline if that has a time.
v1::Answer MeasuredAnswer(const Space& space, const v1::Query& key, const Contender& winner,
                          const Contender* baseline);

// How the rival of this name fared against `winner`.
v1::Rival CompareWithRival(const std::string& name, const Contender& rival,
                           const Contender& winner);

}  // namespace tiletune
