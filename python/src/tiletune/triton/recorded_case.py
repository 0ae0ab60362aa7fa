"""The case of a recorded call. Its reference is chosen by a vote of the author's configs."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import torch

from tiletune.devices import Device
from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.triton.recorded import RecordedKernel
from tiletune.triton.replay import Replay
from tiletune.triton.varying import vary
from tiletune.triton.vetting import Vetting
from tiletune.triton.vote import Vote, in_voting_order
from tiletune.worker.arrays import TorchArrays
from tiletune.worker.case import Arguments, Case, Snapshot
from tiletune.worker.channel import describe
from tiletune.worker.expectation import (
    Expectation,
    Unchanged,
    expect_near,
    poison_for,
    widened,
)


class RecordedCase(Case):
    def __init__(self, kernel: RecordedKernel, arrays: TorchArrays, most_bytes: int | None) -> None:
        super().__init__(arrays)
        self._kernel = kernel
        self._replay = replay = Replay(kernel, arrays.device, most_bytes)
        self._hooks = replay.hooks
        self.arguments, self.scratch = replay.arguments, set(replay.scratch)
        self._tensors = {k: v for k, v in super().array_arguments().items() if v.numel()}
        named = {id(tensor) for tensor in self._tensors.values()}
        self._tensors |= {
            f"tensor {i}": t for i, t in enumerate(replay.tensors) if id(t) not in named
        }
        # A config that writes beside its tensors would spoil the program's other data.
        self._arrays = dict(self._tensors)
        for storage in replay.storages:
            names = [name for name, t in self._tensors.items() if storage.is_viewed_by(t)]
            for place, array in storage.around.items():
                if place in ("before", "after") or self.scratch.isdisjoint(names):
                    self._arrays[f"the memory {place} {names[0]}"] = array
        self._expectations: dict[str, Expectation] = {}
        self._vetting: Vetting | None = None
        self._has_escaped = False
        self._blank: Arguments = {}  # The outputs as they are before a launch.
        self._announce: Callable[[Knobs], None] = lambda knobs: None

    def array_arguments(self) -> Arguments:
        return self._arrays

    def is_contained(self) -> bool:
        storages = self._replay.storages
        return not self._has_escaped and all(storage.has_intact_guards() for storage in storages)

    @property
    def has_hooks(self) -> bool:
        return bool(self._hooks["pre"] or self._hooks["post"] or self._hooks["zeroed"])

    # `restore_value` needs no hook, since every input that a launch writes is restored anyway.
    def before_launch(self, arguments: Arguments, knobs: Knobs) -> None:
        if self._hooks["pre"]:
            self._hooks["pre"]({**arguments, **self._replay.plan(knobs)[1]})
            return
        for name in self._hooks["zeroed"]:
            if arguments.get(name) is not None:
                arguments[name].zero_()

    def after_launch(self, arguments: Arguments, knobs: Knobs, error: Exception | None) -> None:
        if self._hooks["post"]:
            self._hooks["post"]({**arguments, **self._replay.plan(knobs)[1]}, exception=error)

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        self._replay.launch(arguments, knobs)

    def own_time(self, knobs: Knobs) -> float | None:
        if self._hooks["bench"] is None:
            return None

        def trial() -> None:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)

        times = self._hooks["bench"](trial, quantiles=(0.5, 0.2, 0.8))
        return 1000 * float(times[0] if isinstance(times, list | tuple) else times)

    def _results(self, knobs: Knobs, snapshot: Snapshot, names: Collection[str] = ()) -> Arguments:
        """Copies of some or all arrays after one launch. The arrays themselves are restored."""
        self._announce(knobs)
        try:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)
                return {name: self._arrays[name].clone() for name in names or self._arrays}
        finally:
            self._has_escaped = not self.is_contained()
            snapshot.restore()

    def _differs(self, first: Any, second: Any) -> Any:
        return Expectation("", widened(self.arrays, second), 0).mismatches(self.arrays, first)

    def _expect_near(self, name: str, expected: Any, written: Any) -> Expectation:
        tolerance = self._replay.tolerance
        return expect_near(self.arrays, name, expected, self._arrays[name], tolerance, written)

    def _overwritten(self, name: str, values: Any, knobs: Knobs, expected: Any) -> Any | None:
        """Where a launch replaces these values in an array, if with the expected ones."""
        array = self._arrays[name]
        original = array.clone()
        array.copy_(values)
        before = array.clone()
        try:
            after = self._results(knobs, Snapshot(self), [name])[name]
        finally:
            array.copy_(original)
        written = self._differs(after, before)
        if not written.any():
            return None
        wrong = self._expect_near(name, expected, written).mismatches(self.arrays, after)
        return None if (wrong & written).any() else written

    def _poison_outputs(self, knobs: Knobs, results: Arguments) -> None:
        """Finds the arrays that the kernel only writes, and leaves them poisoned.

        An output may hold the right values already, from an earlier call, and a config that skips
        some would then pass. An array is an output if what is written to it does not depend on what
        it held. It is first probed with harmless values, since poison in an input could become a
        wild index. What these knobs leave unwritten keeps the probe's values, so that it shows if
        other knobs write there.
        """
        for name, array in self._tensors.items():
            if 0 in array.stride() or name in self.scratch | self._kernel.inputs:
                continue
            expected = widened(self.arrays, results[name])
            is_float = array.is_floating_point()
            probe = 3 - 2 * expected.nan_to_num().clamp(-100, 100) if is_float else 0 * expected
            # Zeros in place of lengths or offsets may make a launch fail.
            with contextlib.suppress(Exception):
                if self._overwritten(name, probe, knobs, expected) is None:
                    continue
                poison = poison_for(self.arrays, expected, expected).to(expected.dtype)
                written = self._overwritten(name, poison, knobs, expected)
                if written is not None:
                    array.copy_(torch.where(written, poison, probe))
                    self.outputs.add(name)

    def _expect(self, results: Arguments) -> dict[str, Expectation]:
        expectations: dict[str, Expectation] = {}
        for name, array in self._arrays.items():
            if name in self.scratch:
                continue
            is_same = self.arrays.equal(results[name], array)
            if is_same or not (written := self._differs(results[name], array)).any():
                expectations[name] = Unchanged(name, results[name])
            else:
                expectations[name] = self._expect_near(name, results[name], written)
        return expectations

    def _vary_inputs(self) -> bool:
        return vary([tensor for name, tensor in self._tensors.items() if name not in self.scratch])

    def choose_reference(
        self, device: Device, crashed: list[Knobs], announce: Callable[[Knobs], None]
    ) -> Knobs:
        self._announce = announce
        vote = Vote(self._kernel.name, self.arrays, has_blank_input=self._vary_inputs())
        failure, snapshot = "the first crashes or hangs" if crashed else "", Snapshot(self)
        for knobs in in_voting_order([own for own in self._kernel.listed if own not in crashed]):
            try:
                results = self._results(knobs, snapshot)
                if not vote.has_begun:
                    self._poison_outputs(probed := knobs, results)
                    snapshot = Snapshot(self)
                    results = self._results(knobs, snapshot)
            except Exception as error:
                device.require_sound()
                failure = failure or f"the first fails with {describe(error)}"
                continue
            vote.add(knobs, results, self._expect)
            if vote.is_settled:
                break
        if not vote.has_begun:
            raise Unsupported(f"no config of {self._kernel.name} runs; {failure}")
        if vote.winner() == probed:
            self._kernel.inputs = self._tensors.keys() - self.outputs
        return vote.winner()

    def prepare(self, device: Device) -> None:
        if self.reference is None:
            raise Unsupported(f"no reference was chosen for {self._kernel.name}")
        self._vary_inputs()
        self._poison_outputs(self.reference, self._results(self.reference, Snapshot(self)))
        self._expectations = self._expect(self._results(self.reference, Snapshot(self)))
        unchanged = {name for name, e in self._expectations.items() if isinstance(e, Unchanged)}
        self.weights |= unchanged & self.arguments.keys()
        if self._kernel.goes_beyond_list:
            inputs = [tensor for name, tensor in self._tensors.items() if name not in self.outputs]
            self._vetting = Vetting(self._kernel, self._replay, self.reference, inputs, self._try)
            self._blank = {name: self._arrays[name].clone() for name in self.outputs}

    def _try(self, knobs: Knobs) -> None:
        for name, poisoned in self._blank.items():
            self._arrays[name].copy_(poisoned)
        self._verify(self._results(knobs, Snapshot(self)))

    def admit(self, knobs: Knobs) -> None:
        if self._vetting is not None:
            self._vetting.admit(knobs)

    def may_write(self) -> set[str]:
        return set(self._arrays)

    def _verify(self, arrays: Arguments) -> None:
        for name, expectation in self._expectations.items():
            expectation.verify(self.arrays, arrays[name])

    def verify(self, returned: Any) -> None:
        self._verify(self._arrays)
