"""Times a model's own runs with different switches on, in interleaved rounds."""

import contextlib
import functools
import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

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
_LIMITS_FOR_WHOLE = ((200, 0.0), (15, 2.0), (9, 10.0), (6, 25.0), (2, 45.0))
# A turn is disturbed if the threads waited for a core for more than this share of it.
_MOST_WAITING = 0.05
# Rounds end once an interval's ends are within this ratio, or the second if the gain is clear.
_NARROW, _NARROW_FOR_GAIN = 1.04, 1.1
# An interval whose ends are further apart than this tells nothing.
_WIDE = 1.3
_CLEAR_GAIN = 1.05
_LEAST_GAIN = 1.01
# A part's switch must gain this much, so that noise seldom wins, and more on a busy host.
_LEAST_PART_GAIN, _LEAST_BUSY_PART_GAIN = 1.02, 1.12
# The host counts as busy once this many more turns were disturbed than not.
_BUSY_LEAD = 4

Way = Sequence[Switch]
T = TypeVar("T")


def interval_of(ratios: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the median, whatever the noise is like. It takes six ratios."""
    count, ordered = len(ratios), sorted(ratios)
    tails = itertools.accumulate(math.comb(count, i) / 2**count for i in range(count))
    outside = sum(tail <= 0.025 for tail in tails)
    return (ordered[outside - 1], ordered[-outside]) if outside else None


@dataclass
class Comparison:
    # The seconds of a run, plain and switched, in each round.
    rounds: list[tuple[float, float]]
    # Whether the rounds ran on one thread, beside other work.
    is_busy: bool

    @property
    def _ratios(self) -> list[float]:
        return [before / after for before, after in self.rounds]

    @property
    def seconds(self) -> tuple[float, float]:
        before, after = zip(*self.rounds, strict=True)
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
        if self.is_busy:
            return "other work disturbed the timing"
        if interval is None:
            return "there was time for too few quiet rounds"
        return "the run's time varies too much" if interval[1] > _WIDE * interval[0] else ""

    @property
    def is_settled(self) -> bool:
        low, high = interval_of(self._ratios) or (0, math.inf)
        is_clear = low > _CLEAR_GAIN
        return (is_clear and self.is_busy) or high <= low * (
            _NARROW_FOR_GAIN if is_clear else _NARROW
        )

    @property
    def pays(self) -> bool:
        return self.ratio >= (_CLEAR_GAIN if self.doubt else _LEAST_GAIN)


class _BusyError(Exception):
    """Ends the rounds at the turn that shows the host to be busy."""


class Contest:
    """Beside other work, a call on several threads mostly waits for the last to get a core, which
    would favour whichever side uses fewer. A busy host's rounds are therefore on one thread.
    """

    def __init__(self, run: Callable[[], object], device: torch.device) -> None:
        self._run, self._index = run, device.index
        self._synchronize = kind_of(device.type).synchronize
        self._on: Way = []
        self._last_seconds = 0.0
        self._lead = 0
        self._is_busy = False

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

    def _turn(self, after_each: Callable[[], None] = lambda: None) -> tuple[float, bool]:
        """The seconds of a run, and whether they count."""
        times: list[float] = []
        waited = runtime.core_waits()
        while sum(times) < _TURN_SECONDS:
            times.append(self._timed(self._run)[0])
            after_each()
        self._last_seconds = statistics.median(times)
        is_quiet = runtime.core_waits() - waited <= _MOST_WAITING * sum(times)
        self._lead = max(self._lead - 1, 0) if is_quiet else self._lead + 1
        if self._lead >= _BUSY_LEAD and not self._is_busy:
            raise _BusyError
        return self._last_seconds, is_quiet or self._is_busy

    def _despite_other_work(self, measure: Callable[[], T]) -> T:
        if not self._is_busy:
            with contextlib.suppress(_BusyError):
                return measure()
        self._is_busy, threads = True, torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return measure()
        finally:
            torch.set_num_threads(threads)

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
        return self._despite_other_work(lambda: self._time_parts(ways, parts))

    def _time_parts(
        self, ways: Sequence[Way], parts: Mapping[nn.Module, Hashable]
    ) -> dict[Hashable, list[float]]:
        samples: dict[Hashable, list[list[float]]] = {p: [[] for _ in ways] for p in parts.values()}
        spent: dict[Hashable, float] = defaultdict(float)

        def tap(module: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
            seconds, out = self._timed(forward, *args, **kwargs)
            spent[parts[module]] += seconds
            return out

        def note(way: int) -> None:
            for part, times in samples.items():
                times[way].append(spent.pop(part, 0.0))

        for order in self._rounds(len(ways), _LIMITS_FOR_PARTS):
            for way in order:
                self._start_turn(ways[way])
                with tapped(parts, tap):
                    self._turn(functools.partial(note, way))
        # Other work only ever adds time, so the lower quartile is steadier than the median.
        return {part: [sorted(x)[len(x) // 4] for x in times] for part, times in samples.items()}

    def part_wins(self, plain: float, switched: float) -> bool:
        return plain > switched * (_LEAST_BUSY_PART_GAIN if self._is_busy else _LEAST_PART_GAIN)

    def time_plain(self) -> float:
        self._start_turn([])
        return self._timed(self._run)[0]

    def compare(self, way: Way) -> Comparison:
        return self._despite_other_work(lambda: self._compare(way))

    def _compare(self, way: Way) -> Comparison:
        # If the run compiles anything, it does so here.
        for each in (way, []):
            self.use(each)
            self._run()
        comparison = Comparison([], self._is_busy)
        for order in self._rounds(2, _LIMITS_FOR_WHOLE):
            turns = {}
            for i in order:
                self._start_turn(way if i else [])
                turns[i] = self._turn()
            if turns[0][1] and turns[1][1]:
                comparison.rounds.append((turns[0][0], turns[1][0]))
                if comparison.is_settled:
                    break
        if not comparison.rounds:
            raise _BusyError
        return comparison
