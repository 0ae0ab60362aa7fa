"""The case of a kernel that brings its own inputs and reference."""

import inspect
from collections.abc import Mapping
from typing import Any

from tiletune.devices import Device
from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.kernels.tunable import CustomParts, Tunable
from tiletune.model import Custom
from tiletune.worker.arrays import Arrays
from tiletune.worker.case import Arguments, Case
from tiletune.worker.expectation import Expectation, WrongResult, expect_near, poison_for

# The reference runs on outputs that hold each of these, which shows whether it reads them.
_FILLS = (0, 100)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, tuple | list) else [value]


class CustomCase(Case):
    def __init__(
        self, kernel: Tunable, parts: CustomParts, problem: Custom, arrays: Arrays
    ) -> None:
        super().__init__(arrays)
        self._kernel, self._parts = kernel, parts
        with arrays.scope():
            made = parts.inputs(**problem.sizes)
        # The arguments are passed on as `inputs` gave them: by name, or by position.
        self._by_name = isinstance(made, Mapping)
        if not self._by_name:
            positional = (
                inspect.Parameter.POSITIONAL_ONLY,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
            )
            names = [name for name, p in kernel.parameters.items() if p.kind in positional]
            made = _as_list(made)
            names += [f"argument {i}" for i in range(len(names), len(made))]
            made = dict(zip(names, made, strict=False))
        self.arguments = {
            name: arrays.to_device(value) if arrays.is_array(value) else value
            for name, value in made.items()
        }
        self.outputs, self.weights = set(parts.outputs), set(parts.weights)
        self.scratch = set(parts.scratch)
        for name in self.outputs | self.weights:
            if not arrays.is_array(self.arguments.get(name)):
                raise Unsupported(f"{kernel.name}'s `inputs` gave no array for {name}")
        self._of_arguments: dict[str, Expectation] = {}
        self._returned: list[Any] = []

    def _call(self, function: Any, arguments: Arguments, knobs: Knobs) -> Any:
        if self._by_name:
            return function(**arguments, **knobs)
        return function(*arguments.values(), **knobs)

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        return self._call(self._kernel.launch, arguments, knobs)

    def _clone(self, value: Any) -> Any:
        if isinstance(value, list) or type(value) is tuple:
            return type(value)(self._clone(item) for item in value)
        return self.arrays.clone(value) if self.arrays.is_array(value) else value

    def _run_reference(self, fill: int) -> Arguments:
        """What the reference leaves in the outputs, and in the other arrays that it changes."""
        arrays, own = self.arrays, self.arguments
        for name in self.outputs:
            own[name][...] = fill
        before = self.array_arguments()
        self.arguments = {name: self._clone(value) for name, value in own.items()}
        with arrays.scope():
            returned = _as_list(self._call(self._parts.reference, self.arguments, {}))
        after, self.arguments = self.array_arguments(), own

        results = {
            name: array
            for name, array in after.items()
            if name in self.outputs
            or not arrays.equal(arrays.memory_of(array), arrays.memory_of(before[name]))
        }
        if not self._parts.outputs:
            self._returned = returned
        elif len(returned) == len(self._parts.outputs):
            results.update(zip(self._parts.outputs, map(arrays.to_device, returned), strict=True))
        elif returned:
            raise self._unfit("must return each of its outputs")
        for name, array in results.items():
            if array.shape != before[name].shape:
                raise self._unfit(f"gives {name} the shape {tuple(array.shape)}")
        return {name: array for name, array in results.items() if name not in self.scratch}

    def _unfit(self, fault: str) -> Unsupported:
        return Unsupported(f"{self._kernel.name}'s reference {fault}")

    def prepare(self, device: Device) -> None:
        arrays = self.arrays
        others = self._run_reference(_FILLS[0]) if self.outputs else {}
        results = self._run_reference(_FILLS[1])
        checks_something = bool(self._returned or results.keys() - self.outputs)
        for name, expected in results.items():
            own = self.array_arguments()[name]
            if name in self.outputs:
                is_unwritten = (others[name] == _FILLS[0]) & (expected == own)
                other = expect_near(arrays, name, others[name], own, None)
                if (other.mismatches(arrays, expected) & ~is_unwritten).any():
                    raise self._unfit(f"reads {name}, so leave that out of outputs=")
                checks_something |= not is_unwritten.all()
                own[...] = poison_for(arrays, expected, own)
                expected = arrays.module.where(is_unwritten, own, expected)
            self._of_arguments[name] = expect_near(
                arrays, name, expected, own, self._kernel.tolerance
            )
        if not checks_something:
            raise self._unfit("neither returns nor writes anything")

    def may_write(self) -> set[str]:
        return super().may_write() | self._of_arguments.keys()

    def verify(self, returned: Any) -> None:
        arrays = self.arrays
        now = self.array_arguments()
        for name, expectation in self._of_arguments.items():
            expectation.verify(arrays, now[name])
        if not self._returned:
            return
        values = _as_list(returned)
        if len(values) != len(self._returned):
            raise WrongResult(f"{len(values)} values were returned, not {len(self._returned)}")
        for value, expected in zip(values, self._returned, strict=True):
            actual = arrays.to_device(value)
            expectation = expect_near(
                arrays, "the result", expected, actual, self._kernel.tolerance
            )
            expectation.verify(arrays, actual)
            # The allocator may hand this memory to the next launch, which must not find it right.
            if arrays.is_array(value) and arrays.is_float(value) and self._is_fresh(value):
                value[...] = float("nan")

    def _is_fresh(self, array: Any) -> bool:
        """Whether an array is no view of an argument."""
        address = self.arrays.address_of(self.arrays.memory_of(array))
        memories = map(self.arrays.memory_of, self.array_arguments().values())
        return address not in map(self.arrays.address_of, memories)
