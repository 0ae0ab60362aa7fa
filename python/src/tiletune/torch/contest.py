"""Times a model's own runs with different switches on, in interleaved rounds."""

import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from tiletune import runtime
from tiletune.devices import kind_of
from tiletune.torch.switching import Switch, tapped

# A turn repeats a quick run for this long, after one run that fills the caches.
_TURN_SECONDS = 0.004
# A run this slow needs no other before it.
_SLOW_RUN_SECONDS = 0.1
# Rounds end at the first of these pairs of their number and their seconds that is reached.
_LIMITS_FOR_PARTS = ((15, 0.0), (5, 1.0), (3, 4.0), (1, 10.0))
_LIMITS_FOR_WHOLE = ((200, 0.0), (9, 3.0), (6, 15.0), (2, 30.0))
# A turn is disturbed if the threads waited for a core for more than this share of it.
_MOST_WAITING = 0.05
# Rounds end once an interval's ends are within this ratio, or the second if the gain is clear.
_NARROW, _NARROW_FOR_GAIN = 1.04, 1.1
# An interval whose ends are further apart than this tells nothing.
_WIDE = 1.3
_CLEAR_GAIN = 1.05
_LEAST_GAIN = 1.01

Way = Sequence[Switch]


def interval_of(ratios: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the median, whatever the noise is like. It takes six ratios."""
    count, ordered = len(ratios), sorted(ratios)
    tails = itertools.accumulate(math.comb(count, i) / 2**count for i in range(count))
    outside = sum(tail <= 0.025 for tail in tails)
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@dataclass
class Comparison:
    """The seconds of a run, plain and switched, in each round."""

    quiet: list[tuple[float, float]]
    disturbed: list[tuple[float, float]]

    @property
    def _is_quiet(self) -> bool:
        return len(self.quiet) > len(self.disturbed)

    @property
    def _rounds(self) -> list[tuple[float, float]]:
        return self.quiet if self._is_quiet else self.quiet + self.disturbed

    @property
    def _ratios(self) -> list[float]:
        return [before / after for before, after in self._rounds]

    @property
    def seconds(self) -> tuple[float, float]:
        before, after = zip(*self._rounds, strict=True)
        return statistics.median(before), statistics.median(after)

    @property
    def ratio(self) -> float:
        return statistics.median(self._ratios)

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.doubt else interval_of(self._ratios)

    @property
    def doubt(self) -> str:
        """Why the rounds cannot tell the ratio, if they cannot."""
        interval = interval_of(self._ratios)
        if not self._is_quiet or (interval is None and self.disturbed):
            return "other work disturbed the timing"
        if interval is None:
            return "the run is too long for enough rounds"
        return "the run's time varies too much" if interval[1] > _WIDE * interval[0] else ""

    @property
    def is_settled(self) -> bool:
        low, high = self.interval or (1, math.inf)
        return high / low <= (_NARROW_FOR_GAIN if low > _CLEAR_GAIN else _NARROW)

    @property
    def pays(self) -> bool:
        """In doubt the parts' own times decide, unless the rounds speak plainly against them."""
        if self.doubt:
            return max(interval_of(self._ratios) or self._ratios) > 1
        return self.ratio >= _LEAST_GAIN


class Contest:
    def __init__(self, run: Callable[[], object], device: torch.device) -> None:
        self._run, self._index = run, device.index
        self._synchronize = kind_of(device.type).synchronize
        self._on: Way = []
        self._last_seconds = 0.0

    def use(self, way: Way) -> None:
        """Leaves just these switches on."""
        earlier, wanted, self._on = set(self._on), set(way), [*self._on, *way]
        for switch in earlier - wanted:
            switch.turn_off()
        for switch in way:
            if switch not in earlier:
                switch.turn_on()
        self._on = way

    def _timed(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[float, Any]:
        self._synchronize(self._index)
        start = time.perf_counter()
        out = work(*args, **kwargs)
        self._synchronize(self._index)
        return time.perf_counter() - start, out

    def _start_turn(self, way: Way) -> None:
        self.use(way)
        if self._last_seconds < _SLOW_RUN_SECONDS:
            self._run()

    def _runs(self) -> Iterator[float]:
        spent = 0.0
        while spent < _TURN_SECONDS:
            self._last_seconds = self._timed(self._run)[0]
            spent += self._last_seconds
            yield self._last_seconds

    @staticmethod
    def _rounds(ways: int, limits: Sequence[tuple[int, float]]) -> Iterator[range]:
        """Each round goes the other way, which cancels drift and halves the work of switching."""
        start = time.monotonic()
        for done in itertools.count():
            if any(done >= most and time.monotonic() - start >= span for most, span in limits):
                return
            yield range(ways)[:: -1 if done % 2 else 1]

    def time_parts(
        self, ways: Sequence[Way], parts: Mapping[nn.Module, Hashable]
    ) -> dict[Hashable, list[float]]:
        """The seconds that each part takes of a run, in each way. A part may be many modules."""
        samples: dict[Hashable, list[list[float]]] = {p: [[] for _ in ways] for p in parts.values()}
        spent: dict[Hashable, float] = defaultdict(float)

        def tap(module: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
            seconds, out = self._timed(forward, *args, **kwargs)
            spent[parts[module]] += seconds
            return out

        for order in self._rounds(len(ways), _LIMITS_FOR_PARTS):
            for way in order:
                self._start_turn(ways[way])
                with tapped(parts, tap):
                    for _ in self._runs():
                        for part, times in samples.items():
                            times[way].append(spent.pop(part, 0.0))
        # Other work only ever adds time, so the lower quartile is steadier than the median.
        return {part: [sorted(x)[len(x) // 4] for x in times] for part, times in samples.items()}

    def time_run(self, way: Way) -> tuple[float, bool]:
        """The seconds of a run, and whether they were undisturbed."""
        self._start_turn(way)
        waited = runtime.core_waits()
        times = list(self._runs())
        waited = runtime.core_waits() - waited
        return statistics.median(times), waited <= _MOST_WAITING * sum(times)

    def compare(self, way: Way) -> Comparison:
        comparison = Comparison([], [])
        for order in self._rounds(2, _LIMITS_FOR_WHOLE):
            turns = {i: self.time_run(way if i else []) for i in order}
            rounds = comparison.quiet if turns[0][1] and turns[1][1] else comparison.disturbed
            rounds.append((turns[0][0], turns[1][0]))
            if comparison.is_settled:
                break
        return comparison
