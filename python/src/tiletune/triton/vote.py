"""Finds the config that most others agree with, for a kernel that has no reference."""

from collections.abc import Callable
from dataclasses import dataclass

from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.worker.arrays import Arrays
from tiletune.worker.case import Arguments
from tiletune.worker.expectation import Expectation, Unchanged, WrongResult

# A vote ends once this many configs have run, or most of that many agree. Each costs a compile.
_MOST_VOTERS = 11
# A refusal names this many of the sides.
_SIDES_NAMED = 3
NO_MAJORITY = "no majority agrees"

Expectations = dict[str, Expectation]


def in_voting_order(configs: list[Knobs]) -> list[Knobs]:
    """A spread over the whole list comes first, since neighbours tend to err alike."""
    count = min(len(configs), _MOST_VOTERS)
    spread = {i * len(configs) // count for i in range(count)}
    return [configs[i] for i in sorted(range(len(configs)), key=lambda i: i not in spread)]


@dataclass
class _Side:
    first: Knobs
    expectations: Expectations
    votes: int = 1


class Vote:
    def __init__(self, name: str, arrays: Arrays, has_blank_input: bool) -> None:
        self._name, self._arrays, self._has_blank_input = name, arrays, has_blank_input
        self._sides: list[_Side] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._sides)

    @property
    def is_settled(self) -> bool:
        votes = [side.votes for side in self._sides]
        return sum(votes) == _MOST_VOTERS or 2 * max(votes) > _MOST_VOTERS

    def add(
        self, knobs: Knobs, results: Arguments, expect: Callable[[Arguments], Expectations]
    ) -> None:
        for side in self._sides:
            try:
                for name, expectation in side.expectations.items():
                    expectation.verify(self._arrays, results[name])
            except WrongResult:
                continue
            side.votes += 1
            return
        self._sides.append(_Side(knobs, expect(results)))

    def winner(self) -> Knobs:
        """Raises Unsupported if no config deserves trust."""
        best = max(self._sides, key=lambda side: side.votes)
        if 2 * best.votes <= sum(side.votes for side in self._sides):
            sides = [f"{side.votes} like {side.first}" for side in self._sides[:_SIDES_NAMED]]
            raise Unsupported(
                f"the configs of {self._name} differ in their results, and {NO_MAJORITY}: "
                f"{', '.join(sides)}. Prune the wrong ones, or give tuning() tolerance= or scratch="
            )
        written = [e.expected for e in best.expectations.values() if not isinstance(e, Unchanged)]
        if not written or (
            self._has_blank_input and not any(x.nan_to_num().any() for x in written)
        ):
            raise Unsupported(
                f"{self._name} writes only zeros or nothing on these arguments, so no config could "
                "be seen to differ; tune it on real data"
            )
        return best.first
