"""One problem's arguments, and what a launch should make of them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tiletune.devices import Device
from tiletune.kernels.kernel import Knobs
from tiletune.worker.arrays import Arrays

Arguments = dict[str, Any]


class Case(ABC):
    """A subclass makes the arguments, and knows how to launch on them and what should result."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.arguments: Arguments = {}
        self.outputs: set[str] = set()  # The arguments that a launch only writes.
        self.scratch: set[str] = set()  # The arguments in which a launch may leave anything.
        self.weights: set[str] = set()  # The arguments that a running model finds cold.
        self.reference: Knobs | None = None  # What `choose_reference` gave.

    @abstractmethod
    def launch(self, arguments: Arguments, knobs: Knobs) -> Any: ...

    def choose_reference(
        self, device: Device, crashed: list[Knobs], announce: Callable[[Knobs], None]
    ) -> Knobs | None:
        """For a kernel that has no reference: knobs whose results can stand for one.

        It announces each launch, so that knobs that crash or hang can be left out of another try.
        """
        return None

    @abstractmethod
    def prepare(self, device: Device) -> None:
        """Computes what should result, and poisons the outputs. Compiling needs neither."""

    @abstractmethod
    def verify(self, returned: Any) -> None:
        """Raises WrongResult unless the launch that returned this left what it should."""

    def may_write(self) -> set[str]:
        """The arrays that a launch may change. Any other must be left as it was."""
        return self.outputs | self.scratch

    def admit(self, knobs: Knobs) -> None:  # noqa: B027
        """Raises WrongResult for knobs that must not be used even if their output is right."""

    def is_contained(self) -> bool:
        """Whether it is known that no launch has written beyond the case's memory."""
        return False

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

    def operand_bytes(self) -> int:
        memories = map(self.arrays.memory_of, self.array_arguments().values())
        return sum({self.arrays.address_of(memory): len(memory) for memory in memories}.values())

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
        self._addresses: dict[str, int] = {}
        for name, array in case.array_arguments().items():
            memory = arrays.memory_of(array)
            address = self._addresses[name] = arrays.address_of(memory)
            if address not in self._saved:
                self._saved[address] = memory, arrays.clone(memory)

    def allocations_of(self, names: Iterable[str]) -> set[int]:
        return {self._addresses[name] for name in names if name in self._addresses}

    def names_in(self, allocations: set[int]) -> set[str]:
        return {name for name, address in self._addresses.items() if address in allocations}

    def all(self) -> set[int]:
        return set(self._saved)

    def changed(self) -> set[int]:
        return {at for at, (now, then) in self._saved.items() if not self._arrays.equal(now, then)}

    def restore(self, allocations: set[int] | None = None) -> None:
        for address in self.changed() if allocations is None else allocations:
            memory, saved = self._saved[address]
            memory[...] = saved
