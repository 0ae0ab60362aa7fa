"""One problem's arguments, and the launches that check and time a kernel on them."""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from tiletune.kernels.kernel import Knobs
from tiletune.worker.arrays import Arrays
from tiletune.worker.devices import Host

Arguments = dict[str, Any]

# Cold weights are copies that rotate through three times the caches' size, within these limits.
_CACHES_COVERED = 3
_MOST_COPY_BYTES = 512 * 2**20
_MOST_COPIES = 1024
# A launch whose inputs must be restored is timed alone, which takes long. A sample has few of them.
_MOST_RESTORED_LAUNCHES = 16


class Case(ABC):
    """A subclass makes the arguments, and knows how to launch on them and what should result."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.arguments: Arguments = {}
        self.outputs: set[str] = set()  # The arguments that a launch only writes.
        self.weights: set[str] = set()  # The arguments that a running model finds cold.

    @abstractmethod
    def launch(self, arguments: Arguments, knobs: Knobs) -> Any: ...

    @abstractmethod
    def prepare(self, device: Host) -> None:
        """Computes what should result, and poisons the outputs. Compiling needs neither."""

    @abstractmethod
    def verify(self, returned: Any) -> None:
        """Raises WrongResult unless the launch that returned this left what it should."""

    def before_launch(self, arguments: Arguments, knobs: Knobs) -> None:  # noqa: B027
        """Runs untimed before each launch, if `has_hooks`."""

    def after_launch(  # noqa: B027
        self, arguments: Arguments, knobs: Knobs, error: Exception | None
    ) -> None:
        """Runs untimed after each launch, if `has_hooks`."""

    @contextlib.contextmanager
    def finishing(self, knobs: Knobs) -> Iterator[None]:
        """Calls `after_launch` at the end, whether or not the launch fails."""
        try:
            yield
        except Exception as error:
            self.after_launch(self.arguments, knobs, error)
            raise
        self.after_launch(self.arguments, knobs, None)

    def own_time(self, knobs: Knobs) -> float | None:
        """A launch's time in microseconds, if the kernel has its own way to measure that."""
        return None

    @property
    def has_hooks(self) -> bool:
        return False

    def array_arguments(self) -> Arguments:
        """The arrays by name, also those within another argument, such as a descriptor's base."""
        found = {}
        for name, value in self.arguments.items():
            items = enumerate(value) if isinstance(value, list | tuple) else ()
            parts = {name: value, **{f"{name}[{i}]": item for i, item in items}}
            if not self.arrays.is_array(value):
                parts[f"{name}.base"] = getattr(value, "base", None)
            found.update({k: v for k, v in parts.items() if self.arrays.is_array(v)})
        return found


class Snapshot:
    """The bytes of a case's arrays, each allocation once."""

    def __init__(self, case: Case) -> None:
        self._arrays = arrays = case.arrays
        self._saved: dict[int, tuple[Any, Any]] = {}
        self.inputs: set[int] = set()  # The allocations that hold more than outputs.
        for name, array in case.array_arguments().items():
            memory = arrays.memory_of(array)
            address = arrays.address_of(memory)
            if address not in self._saved:
                self._saved[address] = memory, arrays.clone(memory)
            if name not in case.outputs:
                self.inputs.add(address)

    def all(self) -> set[int]:
        return set(self._saved)

    def changed(self) -> set[int]:
        return {at for at, (now, then) in self._saved.items() if not self._arrays.equal(now, then)}

    def restore(self, allocations: set[int] | None = None) -> None:
        for address in self.changed() if allocations is None else allocations:
            memory, saved = self._saved[address]
            memory[...] = saved


class Bench:
    """Checks and times knobs on a case."""

    def __init__(self, case: Case, device: Host, cold: bool) -> None:
        case.prepare(device)
        self.case = case
        self._device = device
        self._snapshot = Snapshot(case)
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
        self._is_dirty = True
        with case.finishing(knobs):
            time_us, returned = self._time_alone(knobs, self._snapshot.all())
            case.verify(returned)
        written = self._snapshot.changed() & self._snapshot.inputs
        self._written[tuple(knobs.values())] = written
        time_us = case.own_time(knobs) or time_us
        self._snapshot.restore(written)
        self._is_dirty = False
        return time_us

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

            return self._device.time(launch, count, self._device.lead_in(launch))
        if time_us is None:
            times = []
            for _ in range(min(count, _MOST_RESTORED_LAUNCHES)):
                with case.finishing(knobs):
                    times.append(self._time_alone(knobs, written)[0])
            time_us = sum(times) / len(times)
        self._snapshot.restore(written)
        return time_us

    def _time_alone(self, knobs: Knobs, restored: set[int]) -> tuple[float, Any]:
        """One launch's time and result. A device may make it again, to get a fair time."""
        case, returned = self.case, [None]

        def before() -> None:
            self._snapshot.restore(restored)
            case.before_launch(case.arguments, knobs)

        def launch() -> None:
            returned[0] = case.launch(case.arguments, knobs)

        return self._device.time(launch, 1, before), returned[0]
