"""The case of a real call of an autotuned kernel. Its reference is chosen by a vote."""

from collections.abc import Callable
from typing import Any

import torch

from tiletune.devices import Device
from tiletune.kernels.kernel import Kernel, Knobs, Unsupported
from tiletune.model import Problem
from tiletune.triton.capture import Capture, resolved
from tiletune.triton.kernel import AutotunedKernel
from tiletune.triton.varying import vary
from tiletune.triton.vote import Vote, in_voting_order
from tiletune.worker.arrays import Arrays
from tiletune.worker.case import Arguments, Case, Snapshot
from tiletune.worker.channel import describe
from tiletune.worker.expectation import Expectation, Unchanged, expect_near, poison_for, widened


class CapturedCase(Case):
    def __init__(self, kernel: Kernel, problem: Problem, arrays: Arrays) -> None:
        super().__init__(arrays)
        if not isinstance(kernel, AutotunedKernel):
            raise TypeError(f"{kernel.name} is not an autotuned kernel")
        self._kernel, self._tuner = kernel, kernel.tuner
        # The file is in a folder that only its user can write.
        capture: Capture = torch.load(
            kernel.capture_of(problem), map_location=arrays.scope(), weights_only=False
        )
        self.arguments = resolved(capture.arguments)
        self._positional = list(self.arguments)[: capture.positional]
        self._keywords = list(self.arguments)[capture.positional :]
        self._launches = {
            tuple(kernel.listed[index].values()): (
                self._tuner.configs[index],
                resolved(kwargs),
                grid,
            )
            for index, (kwargs, grid) in capture.launches.items()
        }
        self.scratch = set(capture.scratch)
        self._tolerance = capture.tolerance
        self._expectations: dict[str, Expectation] = {}
        self._announce: Callable[[Knobs], None] = lambda knobs: None

    @property
    def has_hooks(self) -> bool:
        tuner = self._tuner
        return bool(
            tuner.user_defined_pre_hook or tuner.user_defined_post_hook or tuner.reset_to_zero
        )

    # `restore_value` needs no hook, since every input that a launch writes is restored anyway.
    def before_launch(self, arguments: Arguments, knobs: Knobs) -> None:
        named = {**arguments, **self._launches[tuple(knobs.values())][1]}
        if self._tuner.user_defined_pre_hook:
            self._tuner.pre_hook(named)
        elif self._tuner.reset_to_zero:
            self._tuner.pre_hook(named, reset_only=True)

    def after_launch(self, arguments: Arguments, knobs: Knobs, error: Exception | None) -> None:
        if self._tuner.user_defined_post_hook:
            named = {**arguments, **self._launches[tuple(knobs.values())][1]}
            self._tuner.post_hook(named, exception=error)

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        config, settings, grid = self._launches[tuple(knobs.values())]
        if config.pre_hook is not None:
            config.pre_hook({**arguments, **settings})
        args = [arguments[name] for name in self._positional]
        kwargs = {name: arguments[name] for name in self._keywords}
        self._tuner.fn.run(*args, grid=grid, warmup=False, **kwargs, **settings)

    def own_time(self, knobs: Knobs) -> float | None:
        if self._tuner.own_bench is None:
            return None

        def trial() -> None:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)

        times = self._tuner.own_bench(trial, quantiles=(0.5, 0.2, 0.8))
        return 1000 * float(times[0] if isinstance(times, list | tuple) else times)

    def _results(self, knobs: Knobs, snapshot: Snapshot) -> Arguments:
        """Copies of the arrays after one launch. The arrays themselves are restored."""
        self._announce(knobs)
        try:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)
                return {name: array.clone() for name, array in self.array_arguments().items()}
        finally:
            snapshot.restore()

    def _differs(self, first: Any, second: Any) -> Any:
        return Expectation("", widened(self.arrays, second), 0).mismatches(self.arrays, first)

    def _overwritten(self, name: str, values: Any, knobs: Knobs, expected: Any) -> Any | None:
        """Where a launch replaces these values in an array, if with the expected ones."""
        array, original = self.array_arguments()[name], Snapshot(self)
        array.copy_(values)
        before = array.clone()
        after = self._results(knobs, Snapshot(self))[name]
        original.restore()
        written = self._differs(after, before)
        expectation = expect_near(self.arrays, name, expected, array, self._tolerance, written)
        is_right = not (expectation.mismatches(self.arrays, after) & written).any()
        return written if is_right and written.any() else None

    def _poison_outputs(self, knobs: Knobs, results: Arguments) -> None:
        """Finds the arrays that the kernel only writes, and leaves them poisoned.

        An output may hold the right values already, from an earlier call, and a config that skips
        some would then pass. An array is an output if what is written to it does not depend on what
        it held. It is first probed with harmless values, since poison in an input could become a
        wild index. What these knobs leave unwritten keeps the probe's values, so that it shows if
        other knobs write there.
        """
        for name, array in self.array_arguments().items():
            if 0 in array.stride() or name in self.scratch:
                continue
            expected = widened(self.arrays, results[name])
            is_float = array.is_floating_point()
            probe = 3 - 2 * expected.nan_to_num().clamp(-100, 100) if is_float else 0 * expected
            if self._overwritten(name, probe, knobs, expected) is None:
                continue
            poison = poison_for(self.arrays, expected, expected).to(expected.dtype)
            written = self._overwritten(name, poison, knobs, expected)
            if written is not None:
                array.copy_(torch.where(written, poison, probe))
                self.outputs.add(name)

    def _expect(self, results: Arguments) -> dict[str, Expectation]:
        expectations = {}
        for name, array in self.array_arguments().items():
            if name in self.scratch:
                continue
            written = self._differs(results[name], array)
            expectations[name] = (
                expect_near(self.arrays, name, results[name], array, self._tolerance, written)
                if written.any()
                else Unchanged(name, results[name])
            )
        return expectations

    def _vary_inputs(self) -> bool:
        return vary([a for name, a in self.array_arguments().items() if name not in self.scratch])

    def choose_reference(
        self, device: Device, crashed: list[Knobs], announce: Callable[[Knobs], None]
    ) -> Knobs:
        self._announce = announce
        vote = Vote(self._kernel.name, self.arrays, has_blank_input=self._vary_inputs())
        configs = [dict(zip(self._kernel.knobs, values, strict=True)) for values in self._launches]
        failure, snapshot = "the first crashes or hangs" if crashed else "", Snapshot(self)
        for knobs in in_voting_order([knobs for knobs in configs if knobs not in crashed]):
            try:
                results = self._results(knobs, snapshot)
                if not vote.has_begun:
                    self._poison_outputs(knobs, results)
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
        return vote.winner()

    def prepare(self, device: Device) -> None:
        if self.reference is None:
            raise Unsupported(f"no reference was chosen for {self._kernel.name}")
        self._vary_inputs()
        self._poison_outputs(self.reference, self._results(self.reference, Snapshot(self)))
        self._expectations = self._expect(self._results(self.reference, Snapshot(self)))
        unchanged = {name for name, e in self._expectations.items() if isinstance(e, Unchanged)}
        self.weights |= unchanged & self.arguments.keys()

    def may_write(self) -> set[str]:
        return set(self.array_arguments())

    def verify(self, returned: Any) -> None:
        arrays = self.array_arguments()
        for name, expectation in self._expectations.items():
            expectation.verify(self.arrays, arrays[name])
