"""The launches that check and time a kernel on a case."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from tiletune.devices import Device
from tiletune.kernels.kernel import Knobs
from tiletune.worker.case import Arguments, Case, Snapshot
from tiletune.worker.expectation import WrongResult
from tiletune.worker.process import leave_if_forked, memory_limit

# Cold weights are copies that rotate through three times the caches' size, within these limits.
_CACHES_COVERED = 3
_MOST_COPY_BYTES = 512 * 2**20
_MOST_COPIES = 1024
# A launch whose inputs must be restored is timed alone, which takes long. A sample has few of them.
_MOST_RESTORED_LAUNCHES = 16


class Bench:
    """Checks and times knobs on a case."""

    def __init__(
        self, case: Case, default: Knobs, device: Device, cold: bool, spare_bytes: int | None = None
    ) -> None:
        """`spare_bytes` is the host's memory that a launch may allocate."""
        self._spare_bytes = spare_bytes
        case.prepare(device)
        self.case = case
        self._default = default
        self._device = device
        self._snapshot = Snapshot(case)
        self._inputs = self._snapshot.allocations_of(
            case.array_arguments().keys() - case.outputs - case.scratch
        )
        self._writable = self._snapshot.allocations_of(case.may_write())
        self._is_dirty = False  # Whether a failed launch may have left its inputs changed.
        self.rotation = self._rotate(case.weights if cold else set())
        # The inputs that each of the checked knobs write.
        self._written: dict[tuple[object, ...], set[int]] = {}

    def _rotate(self, weights: set[str]) -> Iterator[Arguments]:
        arrays, arguments = self.case.arrays, self.case.arguments
        size = sum(len(arrays.memory_of(arguments[name])) for name in weights)
        wanted = math.ceil(_CACHES_COVERED * self._device.cache_bytes / size) - 1 if size else 0
        count = min(wanted, _MOST_COPY_BYTES // max(size, 1), _MOST_COPIES)
        copies = [{name: arrays.clone(arguments[name]) for name in weights} for _ in range(count)]
        return itertools.cycle([{**arguments, **copy} for copy in [*copies, {}]])

    def check(self, knobs: Knobs) -> float:
        """Launches once on poisoned outputs, verifies them, and returns the launch's time."""
        case = self.case
        if self._is_dirty:
            self._snapshot.restore()
        self._is_dirty = True
        case.admit(knobs)
        with case.finishing(knobs):
            time_us, returned = self._time_alone(case.arguments, knobs, self._snapshot.all())
            case.verify(returned)
        written = self._snapshot.changed() & self._inputs
        self._require_allowed(written, knobs)
        self._written[tuple(knobs.values())] = written
        time_us = case.own_time(knobs) or time_us
        self._snapshot.restore(written)
        self._is_dirty = False
        return time_us

    def _require_allowed(self, written: set[int], knobs: Knobs) -> None:
        """Callers count on an input that neither the reference nor the default changes."""
        if knobs == self._default:
            self._writable |= written
        elif written - self._writable and tuple(self._default.values()) not in self._written:
            with contextlib.suppress(WrongResult):
                self.check(self._default)
            self._is_dirty = True
        if spoiled := self._snapshot.names_in(written - self._writable):
            raise WrongResult(f"{', '.join(sorted(spoiled))} was changed, but not by the default")

    def time(self, knobs: Knobs, count: int) -> float:
        """The mean time of up to `count` launches."""
        if tuple(knobs.values()) not in self._written:
            self.check(knobs)
        case, written = self.case, self._written[tuple(knobs.values())]
        if self._is_dirty:
            self._snapshot.restore()
            self._is_dirty = False
        time_us = case.own_time(knobs)
        if time_us is None and not written and not case.has_hooks:

            def launch() -> None:
                case.launch(next(self.rotation), knobs)
                leave_if_forked()

            return self._device.time(launch, count, self._device.lead_in(launch))
        if time_us is None:
            times = []
            # Only the case's own arrays can be restored, so weights that are written cannot rotate.
            rotates = not written & self._snapshot.allocations_of(case.weights)
            for _ in range(min(count, _MOST_RESTORED_LAUNCHES)):
                arguments = next(self.rotation) if rotates else case.arguments
                with case.finishing(knobs):
                    times.append(self._time_alone(arguments, knobs, written)[0])
            time_us = sum(times) / len(times)
        self._snapshot.restore(written)
        return time_us

    def _time_alone(
        self, arguments: Arguments, knobs: Knobs, restored: set[int]
    ) -> tuple[float, Any]:
        """One launch's time and result. A device may make it again, to get a fair time."""
        case, returned = self.case, [None]

        def before() -> None:
            self._snapshot.restore(restored)
            case.before_launch(arguments, knobs)

        def launch() -> None:
            returned[0] = case.launch(arguments, knobs)
            leave_if_forked()

        with memory_limit(self._spare_bytes):
            return self._device.time(launch, 1, before), returned[0]
